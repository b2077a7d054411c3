# shellcheck shell=bash disable=SC2016
# The doctor, the gate and the policy, on hosts that are made up with bubblewrap.
# What needs a real /dev/kvm is in lab/devices.sh.

# Starts a made-up host that has no devices, no policy and none of a container's marks.
new_host() {
    rm -rf "${CASE:?}/etc" "$SETTINGS"
    mkdir -p "$CASE/etc/berth" "$CASE/whole-proc"
    cp -L /etc/{passwd,group,os-release,ld.so.cache} "$CASE/etc"
    HOST=(--proc /proc --dev /dev --bind "$CASE/etc" /etc --bind "${BIN%/*}" "${BIN%/*}")
    local folder
    for folder in /usr /sys "$XDG_CACHE_HOME"; do HOST+=(--ro-bind-try "$folder" "$folder"); done
    for folder in bin sbin lib lib64; do HOST+=(--symlink "usr/$folder" "/$folder"); done
    # A new /proc can be mounted only while one is there with nothing on top of it.
    WHOLE_PROC=(--bind /proc "$CASE/whole-proc")
}
fake() {
    local file
    file=$(mktemp -p "$CASE")
    echo "$2" >"$file"
    HOST+=(--ro-bind "$file" "$1")
}
fake_cpu() { fake /proc/cpuinfo $'processor\t: 0\nflags\t\t: fpu '"$1"; }
there() { bwrap "${HOST[@]}" "${WHOLE_PROC[@]}" "$@"; }
policy() { printf '[policy]\n%s\n' "$@" >"$CASE/etc/berth/policy.conf"; }
doctor() { exits "${1:-0}" there berth doctor --json; }
hide_virtiofsd() {
    local place
    for place in /usr/libexec/virtiofsd /usr/lib/qemu/virtiofsd; do
        if [[ -f $place && ! -L $place ]]; then fake $place ''; fi
    done
}

test_the_report_has_its_shape_and_changes_nothing() {
    rm -r "$HOME/.config"
    export XDG_CACHE_HOME=$CASE/cache
    exits 0 berth doctor --json
    is 'policy cpu-virtualization kvm vhost-vsock qemu libvirt virtiofsd image user-namespaces bubblewrap seccomp cgroups boot' \
        jq -r '.checks | map(.id) | join(" ")' "$CASE/out"
    is true jq '.checks | all((.status | test("^(pass|warn|fail|skip)$")) and .detail != "" and .remedy != null)' "$CASE/out"
    is "" find "$HOME" "$PROJECT" -mindepth 1
    not test -e "$XDG_CACHE_HOME"
    exits 0 script -qec 'berth doctor' /dev/null
    printed $'\033\\[32mpass'
    tail -2 "$CASE/out" | grep -q '^backend: '
    NO_COLOR=1 exits 0 script -qec 'berth doctor' /dev/null
    not grep -q $'\033' "$CASE/out"
}

test_firmware_nesting_and_policy_are_different_reasons() {
    new_host
    fake_cpu sse2
    doctor
    matches '^namespace: virtualization is off in the firmware' verdict
    matches '=> $' check kvm
    fake_cpu hypervisor
    doctor
    matches 'without nested virtualization' verdict
    policy 'allow-vm = false'
    doctor
    matches '^namespace: policy forbids VMs \(allow-vm in /etc/berth/policy.conf\)' verdict
    matches '^fail' check cpu-virtualization
    refuses 'policy forbids VMs' there berth run --backend vm --accel tcg -- true
}

test_the_fallback_is_announced_once() {
    new_host
    exits 0 there berth run -- true
    says '^berth: using the namespace sandbox, not a VM: '
    same 1 "$(wc -l <"$CASE/err")"
    exits 0 there berth run -- true
    is "" cat "$CASE/err"
    refuses '^berth: cannot start a VM' there berth run --backend vm -- touch ran
    is "" ls
}

test_virtiofsd_is_found_in_every_place_and_as_either_kind() {
    new_host
    hide_virtiofsd
    doctor
    matches '^fail: .*looked in /usr/libexec/virtiofsd, /usr/lib/virtiofsd, .*/usr/lib/qemu/virtiofsd, .* and PATH => sudo' check virtiofsd
    refuses 'virtiofsd is not installed.*remedy: sudo' there berth run --backend vm --accel tcg -- true
    printf '#!/bin/sh\necho --shared-dir --allow-mmap\n' >"$CASE/rust"
    printf '#!/bin/sh\necho -o source=PATH\n' >"$CASE/c"
    printf '#!/bin/sh\necho --shared-dir\n' >"$CASE/old"
    chmod +x "$CASE"/{rust,c,old}
    local hidden=("${HOST[@]}") place
    for place in /usr/libexec/virtiofsd /usr/libexec/virtiofsd/virtiofsd /usr/local/bin/virtiofsd; do
        HOST=("${hidden[@]}" --tmpfs /usr/libexec --tmpfs /usr/local --ro-bind "$CASE/rust" "$place")
        doctor
        matches "^pass: $place.*the Rust implementation" check virtiofsd
    done
    HOST=("${hidden[@]}" --ro-bind "$CASE/c" /opt/virtiofsd --setenv PATH "$PATH:/opt")
    doctor
    matches '^pass: /opt/virtiofsd.*the C implementation' check virtiofsd
    HOST+=(--ro-bind "$CASE/old" /opt/virtiofsd)
    doctor
    matches '^warn: .*older than 1.11.*only --backend vm' check virtiofsd
}

