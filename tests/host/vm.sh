# shellcheck shell=bash disable=SC2016
# What only a VM has: its image, its boot, its memory and its helpers' confinement.

own_cache() {
    mkdir -p "$CASE/cache/berth/guest/linux-test"
    cp "$XDG_CACHE_HOME"/berth/guest/current/{vmlinux,modules-1.cpio} "$CASE/cache/berth/guest/linux-test"
    ln -s linux-test "$CASE/cache/berth/guest/current"
    export XDG_CACHE_HOME=$CASE/cache
}

test_the_first_run_builds_the_guest_and_says_so() {
    export XDG_CACHE_HOME=$CASE/cache
    exits 0 berth run -- uname -r
    says '^berth: downloading linux-image-.* MB'
    same 1 "$(wc -l <"$CASE/err")"
    readlink "$XDG_CACHE_HOME/berth/guest/current" | grep -qF "$(cat "$CASE/out")"
    exits 0 script -qec 'berth image build' /dev/null
    printed 'looking up'
    not grep -q downloading "$CASE/out"
}

test_a_kernels_modules_come_after_all_that_they_need() {
    local release modules name
    release=$(berth run -- uname -r)
    modules=$CASE/lib/modules/$release
    mkdir -p "$CASE/boot" "$modules"
    cp "$XDG_CACHE_HOME/berth/guest/current/vmlinux" "$CASE/boot"
    export XDG_CACHE_HOME=$CASE/cache
    printf 'kernel/%s.ko\n' virtio_mmio virtiofs virtio_balloon virtio_console nft_redir >"$modules/modules.builtin"
    printf '\0depends=nf-nat,nft_redir\0' | xz >"$modules/nft_chain_nat.ko.xz"
    printf '\0softdep=pre: crc32c absent post: later\0softdep=pre: plain\0depends=\0' >"$modules/nf_nat.ko"
    for name in crc32c-generic plain later; do echo text >"$modules/$name.ko"; done
    refuses 'no module vmw_vsock_virtio_transport' berth image build --kernel ../boot/vmlinux
    echo text >"$modules/vmw_vsock_virtio_transport.ko"
    berth image build --kernel ../boot/vmlinux
    busybox cpio -id <"$XDG_CACHE_HOME/berth/guest/current/modules-1.cpio" 'modules/*'
    is './crc32c_generic.ko ./plain.ko ./nf_nat.ko ./nft_chain_nat.ko' xargs <modules/network.list
}

test_a_changed_agent_rebuilds_the_initramfs() {
    own_cache
    cp -r "$BIN" "$CASE/bin"
    "$CASE/bin/berth" run -- true
    echo changed >>"$CASE/bin/berth-agent"
    "$CASE/bin/berth" run -- true
    is 1 sh -c "grep -la 'changed$' '$XDG_CACHE_HOME'/berth/guest/current/initramfs-* | xargs -n1 tail -c 200 | grep -ac changed"
}

test_a_failed_boot_names_its_stage_and_shows_the_console() {
    own_cache
    sed -i 's|modules/serial.list|modules/broken.list|' "$XDG_CACHE_HOME/berth/guest/current/modules-1.cpio"
    sed -i 's|modules/vsock.list|modules/wrong.list|' "$XDG_CACHE_HOME/berth/guest/current/modules-1.cpio"
    exits 125 berth run -- touch ran
    says '^berth: the VM failed while connecting to the host'
    says '^  \| console: berth-agent: .*\.list'
    is "" ls
}

test_a_guest_that_never_answers_meets_a_deadline() {
    set_boot_timeout 50ms
    exits 125 berth run -- touch ran
    says 'failed while booting the kernel: no answer within 0.05 s'
    exits 1 berth doctor --boot --backend vm
    printed '^fail +boot .*no answer'
    is "" ls
}

# A script from stdin takes QEMU's place.
wrap_qemu() {
    own_cache
    install /dev/stdin "$CASE/qemu"
    printf '[tools]\nqemu = %s\n' "$CASE/qemu" >>"$SETTINGS"
}

test_a_guest_without_a_timer_is_booted_again() {
    matches berth_timer_rate berth run -- cat /proc/cmdline
    # As after a stall of the host, in each boot but the last.
    wrap_qemu <<'END'
#!/bin/bash
exec qemu-system-x86_64 "${@/berth_timer_rate/noapictimer berth_timer_rate}"
END
    exits 0 berth run --timings --timeout 1m -- sh -c 'sleep 0.1; echo once >>ran'
    is 3 grep -c 'booting the kernel' "$CASE/err"
    is once cat ran
}

