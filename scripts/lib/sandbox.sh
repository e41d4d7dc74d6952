# shellcheck shell=bash
#
# sandbox.sh
#	Build the extension into a private copy of PostgreSQL, and run throw-away
#	servers from it.
#
# Everything lies under TMPDIR, because a server does not run as root and its
# user may have no access to the checkout.  The copy and the object files are
# kept for the next run.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

# shellcheck source=scripts/lib/packages.sh
. "$checkout/scripts/lib/packages.sh"

readonly SERVER_USER=nobody

as_server_user() {
	if ((EUID == 0)); then
		setpriv --reuid "$SERVER_USER" --regid "$(id -g "$SERVER_USER")" --clear-groups \
			env HOME="$run" USER="$SERVER_USER" LOGNAME="$SERVER_USER" "$@"
	else
		"$@"
	fi
}

give_to_server_user() {
	((EUID != 0)) || chown -R "$SERVER_USER" "$@"
}

core_count() {
	nproc 2>/dev/null || getconf _NPROCESSORS_ONLN
}

copy_checkout() {
	mkdir -p "$1"
	tar -C "$checkout" -c --exclude=.git --exclude='*.o' --exclude='*.d' --exclude='*.so' \
		--exclude='./*.zip' --exclude='./*.deb' \
		--exclude='./dynamic_tables--*.sql' --exclude='./exports.*' --exclude=./dtctl \
		--exclude=./results --exclude=./tmp_check . |
		tar -C "$1" -x --no-same-owner
}

# Set "cache" to the directory of this checkout, PostgreSQL and compiler flags.
choose_cache() {
	open_shared_cache
	cache=$shared_cache/$({
		echo "$checkout ${COPT-}${origin:+ $origin}"
		"$PG_CONFIG"
	} | cksum | cut -d ' ' -f 1)
	mkdir -p "$cache"
}

is_relocated() {
	[[ $("$1$("$PG_CONFIG" --bindir)/pg_config" --pkglibdir) -ef $1$("$PG_CONFIG" --pkglibdir) ]]
}

# conda-forge's programs use absolute paths, which conda writes into room that
# is left for the purpose.  Do the same to the copies.
rewrite_paths() {
	local part

	for part in sharedir pkglibdir; do
		ROOT=$1 OLD=$("$PG_CONFIG" "--$part") perl -0777 -pi -e \
			'my $room = length $ENV{ROOT}; s/\Q$ENV{OLD}\E\0{$room}(?=\0)/$ENV{ROOT}$ENV{OLD}/g' \
			"$1$("$PG_CONFIG" --bindir)"/{postgres,pg_config}
	done
}

# copy_missing_files ROOT
# Leaves out any installed copy of our extension, which would hide a file that
# we fail to install.
copy_missing_files() {
	local part directory

	for part in bindir sharedir pkglibdir; do
		directory=$("$PG_CONFIG" "--$part")
		mkdir -p "$1$directory"
		comm -23 <(cd "$directory" && find . ! -type d | sort) <(cd "$1$directory" && find . ! -type d | sort) |
			sed -E '/\/(bitcode\/|dynamic_tables|dtctl$)/d' |
			tar -C "$directory" -c --mode go+rX -T - | tar -C "$1$directory" -x --no-same-owner
	done
}

# copy_postgres ROOT
# PostgreSQL finds its files relative to its programs, so the copy keeps the
# original's paths under a new root.
copy_postgres() {
	[[ -e $1/copied && -x $1$("$PG_CONFIG" --bindir)/postgres ]] && is_relocated "$1" && return
	rm -rf "$1"
	copy_missing_files "$1"
	is_relocated "$1" || rewrite_paths "$1"
	is_relocated "$1" || die "a copy of the PostgreSQL of $PG_CONFIG would go on using the original's files"
	[[ ${COPT-} != *-fsanitize=address* ]] || preload_sanitizer "$1$("$PG_CONFIG" --bindir)/postgres"
	touch "$1/copied"
}

