# shellcheck shell=bash
#
# packages.sh
#	Find PostgreSQL and the build tools, and install what is missing.

readonly OLDEST_MAJOR=15

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 2
}

note() {
	printf '%s\n' "$*" >&2
}

have() {
	command -v "$1" >/dev/null
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# Set "shared_cache" to a directory that lasts between runs.
open_shared_cache() {
	shared_cache=${TMPDIR:-/tmp}/dynamic_tables-$EUID

	(umask 022 && mkdir -p "$shared_cache")
	[[ -O $shared_cache && ! -L $shared_cache ]] || die "$shared_cache belongs to another user"
}

# Run a function or command once no other run is installing anything.
while_installing_alone() {
	if [[ -n ${installing-} ]] || ! have flock; then
		"$@"
		return
	fi
	local installing=yes

	open_shared_cache
	{
		flock 8
		"$@" 8>&-
	} 8>"$shared_cache/install.lock"
}

apt_get() {
	while_installing_alone as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

# Stop, naming the packages, unless this machine lets us install them.
require_apt() {
	have apt-get ||
		die "please install these packages, or your system's equivalents: $*"
	((EUID == 0)) || have sudo ||
		die "please have an administrator run: apt-get install $*"
	while_installing_alone update_package_lists
}

# Scripts that run together need it only once.
update_package_lists() {
	open_shared_cache
	[[ -z $(find "$shared_cache/apt_updated" -mmin -15 2>/dev/null) ]] || return 0
	if apt_get update >&2; then
		touch "$shared_cache/apt_updated"
	else
		note "Could not update the package lists."
	fi
}

install_packages() {
	(($# > 0)) || return 0
	require_apt "$@"
	note "Installing $*"
	apt_get install -y --no-install-recommends "$@" >/dev/null
}

# Each argument is COMMAND:PACKAGE.
require_commands() {
	local pair missing=()

	for pair in "$@"; do
		have "${pair%%:*}" || missing+=("${pair#*:}")
	done
	install_packages ${missing[@]+"${missing[@]}"}
}

major_version() {
	"$1" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
}

# Does this pg_config belong to a recent server, with its headers?
is_usable() {
	have "$1" && "$1" --version >/dev/null 2>&1 &&
		(($(major_version "$1") >= OLDEST_MAJOR)) &&
		[[ -x $("$1" --bindir)/postgres && -f $("$1" --includedir-server)/postgres.h ]]
}

# Print the version that is installed without headers, or else the one that
# the distribution offers.
version_to_install() {
	local server version=0

	for server in /usr/lib/postgresql/*/bin/postgres; do
		[[ $server =~ /([0-9]+)/bin ]] && ((BASH_REMATCH[1] > version)) && version=${BASH_REMATCH[1]}
	done
	if ((version < OLDEST_MAJOR)); then
		version=$(LC_ALL=C apt-cache depends postgresql |
			sed -nE 's/.*Depends: postgresql-([0-9]+)$/\1/p')
	fi
	echo "${version:-0}"
}

# install_postgres [MAJOR]
# Debian's server package creates and starts a cluster unless told not to.
install_postgres() {
	local version status=0
	local override=/etc/postgresql-common/createcluster.d/dynamic_tables.conf

	require_apt postgresql postgresql-server-dev-all
	version=${1:-$(version_to_install)}
	((version >= OLDEST_MAJOR)) ||
		die "this system offers no PostgreSQL $OLDEST_MAJOR or later; install one with its headers" \
			"(see https://www.postgresql.org/download/) and set PG_CONFIG"

	as_root mkdir -p "${override%/*}"
	echo 'create_main_cluster = false' | as_root tee "$override" >/dev/null
	install_packages "postgresql-$version" "postgresql-server-dev-$version" || status=$?
	as_root rm -f "$override"
	((status == 0)) || die "could not install PostgreSQL $version"
	PG_CONFIG=/usr/lib/postgresql/$version/bin/pg_config
}

# Set PG_CONFIG to a major version: the distribution's build, or else that of
# conda-forge.  Fails if only micromamba could provide it, and is missing.
find_postgres_version() {
	local prefix

	open_shared_cache
	prefix=$shared_cache/conda/postgresql-$1
	for PG_CONFIG in "/usr/lib/postgresql/$1/bin/pg_config" "$prefix/bin/pg_config"; do
		! is_usable "$PG_CONFIG" || return 0
	done

	if have apt-cache && [[ -x /usr/lib/postgresql/$1/bin/postgres ||
		-n $(apt-cache search --names-only "^postgresql-server-dev-$1\$") ]]; then
		install_postgres "$1"
	elif have micromamba; then
		note "Installing PostgreSQL $1 from conda-forge into $prefix"
		(umask 022 && micromamba create --quiet --yes --prefix "$prefix" \
			--override-channels --channel conda-forge "postgresql=$1" >&2) ||
			die "micromamba could not install PostgreSQL $1"
	else
		note "PostgreSQL $1 is not installed, and neither is micromamba, which could get it from conda-forge."
		return 1
	fi
}

# Set PG_CONFIG to an absolute path.
require_postgres() {
	local candidate

	require_commands make:make gcc:gcc
	[[ $(uname) != Linux ]] || gcc -E - <<<'#include <stdio.h>' >/dev/null 2>&1 ||
		install_packages libc6-dev
	gcc -E - <<<'#include <curl/curl.h>' >/dev/null 2>&1 || install_packages libcurl4-openssl-dev
	gcc -E - <<<'#include <microhttpd.h>' >/dev/null 2>&1 || (install_packages libmicrohttpd-dev) ||
		note "dtctl will be built without its console."

	if [[ -n ${PG_CONFIG-} ]]; then
		is_usable "$PG_CONFIG" ||
			die "PG_CONFIG=$PG_CONFIG is not PostgreSQL $OLDEST_MAJOR or later with its server and headers"
	else
		# The last usable one wins.
		for candidate in /usr/lib/postgresql/*/bin/pg_config pg_config; do
			if is_usable "$candidate"; then
				PG_CONFIG=$candidate
			fi
		done
		[[ -n ${PG_CONFIG-} ]] || install_postgres
	fi
	PG_CONFIG=$("$PG_CONFIG" --bindir)/pg_config
	export PG_CONFIG
}

# Set tap_modules to a directory that holds PostgreSQL::Test::Cluster.  Some
# builds lack it, and another version's serves as well.
require_tap_modules() {
	local directory

	require_commands prove:perl
	perl -MIPC::Run -e 1 2>/dev/null || install_packages libipc-run-perl
	for _ in before after; do
		for directory in "$("$PG_CONFIG" --pkglibdir)/pgxs" /usr/lib/postgresql/*/lib/pgxs; do
			tap_modules=$directory/src/test/perl
			[[ ! -f $tap_modules/PostgreSQL/Test/Cluster.pm ]] || return 0
		done
		require_apt postgresql-server-dev-all
		install_packages "postgresql-server-dev-$(version_to_install)"
	done
	die "found no PostgreSQL::Test::Cluster, which the TAP tests need"
}

# require_needs NEED...
# Each is COMMAND:PACKAGE, or WORD for the function require_WORD.
require_needs() {
	local need commands=()

	for need in "$@"; do
		[[ $need != *:* ]] || commands+=("$need")
	done
	require_commands ${commands[@]+"${commands[@]}"}
	for need in "$@"; do
		[[ $need == *:* ]] || "require_$need"
	done
}

# Debian's package starts a pooler of its own, which nobody has asked for.
require_pgbouncer() {
	! PATH=$PATH:/usr/sbin have pgbouncer || return 0
	install_packages pgbouncer
	as_root systemctl disable --now pgbouncer >/dev/null 2>&1 || true
}

# require_server_module NAME FILE
# Install postgresql-MAJOR-NAME unless FILE exists.  Only Debian's own server can
# load such a package, so with any other this does nothing, and the test skips.
require_server_module() {
	local version

	version=$(major_version "$PG_CONFIG")
	[[ $("$PG_CONFIG" --bindir) != /usr/lib/postgresql/$version/bin || -f $2 ]] ||
		install_packages "postgresql-$version-$1"
}

require_partman() {
	require_server_module partman "$("$PG_CONFIG" --sharedir)/extension/pg_partman.control"
}

require_pglogical() {
	require_server_module pglogical "$("$PG_CONFIG" --pkglibdir)/pglogical.so"
}

require_wal2json() {
	require_server_module wal2json "$("$PG_CONFIG" --pkglibdir)/wal2json.so"
}

# Set PROMTOOL.  Its package would start a service, so take the program out of it instead.
require_promtool() {
	local scratch

	open_shared_cache
	export PROMTOOL=$shared_cache/promtool
	if have promtool; then
		PROMTOOL=$(command -v promtool)
	elif [[ ! -x $PROMTOOL ]]; then
		require_apt prometheus
		note "Unpacking promtool from the package prometheus"
		scratch=$(mktemp -d "$shared_cache/promtool.XXXXXX")
		(cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus &&
			dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool &&
			chmod 755 usr/bin/promtool && mv usr/bin/promtool "$PROMTOOL") >&2 || true
		rm -rf "$scratch"
		[[ -x $PROMTOOL ]] || die "could not get promtool; please install it"
	fi
}

# Set PYTHON to an interpreter that can run the fuzzer.
require_python() {
	for _ in before after; do
		for PYTHON in /usr/bin/python3 python3; do
			if "$PYTHON" -c 'import psycopg2' 2>/dev/null; then
				export PYTHON
				return 0
			fi
		done
		install_packages python3-psycopg2
	done
	die "found no Python 3 with psycopg2, which the fuzzer needs"
}

# Set LLAMA_PREFIX to an installation of llama.cpp and gguf, if one can be had.
require_llama() {
	local prefix

	[[ -z ${LLAMA_PREFIX-} ]] || return 0
	open_shared_cache
	prefix=$shared_cache/conda/llama
	if [[ ! -e $prefix/installed ]]; then
		have micromamba || return 0
		note "Installing llama.cpp and gguf from conda-forge into $prefix"
		rm -rf "$prefix"
		(umask 022 && micromamba create --quiet --yes --prefix "$prefix" \
			--override-channels --channel conda-forge 'llama.cpp=*=cpu*' gguf >&2) ||
			die "micromamba could not install llama.cpp"
		touch "$prefix/installed"
	fi
	export LLAMA_PREFIX=$prefix
}
