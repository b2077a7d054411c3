# shellcheck shell=bash disable=SC2016
# What a command cannot reach, shown on marker files and sockets that the tests make.

# Shell for a sandbox, which prints those of its arguments that can be read, written or seen. Each use names
# one that can, to show that the probe works.
READABLE='for path; do if head -c1 "$path" >/dev/null 2>&1; then echo "$path"; fi; done'
WRITABLE='for path; do if touch "$path" 2>/dev/null; then echo "$path"; fi; done'
PRESENT='for path; do if test -e "$path"; then echo "$path"; fi; done'
which_are() { berth exec w -- sh -c "$1" sh "${@:2}"; }

test_nothing_of_the_host_but_its_tools() {
    mkdir "$CASE/sibling"
    echo marker | tee "$CASE/sibling/marker" own >"$HOME/marker"
    ln -s ../sibling/marker relative
    ln -s "$CASE/sibling/marker" absolute
    berth create w
    local markers=(relative absolute ../sibling/marker "$HOME/marker")
    is "$(printf '%s\n' "${markers[@]}")" sh -c "$READABLE" sh "${markers[@]}"
    is own which_are "$READABLE" own "${markers[@]}" /etc/shadow /proc/1/root/view/export/secret
    is /tmp/x which_are "$WRITABLE" /tmp/x /x /usr/x /etc/x /etc/passwd /dev/x /home/x /opt/x
    is /usr which_are "$PRESENT" /usr /view /../view /sys/class /root /scratch /../scopes /software /etc/shadow
    is lo inside 'sed -n "s/^ *\([^ ]*\):.*/\1/p" /proc/net/dev'
    is '/proc/1 sh' inside 'set -- /proc/[0-9]*; echo $1 $(shift; for process; do cat $process/comm; done)'
}

