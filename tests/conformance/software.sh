# shellcheck shell=bash disable=SC2016
# The software of /opt, and programs that the sandbox cannot see. Hosts with their own /opt are made up with
# bubblewrap. Which folders count, case by case, is in unit/software.c.

# on_made_up_host FUNCTION OPTIONS...: runs the function where /usr/local/bin is empty, and OPTIONS give /opt.
on_made_up_host() {
    local host=(--proc /proc --dev /dev --bind "${BIN%/*}" "${BIN%/*}" --bind "$XDG_CACHE_HOME" "$XDG_CACHE_HOME") folder
    mkdir -p "$CASE/whole-proc" "$CASE/local-bin"
    for folder in /usr /sys /etc; do host+=(--ro-bind "$folder" "$folder"); done
    for folder in bin sbin lib lib64; do host+=(--symlink "usr/$folder" "/$folder"); done
    # A new /proc can be mounted only while one is there with nothing on top of it.
    host+=(--bind /proc "$CASE/whole-proc" --bind "$CASE/local-bin" /usr/local/bin "${@:2}")
    if [[ ${TEST_BWRAP:-} ]]; then host+=(--bind "${TEST_BWRAP%/*}" "${TEST_BWRAP%/*}"); fi
    # The compiler's own libraries, which berth's programs may have been linked to.
    for folder in $(ldd "$BIN"/berth-{keeper,vmm} | grep -o ' /opt/[^/]*' | sort -u); do
        host+=(--ro-bind "$folder" "${MADE_UP_OPT:-/opt}/${folder##*/}")
    done
    bwrap "${host[@]}" bash "$SUPPORT/case.sh" "${BASH_SOURCE[0]}" "$1"
}
AS_ADMIN=(--unshare-user --uid 0 --gid 0 --cap-add ALL)

# program PATH LINE...: makes a shell script.
program() {
    mkdir -p "${1%/*}"
    printf '%s\n' '#!/bin/sh' "${@:2}" >"$1"
    chmod 755 "$1"
}

test_what_the_admin_installed_is_there_and_the_rest_of_opt_is_not() {
    mkdir -p "$CASE/opt/libraries"
    echo 'int answer(void) { return 42; }' | cc -shared -fPIC -Wl,-soname,libanswer.so.1 -xc - -o "$CASE/opt/libraries/libanswer.so.1"
    echo 'int answer(void); int main(void) { return answer(); }' | cc -xc - -xnone "$CASE/opt/libraries/libanswer.so.1" -o asks
    cp /etc/ld.so.cache "$CASE/ld.so.cache"
    on_made_up_host installed_by_the_admin "${AS_ADMIN[@]}" --bind "$CASE/opt" /opt --bind "$CASE/ld.so.cache" /etc/ld.so.cache
}
installed_by_the_admin() {
    ldconfig -X -C "$CASE/new.cache" /opt/libraries
    cat "$CASE/new.cache" >/etc/ld.so.cache
    program /opt/compiler/bin/compile 'echo compiled'
    program /usr/local/bin/compile 'exec /opt/compiler/bin/compile "$@"'
    program /opt/make-1/bin/hostname 'echo newer 1'
    ln -s make-1 /opt/make
    ln -s /opt/make/bin/hostname /usr/local/bin/hostname
    program /opt/server/bin/serve 'echo served'
    echo secret >/opt/server/.env
    program /opt/extra/bin/hostname 'echo from extra'
    mkdir /opt/extra/source

    berth create w -v . -v /opt/extra/source
    is $'compiled\nnewer 1' inside 'compile; hostname'
    exits 42 berth exec w -- ./asks
    is /opt/compiler inside 'for path in /opt/compiler /opt/server /opt/extra/bin; do test ! -e $path || echo $path; done'
    exits 1 berth exec w -- touch /opt/compiler/bin/planted
    says Read-only

    # Another PATH, whose folder goes beneath a share that is in use.
    berth exec w -d -w /opt/extra/source -- sleep 300
    PATH=/opt/extra/bin:$PATH is 'from extra' inside 'echo kept >/opt/extra/source/file; hostname'
    is kept cat /opt/extra/source/file
    PATH=$PATH:/opt/extra/bin is 'newer 1' berth exec w -- hostname
    refuses 'held by sleep' berth umount w /opt/extra/source
    berth umount --force w /opt/extra/source
    exits 1 berth exec w -- touch /opt/extra/source/late
    says Read-only

    # Upgrades: a link is turned, a folder is replaced, and a folder becomes a link.
    program /opt/make-2/bin/hostname 'echo newer 2'
    ln -sfn make-2 /opt/make
    rm -r /opt/compiler
    program /opt/compiler/bin/compile 'echo compiled again'
    is $'compiled again\nnewer 2' inside 'compile; hostname'
    mv /opt/compiler /opt/compiler-3
    ln -s compiler-3 /opt/compiler
    is $'compiler-3\ncompiled again' inside 'basename $(readlink /opt/compiler); compile'

    # What is hidden in a share does not come in by this way.
    PATH=/opt/server/bin:$PATH is secret berth run -- cat /opt/server/.env
    PATH=/opt/server/bin:$PATH exits 1 berth run -v /opt/server:/app --hide /app/.env -- cat /opt/server/.env
    says 'No such file'
}

