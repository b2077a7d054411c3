# shellcheck shell=bash disable=SC2016
# The gate against real devices, and a host's kernel, file systems and systemd. Runs as root, in the lab only, and berth as its ordinary user.

prepare() {
    chown -R tester "$CASE"
    trap 'clean_up; restore' EXIT
    GROUPS_OF_TESTER=(--init-groups)
}
restore() {
    modprobe -d /lab/kernel vhost_vsock
    setfacl -b /dev/kvm
    chgrp kvm /dev/kvm /dev/vhost-vsock
    chmod 660 /dev/kvm /dev/vhost-vsock
    rm -rf /etc/berth
    sed -i 's/^kvm:.*/kvm:x:900:tester/' /etc/group
}
as_tester() { setpriv --reuid tester --regid tester "${GROUPS_OF_TESTER[@]}" "$@"; }
berth() { as_tester "$BIN/berth" "$@"; }
policy() { mkdir -p /etc/berth && printf '[policy]\n%s\n' "$@" >/etc/berth/policy.conf; }
doctor() { exits 0 berth doctor --json; }
chosen() { field '"\(.backend) \(.accel) \(.transport)"' "${1:-w}"; }
address_of() { tr '\0' '\n' <"/proc/$(find_below "$(field .pid "$1")" qemu-system)/cmdline" | grep -oE 'guest-cid"?[=:][0-9]+'; }

test_two_vms_at_once_use_kvm_and_different_vsock_addresses() {
    prepare
    berth create one &
    berth create w
    wait $!
    is 'vm kvm vsock' chosen one
    is 'vm kvm vsock' chosen
    local first second
    first=$(address_of one)
    second=$(address_of w)
    not test "$first" = "$second"
    berth exec one -- sh -c 'echo one >file'
    is one inside 'cat file'
    doctor
    matches '^vm: KVM works' verdict

    # Setting the clock is announced to programs as waking from sleep is.
    berth exec w -d -- sh -c 'while date +%s >next; do mv next clock; sleep 1; done'
    eventually test -e clock
    date -s '+3 days' >/dev/null
    eventually clock_is_right

    # The host's clock gains a tenth on the guest's.
    berth rm one
    busybox adjtimex -q -t 11000
    sleep 15
    busybox adjtimex -q -t 10000
    inside 'touch file; test $(stat -c %.3Y file | tr -d .) -lt $(($(date +%s%3N) + 500))'
}
clock_is_right() { (($(date +%s) - $(cat clock) < 600)); }

test_a_billion_open_files_are_not_passed_on() {
    prepare
    echo 1073741816 >/proc/sys/fs/nr_open
    ulimit -Hn 1073741816
    is 1048576 berth run --backend namespace -- sh -c 'ulimit -n'
}

test_kvm_by_acl_and_no_vsock_gives_virtio_serial() {
    prepare
    chgrp root /dev/kvm
    setfacl -m u:tester:rw /dev/kvm
    chgrp vsock /dev/vhost-vsock
    doctor
    matches '^vm' verdict
    matches '^pass' check kvm
    matches '^warn: cannot open /dev/vhost-vsock.*EACCES.*group vsock.*virtio-serial.*=> sudo usermod -aG vsock tester' check vhost-vsock
    berth create w
    is 'vm kvm virtio-serial' chosen
    is works inside 'echo works'

    # A workspace that was made as a VM stays one.
    berth stop w
    setfacl -b /dev/kvm
    refuses 'cannot start a VM: cannot open /dev/kvm' berth exec w -- true
}

test_without_access_to_kvm_it_falls_back() {
    prepare
    GROUPS_OF_TESTER=(--clear-groups)
    doctor
    matches '^namespace: .*added to but have not logged in again' verdict
    matches '=> log out and in again$' check kvm
    sed -i 's/^kvm:.*/kvm:x:900:/' /etc/group
    doctor
    matches '=> sudo usermod -aG kvm tester' check kvm
    exits 0 berth create w
    says 'using the namespace sandbox.*/dev/kvm'
    is 'namespace null socketpair' chosen
}

test_advice_comes_from_the_failed_check_alone() {
    prepare
    printf '#!/bin/sh\necho --shared-dir\n' >"$CASE/old"
    chmod +x "$CASE/old"
    printf '[tools]\nvirtiofsd = %s\n' "$CASE/old" >>"$SETTINGS"
    doctor
    matches '^namespace: .*older than 1.11' verdict
    is virtiofsd jq -r '.checks[] | select(.remedy != "").id' "$CASE/out"
}

test_a_module_that_is_not_loaded_and_a_policy_against_vsock() {
    prepare
    policy 'allow-vsock = false'
    doctor
    matches '^skip: policy forbids vsock' check vhost-vsock
    berth create w
    is 'vm kvm virtio-serial' chosen
    rm -r /etc/berth
    rmmod vhost_vsock
    exits 0 unshare -m sh -c 'mount -t tmpfs tmpfs /run && mkdir /run/booted-system && ln -s /lab/kernel /run/booted-system/kernel-modules && berth doctor --json'
    matches '^warn: .*vhost_vsock is not loaded.*=> sudo modprobe vhost_vsock' check vhost-vsock
}