test_only_a_qemu_that_lists_its_machines_can_lack_microvm() {
    local entry
    printf '[tools]\nqemu = %s\n' "$CASE/qemu" >>"$SETTINGS"
    for entry in 'microvm|^pass' 'pc|^fail: .*has no microvm machine' '|^warn: .*did not list its machines'; do
        printf '#!/bin/sh\necho %s\n' "${entry%|*}" | install /dev/stdin "$CASE/qemu"
        exits 0 berth doctor --json
        matches "${entry#*|}" check qemu
    done
}

test_fedora_with_an_apt_get() {
    new_host
    HOST+=(--setenv XDG_CACHE_HOME "$CASE/cache")
    doctor
    matches 'downloads a kernel package' check image
    echo ID=fedora >"$CASE/etc/os-release"
    doctor
    matches 'makes it from|no Debian or Ubuntu' check image

    mkdir -p "$CASE/etc/pki/ca-trust/extracted/pem"
    echo authorities >"$CASE/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    is authorities there --chdir "$PROJECT" berth run --backend namespace -- cat /etc/ssl/host-bundle.pem
}

test_remedies_suit_the_distribution() {
    new_host
    fake /usr/bin/bwrap ''
    local entry
    for entry in 'ID=ubuntu\nID_LIKE=debian|sudo apt-get install bubblewrap' 'ID=fedora|sudo dnf install bubblewrap' 'ID=arch|sudo pacman -S bubblewrap' \
        'ID="opensuse-leap"|sudo zypper install bubblewrap' 'ID=nixos|pkgs.bubblewrap'; do
        printf '%b\n' "${entry%|*}" >"$CASE/etc/os-release"
        doctor 1
        matches "^none: bwrap is not installed.*${entry#*|}" verdict
    done
    refuses 'bwrap is not installed' there berth run -- touch ran
}

test_a_tool_on_path_never_replaces_the_systems() {
    printf '#!/bin/sh\n: >"%s/ran"\n' "$CASE" >bwrap
    chmod +x bwrap
    PATH=$PWD:$PATH berth run -- true
    not test -e "$CASE/ran"
    # It does run where the settings name it.
    printf '[tools]\nbwrap = %s\n' "$PWD/bwrap" >"$SETTINGS"
    exits 125 berth run -- true
    test -e "$CASE/ran"
}

test_platforms_are_recognised() {
    new_host
    fake_cpu 'vmx hypervisor'
    fake /dev/.cros_milestone 120
    HOST+=(--tmpfs /sys)
    doctor
    matches ChromeOS jq .host "$CASE/out"
    matches '^warn: .*not built with vhost_vsock.*=> $' check vhost-vsock
    new_host
    fake_cpu hypervisor
    fake /proc/sys/kernel/osrelease 6.6.1-microsoft-standard-WSL2
    doctor
    matches WSL2 jq .host "$CASE/out"
    matches 'nestedVirtualization=true' check cpu-virtualization
    fake_cpu svm
    fake /.dockerenv ''
    doctor
    matches container jq .host "$CASE/out"
    matches '=> start the container with --device /dev/kvm$' check kvm
}

test_a_masked_proc_fails_the_real_arguments() {
    new_host
    fake /.dockerenv ''
    fake /proc/uptime ''
    WHOLE_PROC=()
    there bwrap --dev-bind / / true
    doctor 1
    matches '^none: user namespaces do not work.*masks /proc.*systempaths=unconfined' verdict
    refuses 'masks /proc' there berth run -- touch ran
    is "" ls
}