test_opt_may_be_a_link() {
    mkdir "$CASE/opt"
    MADE_UP_OPT=/var/opt on_made_up_host opt_is_a_link "${AS_ADMIN[@]}" --bind "$CASE/opt" /var/opt --symlink var/opt /opt
}
opt_is_a_link() {
    program /opt/tool/bin/tool 'echo found'
    program /srv/kit-1/bin/kit 'echo kit'
    mkdir /opt/server /srv/other
    ln -s /srv/kit-1 /opt/kit
    ln -s /opt/tool/bin/tool /usr/local/bin/tool
    PATH=$PATH:/opt/kit/bin is $'found\nkit\nkit\nkit-1' berth run -- sh -ec 'tool; kit; /opt/kit/bin/kit; ls /srv; test ! -e /opt/server'
}

# The host's /usr stands in for a folder that only root could have made.
test_only_roots_folders_count_for_a_user() {
    program "$CASE/opt/mine/bin/hostname" 'echo mine'
    on_made_up_host seen_by_a_user --bind "$CASE/opt" /opt --ro-bind /usr /opt/roots
}
seen_by_a_user() {
    berth create w
    ln -s /opt/roots/bin planted
    PATH=$PWD/planted:$PATH exits 2 berth exec w -- ls /opt/roots
    PATH=/opt/mine/bin:/opt/roots/bin:$PATH exits 0 inside 'command -v hostname; hostname; test ! -e /opt/mine'
    is $'/opt/roots/bin/hostname\nberth' cat "$CASE/out"
    says 'hostname is /opt/roots/bin/hostname in the sandbox, but /opt/mine/bin/hostname for your shell'
}

test_the_hosts_default_tools_are_the_same_inside() {
    local versions='cc --version | head -1; if command -v cmake; then cmake --version; fi'
    exits 0 berth run -- sh -c "$versions"
    is "$(sh -c "$versions")" cat "$CASE/out"
    is "" cat "$CASE/err"
}

test_path_keeps_the_callers_order() {
    program "$PWD/tools/hostname" 'echo of the project'
    berth create w
    PATH=$BIN:/usr/bin:$PWD/tools:/bin is berth berth exec w -- hostname
    PATH=$BIN:$PWD/tools:/usr/bin is 'of the project' berth exec w -- hostname
    PATH=$BIN:tools:/usr/bin is 'of the project' berth exec w -- hostname
}

# The options, or the command, that the last message ended with.
hint() { sed -E 's/.*(, so|that one,) (add|run) //' "$CASE/err"; }

test_a_program_that_cannot_be_seen_is_named_with_an_option_that_works() {
    program "$HOME/.snake env/libexec/snake" 'echo "the shim in $(ls)"'
    program "$HOME/.snake env/shims/hostname" "exec \"$HOME/.snake env/libexec/snake\" \"\$@\""
    touch project-file
    PATH="$HOME/.snake env/shims:$PATH"
    exits 0 berth run -- hostname
    printed '^berth$'
    says "^berth: hostname is /usr/bin/hostname in the sandbox, but $HOME/.snake env/shims/hostname for your shell"
    eval "exits 0 berth run $(hint) -- hostname"
    printed '^the shim in project-file$'
    is "" cat "$CASE/err"

    berth create w
    exits 0 berth exec w -e PATH=/usr/bin -- hostname
    is "" cat "$CASE/err"
    exits 0 inside 'echo hostname; ls'
    is "" cat "$CASE/err"
    exits 0 inside 'cd . && A=1 hostname | cat'
    eval "$(hint)"
    exits 0 inside hostname
    printed '^the shim in project-file$'
    is "" cat "$CASE/err"
}

test_a_missing_command_gets_the_share_that_brings_it() {
    program "$CASE/real/tool" ls
    mkdir "$CASE/my tools"
    ln -s ../real/tool "$CASE/my tools/tool"
    touch project-file
    PATH="$CASE/my tools:$PATH"
    exits 127 berth run -- tool
    is "berth: tool: command not found in the sandbox; the host has it at $CASE/my tools/tool, so add -v . -v '$CASE/my tools':ro -v $CASE/real:ro" cat "$CASE/err"
    eval "is project-file berth run $(hint) -- tool"
}