test_a_silent_first_guest_falls_back_once_and_a_later_one_is_an_error() {
    prepare
    set_boot_timeout 1ms
    refuses 'from 128M to' berth run --memory 1T -- true
    exits 0 berth run -- true
    says 'using the namespace sandbox.*under KVM.*no answer within'
    exits 0 berth run --timings -- true
    says 'choosing a backend'
    not grep -q QEMU "$CASE/err"
    doctor
    matches '^namespace: a guest failed to start under KVM' verdict
    touch "$BIN/berth-vmm"
    doctor
    matches '^vm' verdict

    set_boot_timeout 5m
    berth run -- true
    set_boot_timeout 1ms
    exits 125 berth run -- touch ran
    says 'no answer within'
    is "" ls
}

has_cgroup() { compgen -G '/sys/fs/cgroup/user/berth-*' >/dev/null; }
has_no_cgroup() { ! has_cgroup; }

test_a_policys_caps_bind_the_fallback() {
    prepare
    policy 'allow-vm = false' 'max-memory = 100M'
    exits 137 berth run -v "$SUPPORT:/support:ro" -- /support/probe fill 200
    is $((100 << 20)) berth run -- sh -c 'df -B1 --output=size /tmp | tail -1 | xargs'
    berth create w
    has_cgroup
    berth rm w
    eventually has_no_cgroup
}

test_a_host_without_apt_boots_its_running_kernel() {
    prepare
    export XDG_CACHE_HOME=$CASE/cache
    mount -t overlay -o lowerdir=/lab/kernel/lib:/usr/lib overlay /usr/lib
    mount --bind /dev/null /usr/bin/apt-get
    trap 'umount -l /usr/lib /usr/bin/apt-get; rm -r /boot' EXIT
    cp -r /lab/kernel/boot /boot
    chmod 600 /boot/vmlinuz-*
    doctor
    matches "^namespace: .*the running kernel's file cannot be read" verdict
    chmod 644 /boot/vmlinuz-*
    doctor
    matches '^warn: .*the first VM makes it from /boot/vmlinuz-' check image
    exits 0 berth run --timings --allow-host example.com -- uname -r
    says 'booting the kernel'
    is "$(uname -r)" cat "$CASE/out"
}

test_serve_as_a_systemd_user_service() {
    prepare
    local manager=/sys/fs/cgroup/user/manager
    export XDG_RUNTIME_DIR=$CASE/run
    install -d -o tester -m 700 "$XDG_RUNTIME_DIR"
    mkdir -p /run/systemd/system "$HOME/.config/systemd/user" $manager
    printf '[defaults]\nbackend = namespace\n' >"$SETTINGS"
    sed "s|^ExecStart=[^ ]*\(.*\)|ExecStart=$BIN/berth\1 --memory 100M|" "$BIN/berth-cowork.service" >"$HOME/.config/systemd/user/berth-cowork.service"
    chown -R tester "$CASE" $manager
    (echo $BASHPID >$manager/cgroup.procs && exec setpriv --reuid tester --regid tester --init-groups /usr/lib/systemd/systemd --user) &
    trap 'as_tester systemctl --user exit; wait; rm -r /run/systemd' EXIT
    eventually as_tester systemctl --user enable --now berth-cowork
    as_tester node "$SUPPORT/cowork-client.js" service
}

test_review_on_btrfs_keeps_files_with_one_inode_number_apart() {
    modprobe -d /lab/kernel -a btrfs loop
    truncate -s 200M "$CASE/disk"
    mkfs.btrfs -q "$CASE/disk"
    mount -o loop "$CASE/disk" "$PROJECT"
    export XDG_STATE_HOME=$PROJECT/state
    btrfs -q subvolume create "$PROJECT"/state
    btrfs -q subvolume create "$PROJECT"/work
    mkdir -p "$PROJECT"/work/{plain,nest/deep}
    btrfs -q subvolume create "$PROJECT"/work/nest/deep/inner
    cd "$PROJECT/work/plain" || exit
    for number in {1..30}; do echo old >"old-$number"; done
    prepare
    trap 'berth rm --force w; umount -l "$PROJECT"' EXIT
    berth create w -v .:review
    is vm field .backend
    is $'30 new\n30 old' berth exec w -- bash -ec 'for n in {1..30}; do exec {held}<old-$n; done
        for n in {1..30}; do echo new >new-$n; done; cat ./* | uniq -c | sed "s/^ *//"'
    refuses 'deep/inner in it is a btrfs subvolume' berth mount w ../nest:review
    berth apply w
    is $'new\nold' cat new-30 old-30
    berth run --backend namespace -v ../nest:review -- test -d deep/inner
}

test_state_on_a_file_system_that_keeps_open_files_as_nfs_does() {
    mkdir "$CASE"/{stored,state}
    prepare
    modprobe -d /lab/kernel fuse
    bindfs -f "$CASE/stored" "$CASE/state" &
    trap 'umount -l "$CASE/state"' EXIT
    eventually mountpoint -q "$CASE/state"
    export XDG_STATE_HOME=$CASE/state
    berth create w --backend namespace
    refuses exists berth create w --backend namespace
    berth rm w
    is "" ls -A "$CASE/stored/berth/workspaces"
}
