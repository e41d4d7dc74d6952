# shellcheck shell=bash
#
# origins.sh
#	Install the extension from somewhere other than the checkout's files: the
#	ways in which users get it, and an earlier commit.

: "${checkout:?source sandbox.sh first}" "${shared_cache-}" "${cache-}" "${run-}" "${bindir-}"

# The directory of an archive may lie inside some other repository.
has_history() {
	have git && [[ $(git -C "$checkout" rev-parse --show-toplevel 2>/dev/null) -ef $checkout ]]
}

open_scratch() {
	has_history || die "--from needs a git clone, to take the last commit from"
	scratch=$cache/origin
	rm -rf "$scratch"
	mkdir "$scratch"
}

# Set "unpacked" to the directory of the PGXN archive.
unpack_archive() {
	open_scratch
	require_commands unzip:unzip
	make -s -C "$checkout" dist DIST_DIR="$scratch" PG_CONFIG="$PG_CONFIG"
	unzip -q "$scratch"/*.zip -d "$scratch/unpacked"
	unpacked=$(echo "$scratch"/unpacked/*)
}

# With the sources gone, the installed files must do alone.
close_scratch() {
	rm -rf "$scratch"
	"$bindir/dtctl" --version >&2
}

install_from_archive() {
	unpack_archive
	make_install "$unpacked" "$cache/postgres"
	close_scratch
}

install_from_clone() {
	open_scratch
	git clone --quiet "$checkout" "$scratch/clone"
	make_install "$scratch/clone" "$cache/postgres"
	close_scratch
}

# The package's files go into the private copy, and apt only says whether it
# could install them.
install_from_deb() {
	unpack_archive
	make -s -C "$unpacked" deb DIST_DIR="$scratch" PG_CONFIG="$PG_CONFIG" >&2
	apt-get install --simulate -qq "$scratch"/*.deb >/dev/null
	dpkg-deb --extract "$scratch"/*.deb "$cache/postgres"
	close_scratch
}

# Set "release" to a directory with the installed files of a commit, which are
# kept for later runs from any checkout.
build_release() {
	release=$shared_cache/release-$({
		echo "$1"
		"$PG_CONFIG"
	} | cksum | cut -d ' ' -f 1)

	{
		! have flock || flock 9
		[[ ! -d $release ]] || return 0
		rm -rf "$release.build"
		mkdir "$release.build"
		git -C "$checkout" archive "$1" | tar -C "$release.build" -x --no-same-owner --touch
		COPT='-O0 -g0 -w' make_install "$release.build" "$release.build/installed"
		mv "$release.build/installed" "$release"
		rm -rf "$release.build"
	} 9>"$release.lock"
}

# For test/t/*_extension_update.pl: put the commit that upgrades/tested_from names into
# a PostgreSQL of its own, and today's files beside it.  Where git lacks that
# commit, this sets no variable.
stage_earlier_commit() {
	local stage=$run/update commit release

	has_history || return 0
	commit=$(git -C "$checkout" rev-parse --quiet --verify "$(sed '/^#/d' "$checkout/upgrades/tested_from")^{commit}") ||
		return 0
	build_release "$commit"

	export UPDATE_ROOT=$stage/postgres UPDATE_FILES=$stage/today.tar UPDATE_RELEASE=$release
	copy_postgres "$UPDATE_ROOT"
	cp -R "$release/." "$UPDATE_ROOT"
	(cd "$cache/postgres" && find . -name templates -prune -o -type f \( -name 'dynamic_tables*' -o -name dtctl \) -print) |
		tar -C "$cache/postgres" -c -T - -f "$UPDATE_FILES"
	UPDATE_BINDIR=$UPDATE_ROOT$("$PG_CONFIG" --bindir)
	export UPDATE_BINDIR
}