test_an_old_emulator_gets_one_processor() {
    sed -i '/^cpus/d' "$SETTINGS"
    local expected=1
    if printf '8.1\n%s\n' "$(qemu-system-x86_64 --version | awk 'NR == 1 { print $4 }')" | sort -CV; then
        expected=$(($(nproc) < 8 ? $(nproc) : 8))
    fi
    is $expected berth run -- nproc
}

# Without room for a second one, QEMU 7.2 leaves out the memory barriers that virtio needs.
test_a_single_emulated_processor_has_an_empty_socket_beside_it() {
    berth create w --cpus 1
    matches '-smp 1,maxcpus=2' xargs -0 -a "/proc/$(find_below "$(field .pid)" qemu-system)/cmdline"
    is '1 1 1' inside 'echo $(nproc) $(nproc --all) $(getconf _NPROCESSORS_CONF)'
}

test_qemu_is_heard_although_virtiofsd_ends_first() {
    wrap_qemu <<'END'
#!/bin/sh
case $* in *vhost-user-fs*) ;; *) exec qemu-system-x86_64 "$@" ;; esac
qemu-system-x86_64 -M none -display none -chardev socket,id=a,path=/run/vm/system -device absent 2>/dev/null
sleep 1
echo 'the cause' >&2
exit 1
END
    exits 125 berth run -- true
    says 'while starting QEMU: QEMU has exited'
    says 'QEMU: .*the cause'
}

test_a_virtiofsd_without_allow_mmap() {
    [[ $(/usr/libexec/virtiofsd --help 2>&1) == *--allow-mmap* ]] || skip "./dev debian13 has the Rust virtiofsd"
    install /dev/stdin "$CASE/virtiofsd" <<'END'
#!/bin/sh
case $* in
*--allow-mmap*) exit 2 ;;
--help) /usr/libexec/virtiofsd --help | grep -v allow-mmap ;;
*) exec /usr/libexec/virtiofsd "$@" ;;
esac
END
    printf '[tools]\nvirtiofsd = %s\n' "$CASE/virtiofsd" >>"$SETTINGS"
    echo one >file
    berth create w
    is one inside 'cat file'
    echo two >file
    is two inside 'cat file; echo three >file'
    is three cat file
}

test_a_guest_that_kvm_has_paused_is_reported() {
    wrap_qemu <<'END'
#!/bin/bash
case $* in *vhost-user-fs*) (until [[ -e /tmp/pause ]]; do sleep 0.1; done; echo 'KVM internal error. Suberror: 1' >&2) & ;; esac
exec qemu-system-x86_64 "$@"
END
    exits 0 script -qec 'berth create w' /dev/null
    printed 'berth: [a-z].* \([0-9]+ s\)'
    in_state running
    touch "/proc/$(find_below "$(field .pid)" qemu-system | head -1)/root/tmp/pause"
    eventually in_state broken
    matches 'KVM has stopped the guest' field .failure
}

# Python from stdin runs just before QEMU, in its sandbox. connect() opens one of the VM's sockets in QEMU's place.
before_qemu() {
    wrap_qemu <<END
#!/usr/bin/python3
import os, socket, sys, time
def connect(name):
    client = socket.socket(socket.AF_UNIX)
    client.connect("/run/vm/" + name)
    return client
if "vhost-user-fs" in " ".join(sys.argv):
$(sed 's/^/    /')
qemu = "$(command -v qemu-system-x86_64)"
os.execv(qemu, [qemu, *sys.argv[1:]])
END
}

test_a_refused_start_is_not_taken_for_a_running_guest() {
    before_qemu <<'END'
monitor = connect("monitor")
monitor.send(b'{"return": {}, "id": "qmp_capabilities"}\n{"error": {"desc": "not today"}, "id": "cont"}\n')
time.sleep(600)
END
    exits 125 berth run -- true
    says "while starting QEMU: QEMU refused 'cont': not today"
}

# The virtiofsd of workspace w that serves this part of the view: export, or system.
file_server() {
    local pid
    for pid in $(find_below "$(field .pid)" virtiofsd); do
        if grep -qa "/view/$1" "/proc/$(ps -o ppid= "$pid" | xargs)/cmdline"; then echo "$pid"; fi
    done
}

