#!/usr/bin/env bash
# case.sh SUITE FUNCTION: one test, and the words that tests are written in.
# The runner sets CASE (an empty folder), SUPPORT (this folder) and BACKEND.
set -Eeuo pipefail
trap 'echo "line $LINENO of ${BASH_SOURCE[0]##*/}: status $? from: $BASH_COMMAND" >&2' ERR

BIN=${SUPPORT%/*}/bin
export HOME=$CASE/home PATH=$BIN:/usr/local/bin:/usr/bin:/usr/sbin:/bin LC_ALL=C.UTF-8 TERM=xterm SHELL=/bin/bash
export ASAN_OPTIONS=log_path=$CASE/sanitizer:quarantine_size_mb=4 UBSAN_OPTIONS=log_path=$CASE/sanitizer:print_stacktrace=1
export G_SLICE=always-malloc G_DEBUG=fatal-criticals
unset XDG_STATE_HOME XDG_CONFIG_HOME XDG_CONFIG_DIRS XDG_RUNTIME_DIR NO_COLOR TMUX TZ LANGUAGE EMAIL GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL,DATE}
unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY SSL_CERT_{FILE,DIR}
# As in a desktop session on a hardened host.
ulimit -Sn 1024
ulimit -c 0
PROJECT=$CASE/project
SETTINGS=$HOME/.config/berth/berth.conf
STATE=$HOME/.local/state/berth
mkdir -p "$PROJECT" "${SETTINGS%/*}"
cd "$PROJECT"
case $BACKEND in
vm | namespace) printf '[defaults]\nbackend = %s\naccel = tcg\n' "$BACKEND" >"$SETTINGS" ;;
esac
if [[ ${TEST_BWRAP:-} ]]; then printf '[tools]\nbwrap = %s\n' "$TEST_BWRAP" >>"$SETTINGS"; fi
printf '[vm]\nmemory = 512M\ncpus = 1\nspares = 0\nboot-timeout = %s\n' $((60 * ${SLOWNESS:-1})) >>"$SETTINGS"
set_boot_timeout() { sed -i "s/^boot-timeout.*/boot-timeout = $1/" "$SETTINGS"; }

fail() {
    echo "FAILED at lines ${BASH_LINENO[*]}: $*" >&2
    exit 1
}

skip() {
    echo "$*" >"$CASE/skipped"
    exit 0
}

same() { [[ $1 == "$2" ]] || fail "expected [${1:0:2000}], got [${2:0:2000}]"; }

# is OUTPUT COMMAND...: it succeeds, and prints exactly that.
is() {
    local expected=$1 got
    shift
    got=$("$@") || fail "status $? from: $*; it printed [$got]"
    same "$expected" "$got"
}

# exits STATUS COMMAND...: what it prints is kept for says and for printed.
exits() {
    local expected=$1 status=0
    shift
    "$@" >"$CASE/out" 2>"$CASE/err" || status=$?
    [[ $status == "$expected" ]] || fail "status $status, not $expected, from: $*; $(cat "$CASE/out" "$CASE/err")"
}
says() { grep -qE -- "$1" "$CASE/err" || fail "no [$1] in: $(cat "$CASE/err")"; }
printed() { grep -qE -- "$1" "$CASE/out" || fail "no [$1] in: $(cat "$CASE/out")"; }

# refuses PATTERN COMMAND...: berth fails, with one line that matches.
refuses() {
    exits 125 "${@:2}"
    says "$1"
    same 1 "$(wc -l <"$CASE/err")"
    same "" "$(cat "$CASE/out")"
}

not() { if "$@"; then fail "it should not have succeeded: $*"; fi; }

within() {
    local deadline=$((${EPOCHREALTIME/./} + $1 * ${SLOWNESS:-1} * 1000000))
    shift
    until "$@"; do
        ((${EPOCHREALTIME/./} < deadline)) || fail "waited in vain for: $*"
        sleep 0.02
    done
}
eventually() { within 60 "$@"; }

# The workspace of most tests is called w.
inside() { berth exec w -- sh -c "$1"; }
field() { berth inspect "${2:-w}" --json | jq -r "$1"; }
in_state() { [[ $(field .state) == "$1" ]]; }
on_vm() { [[ $BACKEND == vm || ${EXPECTED_BACKEND:-} == vm ]]; }

# From what `berth doctor --json` printed last.
verdict() { jq -r '"\(.backend): \(.reason)"' "$CASE/out"; }
check() { jq -r --arg id "$1" '.checks[] | select(.id == $id) | "\(.status): \(.detail) => \(.remedy)"' "$CASE/out"; }
matches() { [[ $("${@:2}") =~ $1 ]] || fail "no [$1] in: $("${@:2}")"; }

descendants() {
    local child
    for child in $(pgrep -P "$1"); do
        echo "$child"
        descendants "$child"
    done
}
# The pids below $1 whose name matches $2.
find_below() {
    local pid
    for pid in $(descendants "$1"); do
        if grep -qE "$2" "/proc/$pid/comm" 2>/dev/null; then echo "$pid"; fi
    done
}
all_dead() {
    local pid
    for pid; do
        if grep -qE '^State:.[^ZX]' "/proc/$pid/status" 2>/dev/null; then return 1; fi
    done
}

# Every name, type, mode, link target and content below a folder.
snapshot() {
    (cd "$1" && find . -printf '%p %y %m %l\n' | sort && find . -type f -exec sha1sum {} + | sort)
}

clean_up() {
    local name
    for name in "$STATE"/workspaces/*; do
        if [[ -d $name ]]; then berth rm --force "${name##*/}" || true; fi
    done
    # shellcheck disable=SC2046
    kill $(jobs -p) 2>/dev/null || true
}
trap clean_up EXIT

# shellcheck source=/dev/null
source "$1"
if [[ ${EXPECTED_BACKEND:-} ]]; then is "$EXPECTED_BACKEND" jq -r .backend <(berth doctor --json); fi
"$2"
