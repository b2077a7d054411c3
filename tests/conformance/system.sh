# shellcheck shell=bash disable=SC2016
# What ordinary tools expect of the system: the user's settings, /etc, and system calls. See also tests/compare.

test_harmless_variables_come_along_and_no_others() {
    export LANG=de_DE.UTF-8 LC_PAPER=C TZ=Asia/Tokyo SHELL=/bin/dash LC_TOKEN=secret GIT_AUTHOR_NAME=Ada GIT_ASKPASS=secret
    berth create w -e LC_PAPER=POSIX
    is 'de_DE.UTF-8 POSIX Asia/Tokyo /bin/dash Ada' inside 'echo $LANG $LC_PAPER $TZ $SHELL $GIT_AUTHOR_NAME'
    exits 1 inside 'env | grep secret'
    is /bin/dash inside 'getent passwd $(id -u) | cut -d: -f7'
    cp /bin/dash "$HOME/shell"
    SHELL=$HOME/shell is none inside 'printenv SHELL || echo none'
}

test_git_settings_come_along_without_credentials() {
    cat >~/.gitconfig <<'END'
[core]
    autocrlf = input
    excludesFile = ~/ignored
    attributesFile = ~/attributes
[filter "upper"]
    clean = rev
[filter "absent"]
    clean = no-such-program
[filter "crypt"]
    clean = openssl enc -k SECRET
[alias]
    st = status
    up = !curl -H SECRET
[http]
    extraHeader = Authorization: SECRET
[url "https://SECRET@example.test/"]
    insteadOf = https://example.test/
[credential]
    helper = !echo password=SECRET
END
    echo '*.swp' >~/ignored
    printf '*.%s filter=%s\n' rev upper absent absent crypt crypt >~/attributes
    git init -q
    echo hidden >.env
    berth create w --unprotect .git --hide .env
    inside 'printf "a\r\n" >text; echo abc >a.rev; touch a.swp; git add . 2>/dev/null; git st >/dev/null'
    is $'a.rev\ntext' git ls-files
    is $'cba\na' git show :a.rev :text
    exits 128 inside 'echo raw >a.absent; git add a.absent'
    exits 128 inside 'echo raw >a.crypt; git add a.crypt'
    says 'may hold a secret'
    exits 1 inside 'cat /etc/git* /etc/berth* | grep SECRET'

    echo SECRET >~/key
    ln -sf key ~/ignored
    berth stop w
    exits 1 inside 'cat /etc/git* /etc/berth* | grep SECRET'
}

test_hints_work_when_pasted() {
    local options
    git init -q
    git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first
    mkdir app
    cd app || return
    exits 128 berth run -- git log
    options=$(sed -n 's/^berth: the repository at .* add //p' "$CASE/err")
    # shellcheck disable=SC2086
    is first berth run $options -- sh -c 'touch made && git log --format=%s'

    mkdir -p ~/conda/{bin,lib} .venv/bin
    printf '#!/bin/sh\necho own\n' >~/conda/bin/python3
    chmod +x ~/conda/bin/python3
    ln -s ~/conda/bin/python3 .venv/bin
    PATH=$PWD/.venv/bin:$PATH
    exits 0 berth run -- python3 -V
    options=$(sed -n 's/^berth: python3 is .* add //p' "$CASE/err")
    # shellcheck disable=SC2086
    is own berth run $options -- python3
}

test_etc_is_the_same_without_a_cache() {
    local list='find /etc ! -name "berth*" | sort | md5sum; cat /etc/hostname /etc/debian_version'
    berth run -- sh -c "$list" >"$CASE/cached"
    if on_vm; then return; fi
    XDG_CACHE_HOME=/proc/none is "$(cat "$CASE/cached")" berth run -- sh -c "$list"
}

test_openat2_works_and_sets_no_setuid_bit() {
    cat >open.py <<'END'
import ctypes, errno, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
def attempt(path, flags, mode, resolve, spare=0):
    result = libc.syscall(437, -100, path, struct.pack("QQQ", flags, mode, resolve), ctypes.c_long(24), ctypes.c_long(spare))
    return "ok" if result >= 0 else errno.errorcode[ctypes.get_errno()]
make, beneath, own_mark = os.O_CREAT | os.O_WRONLY, 8, 0x62727468
print(attempt(b"plain", make, 0o644, beneath), attempt(b"/etc/passwd", 0, 0, beneath), attempt(b"setuid", make, 0o4755, 0),
      attempt(b"setuid", make, 0o4755, 0, own_mark))
END
    is 'ok EXDEV EPERM ENOSYS' berth run -- python3 open.py
    berth create w
    is 'ok EXDEV EPERM ENOSYS' inside 'python3 open.py'
    is 'ok EXDEV EPERM ENOSYS' berth exec w --root --allow-read /usr/share -- python3 open.py
    is $'open.py\nplain' ls
}

test_sudo_runs_the_command_under_root() {
    berth create w --root
    is $'0\na b\nc' inside 'sudo -v && sudo -n -u root id -u && sudo -E A="a b" printenv A && echo "echo c" | sudo -i'
    exits 3 inside 'sudo -- sh -c "exit 3"'
    exits 1 berth run -- sh -c 'command -v sudo | grep berth'
}

test_a_run_can_have_a_name() {
    berth run --rm -i --name job -- sh -c 'touch started; until test -e stop; do sleep 0.05; done' &
    eventually test -e started
    is job berth ls -q
    refuses "there is a workspace 'job' already" berth run --name job -- true
    berth exec job -- touch stop
    wait $!
    is '' berth ls -q
}