test_a_stalled_share_breaks_the_workspace_and_start_mends_it() {
    echo text >file
    berth create w -v .
    # Not even the other virtiofsd's work hides it.
    inside 'touch started; while :; do head -c1 /etc/passwd >/dev/null; sleep 1; done' 2>"$CASE/other" &
    eventually test -e started
    kill -STOP "$(file_server export)"
    exits 125 inside 'cat file'
    says 'its shares have stalled: virtiofsd was stopped'
    exits 125 wait $!
    grep -q 'its shares have stalled' "$CASE/other"
    eventually in_state broken
    matches 'w +broken' berth ls
    matches 'its shares have stalled' field .failure
    berth start w
    is text inside 'cat file'
}

wakeups() { awk '/ctxt_switches/ { sum += $2 } END { print sum }' "/proc/$1"/task/*/status; }
# Over more than one round of the watchdog.
is_left_alone() {
    local before
    before=$(wakeups "$1")
    sleep 3
    [[ $(wakeups "$1") == "$before" ]]
}

test_the_watchdog_rests_in_an_idle_vm_and_wakes_for_a_command() {
    berth create w
    eventually is_left_alone "$(file_server export)"
    kill -STOP "$(file_server system)"
    exits 125 berth exec w -- ls -R /usr/share
    says 'its system folders have stalled: virtiofsd was stopped'
}

# A notification cannot be lost on demand. So this takes the console's place, and says what the watchdog then would.
test_a_guest_that_waits_for_an_idle_virtiofsd_has_stalled() {
    before_qemu <<'END'
console = connect("console")
if os.fork() == 0:
    while True:
        time.sleep(1.1)
        if os.path.exists("/run/vm/go"):
            console.send(b"berth-agent: no answer from: export\n")
END
    berth create w
    touch "/proc/$(find_below "$(field .pid)" qemu-system)/root/run/vm/go"
    eventually in_state broken
    matches 'its shares have stalled: the guest waits for virtiofsd, which has nothing to do' field .failure
}

# A lease holds virtiofsd up in open(), as a slow disk would in fsync(), for longer than it takes to notice a stall.
test_a_slow_share_or_a_held_lock_is_no_stall() {
    echo text >slow
    berth create w -v .
    inside 'flock lock sh -c "touch locked; until test -e done; do sleep 1; done"' &
    eventually test -e locked
    inside 'flock lock touch had-the-lock' &
    local waiter=$!
    python3 - <<'END' &
import fcntl, os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(os.open("slow", os.O_RDWR), fcntl.F_SETLEASE, fcntl.F_WRLCK)
open("../leased", "w")
signal.sigwait([signal.SIGIO])
time.sleep(28)
open("released", "w")
END
    eventually test -e ../leased
    # For writing, because an open() for reading polls the lease, and so wakes all the time.
    is $'text\nmore' inside 'echo more >>slow && cat slow && test -e released && test ! -e had-the-lock && touch done'
    wait $waiter
    test -e had-the-lock
    in_state running
}

test_a_signal_gives_up_a_boot() {
    berth run -- touch ran &
    eventually pgrep -P $!
    sleep 0.1
    kill -TERM $!
    exits 143 wait $!
    is "" ls
}

test_sizes_that_cannot_work_are_refused() {
    refuses 'from 128M to' berth run --memory 16M -- true
    refuses 'from 128M to' berth run --memory 900T -- true
    refuses 'at most 128 CPUs' berth run --cpus 5000 -- true
    ulimit -f 100000
    refuses "'ulimit -f' is less than the VM's 512M" berth run -- true
}

test_a_workspace_moves_between_backends() {
    berth create w -v .:review --backend namespace
    inside 'echo home >~/note; echo change >file'
    refuses 'berth stop' berth start w --backend vm
    berth stop w
    berth start w --backend vm --accel tcg
    is 'vm tcg' field '"\(.backend) \(.accel)"'
    is $'home\nchange' inside 'cat ~/note file'
    berth stop w
    rm "$SETTINGS"
    berth start w
    is vm field .backend
    berth stop w
    berth start w --backend namespace
    is $'home\nchange' inside 'cat ~/note file'
}

test_qemu_and_virtiofsd_are_confined_and_see_no_secret() {
    touch "$HOME/marker" in-share
    berth create w -v .
    local qemu pid
    qemu=$(find_below "$(field .pid)" qemu-system)
    test -e "/proc/$$/root$HOME/marker"
    test -e "/proc/$(file_server export)/root/shares$PWD/in-share" -o -e "/proc/$(file_server export)/root/export/shares$PWD/in-share"
    for pid in "$qemu" "$(file_server export)" "$(file_server system)"; do
        test -d "/proc/$pid/root/"
        test -e "/proc/$pid/ns/net"
        not test -e "/proc/$pid/root$HOME/marker"
        not test "$(readlink "/proc/$pid/ns/net")" = "$(readlink /proc/self/ns/net)"
    done
    not test -e "/proc/$qemu/root$PWD/in-share"
    not grep -qaE 'netdev|virtio-net' "/proc/$qemu/cmdline"
    grep -qa 'microvm' "/proc/$qemu/cmdline"
}

shared_kib() { awk '/^RssShmem/ { print $2 }' "/proc/$1/status"; }
below() { (($(shared_kib "$1") < $2)); }
ticks() { awk '{ print $14 + $15 }' "/proc/$1/stat"; }

test_an_idle_vm_rests_and_gives_memory_back() {
    berth create w --memory 1G -v "$SUPPORT:/support:ro"
    local qemu idle before
    qemu=$(find_below "$(field .pid)" qemu-system)
    idle=$(shared_kib "$qemu")
    inside '/support/probe fill 400'
    not below "$qemu" $((idle + 200000))
    eventually below "$qemu" $((idle + 100000))
    sleep 3
    before=$(ticks "$qemu")
    sleep 3
    # Of 300 ticks. Emulating a timer costs more than KVM's does.
    (($(ticks "$qemu") - before < 30))
}

test_the_cached_system_folders_fit_virtiofsds_descriptors() {
    ulimit -Hn 16384
    berth run -- sh -c 'find /usr/include /usr/share /usr/lib -type f -size -1000M 2>&1 | head -20000' >found
    # More files than virtiofsd has descriptors.
    is 20000 wc -l <found
    not grep 'open files' found
}

test_doctor_boots_it() {
    exits 0 berth doctor --boot --json --backend vm --accel tcg
    is 'vm pass true' jq -r '.boots[] | "\(.backend) \(.status) \(.stages | map(.stage) | contains(["booting the kernel", "running a command"]))"' "$CASE/out"
}

has_spare() { [[ $(berth ls --json | jq -r '.[] | select(.state == "spare") | .pid') ]]; }
has_no_spare() { [[ -z $(ls -A "$STATE/workspaces") ]]; }
boot_id() { berth run "$@" -- sh -c 'ls -A /tmp/used 2>/dev/null; touch /tmp/used; cat /proc/sys/kernel/random/boot_id'; }

test_a_spare_is_taken_once_and_only_where_it_suits() {
    sed -i 's/^spares.*/spares = 1/' "$SETTINGS"
    CI=true berth run -- true
    unset CI
    berth doctor --boot --backend vm >/dev/null
    has_no_spare
    mkdir .git
    touch victim
    # Which would wait for a spare that held the pipe.
    local first spare
    first=$(boot_id --timeout 1m)
    eventually has_spare
    spare=$(field .pid berth-spare-1)
    refuses 'is a spare' berth exec berth-spare-1 -- true
    berth run --backend namespace -- true
    berth run --pids 50 -- true
    is "$spare" field .pid berth-spare-1

    git config --global user.name Tester
    exits 0 berth run --timings -v .:nodelete -- sh -c '! rm victim && ! touch .git/hook && touch made && ! test -e /tmp/used && git config user.name'
    says 'taking over a spare'
    printed '^Tester$'
    test -e made -a -e victim
    eventually all_dead "$spare"
    eventually has_spare
    spare=$(field .pid berth-spare-1)
    berth create w -v .:review
    is "$spare running" field '"\(.pid) \(.state)"'
    inside 'echo kept >~/note; rm victim'
    test -e victim
    eventually has_spare
    berth stop w
    is kept inside 'test ! -e victim && cat ~/note'
    eventually has_spare
    berth rm --force w

    # One that has read other settings is not used, and the next ends by itself.
    echo 'spare-timeout = 3s' >>"$SETTINGS"
    spare=$(field .pid berth-spare-1)
    # Watched from now on, because on a busy host the next one has come and gone before the run ends.
    (eventually all_dead "$spare" && within 150 test -d "$STATE/workspaces/berth-spare-1") &
    exits 0 boot_id --timings
    says 'booting the kernel'
    not grep -q "$first" "$CASE/out"
    wait $!
    eventually has_no_spare
}