test_the_view_itself_holds_only_what_was_granted() {
    mkdir "$CASE/sibling" "$CASE/kept" .git
    touch "$CASE/sibling/marker" shared-marker
    echo secret >hidden
    berth create w -v . -v "$CASE/kept:/kept:ro" --hide hidden
    # This is all that virtiofsd serves, so it is what root in a guest could reach.
    local served server
    served=/proc/$(find_below "$(field .pid)" berth-view)/root/dev/pts/view/export
    if on_vm; then
        for server in $(find_below "$(field .pid)" virtiofsd); do
            if test -d "/proc/$server/root/shares"; then served=/proc/$server/root; fi
            if test -d "/proc/$server/root/export/shares"; then served=/proc/$server/root/export; fi
        done
        [[ $served != */view/* ]]
    fi
    is shared-marker find "$served/" -name '*marker' -printf %f
    is shares ls "$served/"
    is 0 stat -c %s "$served/shares$PWD/hidden"
    for path in "shares/kept/x" "shares$PWD/.git/x" shares/x; do
        exits 1 touch "$served/$path"
        says 'Read-only'
    done
}

test_no_privileges_and_a_filter() {
    berth create w -v "$SUPPORT:/support:ro"
    is $'0000000000000000\n1\n2' inside 'grep -E "^(Cap|NoNewPrivs|Seccomp:)" /proc/self/status | cut -f2 | uniq'
    is "vsock EAFNOSUPPORT
vsock-high-bits EAFNOSUPPORT
packet EAFNOSUPPORT
inet EINVAL
io_uring ENOSYS
clone-user EPERM
clone3 ENOSYS
unshare EPERM
setns EPERM
mount EPERM
open_tree ENOSYS
keyctl EPERM
tiocsti EPERM
tiocsti-high-bits EPERM
tioclinux EPERM
setuid-bit EPERM
plain-mode EBADF" inside '/support/probe calls'
}

test_the_agent_and_the_callers_files_are_out_of_reach() {
    echo untouched >"$CASE/input"
    berth create w
    is /proc/self/environ which_are "$READABLE" /proc/self/environ /proc/1/{environ,exe,maps,root/etc/passwd}
    is /proc/self/fd/0 which_are "$PRESENT" /proc/self/fd/0 /proc/1/fd/{0..9}
    exits 2 inside ': </proc/1/mem'
    says 'Permission denied'
    inside 'kill -KILL 1; kill -TERM 1; kill -STOP 1; true'
    is '0 1 2 3' inside 'echo $(ls /proc/self/fd)' 9<"$CASE/input"
    is pipe inside 'readlink /proc/self/fd/0 | cut -d: -f1; echo changed >/proc/self/fd/0' <"$CASE/input"
    is untouched cat "$CASE/input"
}

test_sockets() {
    "$SUPPORT/probe" listen host.socket &
    eventually test -S host.socket
    berth create w -v . -v "$SUPPORT:/support:ro"
    berth exec w -d -- /support/probe listen /tmp/own.socket
    eventually inside '/support/probe connect /tmp/own.socket'
    refuses 'only folders and files' berth mount w host.socket
    "$SUPPORT/probe" connect host.socket
    exits 1 inside '/support/probe connect host.socket'
}

test_berths_own_folders_are_in_no_view() {
    touch "$HOME/visible"
    berth create w -v "$HOME" -v /:/host:ro
    local before
    before=$(cat "$SETTINGS")
    is "$HOME/visible"$'\n'"/host$HOME/visible" which_are "$PRESENT" {,/host}"$HOME/visible" \
        {,/host}"$SETTINGS" {,/host}"$STATE/workspaces" /host/proc/{1,cpuinfo} /host/dev/pts/{ptmx,view}
    exits 1 inside "find /host$XDG_CACHE_HOME/berth -mindepth 1"
    says 'Permission denied'
    inside "mv $HOME/visible $HOME/renamed"
    exits 1 inside "mv $HOME/.config $HOME/moved"
    says busy
    exits 2 inside "echo x >$SETTINGS"
    is "$before" cat "$SETTINGS"
    refuses "berth's own" berth mount w "$STATE/workspaces"
}

test_a_grant_is_for_one_command_alone() {
    mkdir -p "$CASE/granted/.git"
    echo marker >"$CASE/granted/file"
    berth create w
    is marker berth exec w --allow-read "$CASE/granted" -- sh -c "cat $CASE/granted/file && ! touch $CASE/granted/new 2>/dev/null"
    berth exec w --allow-write "$CASE/granted" -- sh -c "
        cd $CASE/granted; ! touch .git/hook 2>/dev/null || exit
        setsid sh -c 'while :; do echo x >>log; sleep 0.05; done' &
        touch $PWD/holding; until test -e $PWD/go; do sleep 0.1; done" &
    eventually test -e holding -a -s "$CASE/granted/log"
    # The same ways lead to a file of the project.
    echo own >file
    is own inside "cat $CASE/granted/file /proc/[0-9]*/root$CASE/granted/file /proc/[0-9]*/cwd/file 2>/dev/null | sort -u"
    touch go
    wait $!
    rm "$CASE/granted/log"
    exits 1 inside "sleep 0.3; cat $CASE/granted/file"
    says 'No such file'
    not test -e "$CASE/granted/log"
}

test_all_temporary_folders_draw_on_one_allowance() {
    mkdir "$CASE/granted"
    local memory used='expr $(df -k --output=used /var/tmp | tail -1) / 1024' size='df -k --output=size'
    exits 0 berth run -- sh -ec "awk '/^MemTotal/ { print \$2 }' /proc/meminfo; $size /tmp | tail -1
        for folder in /tmp /var/tmp /dev/shm ~; do head -c 2M /dev/zero >\$folder/file; done; $used"
    mapfile -t memory <"$CASE/out"
    ((memory[1] * 2 <= memory[0] + 8 && memory[1] * 2 >= memory[0] - 8)) || fail "not half: ${memory[*]}"
    ((memory[2] >= 8 && memory[2] <= 9)) || fail "not one file system: ${memory[*]}"

    # A grant below /tmp gives its command a private /tmp, which is given back at its end, whatever is in it.
    berth create w -v .:/work:nodelete
    [[ $CASE == /tmp/* ]] || skip "TMPDIR is not below /tmp"
    is 6 berth exec w --allow-read "$CASE/granted" -- sh -ec "mkdir -p /tmp/a/b; head -c 6M /dev/zero >/tmp/a/b/private; chmod 0 /tmp/a/b /tmp/a; $used"
    exits 1 inside 'test -e /tmp/a'
    eventually inside "test \$($used) = 0"
}