# AddressSanitizer's runtime must be the first library of a process, and the
# server was not linked with it.  It must also start first: when another
# library's call of malloc starts it, it can leave a lock of glibc's broken.
preload_sanitizer() {
	local runtime pg_ctl=${1%/*}/pg_ctl

	runtime=$(gcc -print-file-name=libasan.so)
	[[ -f $runtime ]] || die "gcc has no libasan.so; please install it"
	gcc -shared -fPIC -Wl,-z,initfirst -o "$1.start.so" -x c - <<'END'
void __asan_init(void);
__attribute__((constructor)) static void start(void) { __asan_init(); }
END
	mv "$1" "$1.real"
	printf '#!/usr/bin/env bash\nLD_PRELOAD=%q exec %q "$@"\n' "$runtime $1.start.so" "$1.real" >"$1"

	# A restart would run the program that the last start recorded.
	mv "$pg_ctl" "$pg_ctl.real"
	cat >"$pg_ctl" <<END
#!/usr/bin/env bash
[[ " \$* " != *" restart "* ]] || set -- -p ${1@Q} "\$@"
exec ${pg_ctl@Q}.real "\$@"
END
	chmod 755 "$1" "$pg_ctl"
}

# Print those of the server's compiler flags that this machine's gcc knows.
flags_for_gcc() {
	local flag

	for flag in $("$PG_CONFIG" --cflags); do
		if [[ $flag != -[Wf]* ]] || gcc "$flag" -E - </dev/null >/dev/null 2>&1; then
			printf '%s ' "$flag"
		fi
	done
}

# run_make TREE ARGUMENT...
run_make() {
	local compiler arguments=()

	# conda-forge's build names a compiler and a header of its own toolchain.
	compiler=$("$PG_CONFIG" --cc)
	if ! have "${compiler%% *}"; then
		arguments+=(CC=gcc "CFLAGS=$(flags_for_gcc) ${COPT-}" "CPATH=$cache/include${CPATH:+:$CPATH}")
		mkdir -p "$cache/include"
		echo '#include <locale.h>' >"$cache/include/xlocale.h"
		touch -r "$PG_CONFIG" "$cache/include/xlocale.h"
	fi
	make -s -j "$(core_count)" -l "$(($(core_count) + 1))" -C "$@" PG_CONFIG="$PG_CONFIG" \
		${arguments[@]+"${arguments[@]}"} >&2
}

# make_install TREE ROOT
make_install() {
	run_make "$1" install DESTDIR="$2"
}

install_from_checkout() {
	mkdir -p "$cache/build"
	find "$cache/build" -type f ! -name '*.[od]' -delete
	copy_checkout "$cache/build"
	make_install "$cache/build" "$cache/postgres"
}

# Running initdb costs more than most tests do; see shim/initdb.
prepare_cluster_templates() {
	export REAL_INITDB=$bindir/initdb INITDB_SHIM=$cache/shim CLUSTER_TEMPLATES=$cache/postgres/templates

	mkdir -p "$INITDB_SHIM" "$CLUSTER_TEMPLATES"
	((EUID != 0)) || chown "$SERVER_USER" "$CLUSTER_TEMPLATES"
	cmp -s "$checkout/scripts/lib/shim/initdb" "$INITDB_SHIM/initdb" ||
		install -m 755 "$checkout/scripts/lib/shim/initdb" "$INITDB_SHIM"
}

# Each commit has the fuzzer try other rounds, and every run of it the same.
choose_fuzz_seed() {
	local commit

	if [[ -e $checkout/.git ]] && commit=$(git -C "$checkout" rev-parse HEAD 2>/dev/null); then
		export FUZZ_SEED=${FUZZ_SEED:-$((16#${commit:0:7}))}
	fi
}

# Build and install, put the private programs first on PATH, and set "run" to
# a directory that sandbox_close removes.  "origin" may name a way to install
# from origins.sh.
sandbox_open() {
	umask 022
	require_postgres
	((EUID != 0)) || require_commands setpriv:util-linux
	choose_cache
	bindir=$cache/postgres$("$PG_CONFIG" --bindir)

	# Runs from one checkout take turns to build.
	{
		! have flock || flock 9
		[[ -z ${origin-} ]] || rm -rf "$cache/postgres"
		copy_postgres "$cache/postgres"
		"install_from_${origin:-checkout}"
		prepare_cluster_templates
	} 9>"$cache/lock"

	# The caller's own connection settings must lead nowhere.
	for name in "${!PG@}"; do
		[[ $name == PG_* ]] || unset "$name"
	done
	export PATH=$bindir:$PATH
	choose_fuzz_seed

	run=$(mktemp -d "${TMPDIR:-/tmp}/dt.XXXXXX")
	give_to_server_user "$run"
	trap sandbox_close EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
}

sandbox_close() {
	trap '' INT TERM HUP
	stop_job
	server_stop
	stop_stray_servers
	rm -rf "$run"
}

# Run a command in a process group of its own.  A signal then reaches our traps
# at once, and stop_job can end all that the command started.
run_job() {
	local status=0

	set -m
	"$@" </dev/null &
	job=$!
	set +m
	wait "$job" || status=$?
	stop_job
	return "$status"
}

stop_job() {
	local tries

	[[ -n ${job-} ]] || return 0
	kill -TERM -- "-$job" 2>/dev/null || true
	for ((tries = 0; tries < 30; tries++)); do
		kill -0 -- "-$job" 2>/dev/null || break
		sleep 0.1
	done
	((tries < 30)) || kill -KILL -- "-$job" 2>/dev/null || true
	job=
}

# pg_ctl detaches a server, so it outlives a test that is killed.  A server
# that was killed itself leaves a file whose process ID may be another's by now.
stop_stray_servers() {
	local file data

	while IFS= read -r -d '' file; do
		data=${file%/*}
		[[ ! -d /proc/self || /proc/$(head -n 1 "$file")/cwd -ef $data ]] || continue
		(cd "$run" && as_server_user pg_ctl stop --silent --pgdata "$data" --mode immediate) || true
	done < <(find "$run" -name base -prune -o -name postmaster.pid -print0 2>/dev/null)
}

# Start a server and point the PG variables at it.  Its socket lies in a
# directory that other users cannot enter.
server_start() {
	local data=$run/data

	export PGHOST=$run PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
	(cd "$run" && as_server_user "$INITDB_SHIM/initdb" --pgdata "$data" --username "$PGUSER" --auth trust \
		--encoding UTF8 --locale C --no-sync >/dev/null)
	{
		cat "$checkout/test/server.conf"
		echo "listen_addresses = ''"
		echo "unix_socket_directories = '$run'"
		if grep -q output_plugin_libraries "$data/postgresql.conf"; then
			echo "output_plugin_libraries = 'pgoutput, test_decoding, dynamic_tables'"
		fi
	} >"$run/settings"
	cat "$run/settings" >>"$data/postgresql.conf"

	export SERVER_LOG=$run/server.log
	if ! (cd "$run" && as_server_user pg_ctl start --silent --pgdata "$data" --log "$SERVER_LOG"); then
		cat "$SERVER_LOG" >&2
		die "the server did not start"
	fi
}

# Keeps the server's log as $cache/server.log.
server_stop() {
	if [[ -e $run/data/postmaster.pid ]]; then
		(cd "$run" && as_server_user pg_ctl stop --silent --pgdata "$run/data" --mode immediate) || true
	fi
	[[ ! -e $run/server.log ]] || cp "$run/server.log" "$cache/server.log"
	rm -rf "$run/data" "$run/server.log"
}