test_apparmor_is_named_with_the_profile_to_install() {
    new_host
    mkdir "$CASE/kernel"
    cp -r /proc/sys/kernel/{overflowuid,overflowgid,osrelease} "$CASE/kernel"
    echo 1 >"$CASE/kernel/apparmor_restrict_unprivileged_userns"
    HOST+=(--ro-bind "$CASE/kernel" /proc/sys/kernel)
    local complaint
    for complaint in 'loopback: Failed RTM_NEWADDR: Operation not permitted' 'setting up uid map: Permission denied'; do
        printf '#!/bin/sh\necho "bwrap: %s" >&2\nexit 1\n' "$complaint" >"$CASE/bwrap"
        chmod +x "$CASE/bwrap"
        printf '[tools]\nbwrap = %s\n' "$CASE/bwrap" >"$SETTINGS"
        doctor 1
        matches "^fail: .*AppArmor.*$complaint.*=> sudo install .*$BIN/berth.apparmor.*apparmor_parser" check user-namespaces
        refuses 'AppArmor.*berth.apparmor' there berth run -- touch ran
    done
    is "" ls
}

test_without_user_namespaces_nothing_runs() {
    new_host
    HOST+=(--unshare-user --disable-userns)
    doctor 1
    matches '^none: user namespaces do not work' verdict
    refuses 'user namespaces do not work.*remedy' there berth run -- touch ran
    is "" ls
}

test_a_host_whose_tools_are_in_the_nix_store() {
    new_host
    echo ID=nixos >"$CASE/etc/os-release"
    local store=/nix/store/hash-tools libraries=/usr/lib/x86_64-linux-gnu
    HOST=(--proc /proc --dev /dev --bind "$CASE/etc" /etc --bind "${BIN%/*}" "${BIN%/*}" --ro-bind /usr "$store" --setenv PATH "/run/current-system/sw/bin:$BIN"
        --symlink "$store" /run/current-system/sw --symlink "$store/bin/dash" /bin/sh --symlink "$store/bin/env" /usr/bin/env
        --symlink "$store/${libraries#/usr/}/ld-linux-x86-64.so.2" /lib64/ld-linux-x86-64.so.2 --symlink "$store/lib" /lib --symlink "$store/lib" /usr/lib
        --dev-bind /dev/null /dev/vhost-vsock)
    fake_cpu vmx
    doctor
    matches '^namespace: cannot open /dev/kvm' verdict
    matches '^pass' check vhost-vsock
    is "$store/bin/ls" there berth run -- /bin/sh -c 'ls / >/dev/null && command -v ls'
}

test_policy_refusals_name_file_and_key() {
    new_host
    policy 'allow-namespace = no'
    doctor 1
    refuses 'no VM \(.*\), and policy forbids the namespace sandbox \(allow-namespace in /etc/berth/policy.conf\)' there berth run -- true
    refuses 'allow-namespace' there berth run --backend namespace -- true
    policy 'allow-emulation = false'
    refuses 'allow-emulation in' there berth run --backend vm --accel tcg -- true
    policy 'max-memory = 1GiB' 'max-cpus = 1'
    refuses 'more than 1G of memory \(max-memory in' there berth run --backend vm --accel tcg --memory 2g -- true
    refuses 'max-cpus in' there berth run --backend vm --accel tcg --cpus 2 -- true
    HOST+=(--tmpfs /sys)
    refuses 'a namespace sandbox without limits.*max-memory in' there berth run -- true
    mkdir -p keys/inner allowed
    ln -s keys link
    policy "forbidden-folders = /srv; $PWD/keys"
    for share in . link keys/inner; do refuses 'forbidden-folders in' there berth run --backend namespace -v $share -- true; done
    there berth create w --backend namespace -v allowed
    refuses 'forbidden-folders in' berth mount w keys
    refuses 'forbidden-folders in' berth exec w --allow-read keys -- true
    policy 'allow-unsandboxed = false'
    refuses 'outside the sandbox \(allow-unsandboxed in' berth exec w --escalate --ask why -- true
}

test_a_policy_that_cannot_be_read_refuses() {
    new_host
    policy 'alow-vm = false'
    refuses 'policy.conf: \[policy\] alow-vm: unknown key' there berth run -- touch ran
    doctor 1
    matches '^fail: .*alow-vm' check policy
    matches '^pass' check bubblewrap
    policy 'forbidden-folders = /srv  # payroll'
    refuses 'line 2 of /etc/berth/policy.conf: .*comment after its value' there berth run -- touch ran
    policy $'forbidden-folders = /srv\u00a0'
    refuses 'line 2 of /etc/berth/policy.conf: .*no-break space' there berth run -- touch ran
    policy 'allow-vm = false'
    chmod 0 "$CASE/etc/berth/policy.conf"
    refuses 'policy.conf: Permission denied' there berth run -- touch ran
    is "" ls
}

test_doctor_boots_each_usable_backend() {
    new_host
    exits 0 there env TMPDIR="$CASE" berth doctor --boot
    printed '^pass +boot +namespace, .*running a command [0-9.]+ ms'
}
