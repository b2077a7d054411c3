# shellcheck shell=bash disable=SC2016
# The file tools.

test_read_write_and_edit() {
    seq 10 >numbers
    printf 'a\0b\377' >binary
    printf '\357\273\277one\r\ntwo\r\none\377' >windows
    cp windows "$CASE/windows"
    berth create w
    berth fs read w binary | cmp - binary
    exits 0 berth fs read w numbers --offset 3 --limit 2
    is $'3\n4' cat "$CASE/out"
    says 'cut after 2 lines'
    exits 0 berth fs read w "$PWD/numbers" --offset 9 --limit 2
    is $'9\n10' cat "$CASE/out" "$CASE/err"
    is "" berth fs read w numbers --offset 11

    head -c 3000000 /dev/urandom >"$CASE/large"
    (umask 027 && berth fs write w 'new/deep/a b' <"$CASE/large")
    cmp "$CASE/large" 'new/deep/a b'
    is 640 stat -c %a 'new/deep/a b'
    chmod 751 numbers
    ln -s numbers link
    exec 8<numbers
    echo replaced | berth fs write w link
    is 'replaced 751 numbers' echo "$(cat numbers)" "$(stat -c %a numbers)" "$(readlink link)"
    is 10 wc -l <&8
    ln numbers twin
    berth fs write w twin </dev/null
    is "" cat numbers

    refuses '^berth: ambiguous: windows has 2 matches' berth fs edit w windows --old one --new 1
    refuses '^berth: no-match: windows has 0 matches' berth fs edit w windows --old three --new 3
    cmp windows "$CASE/windows"
    is 'replaced 1 match' berth fs edit w windows --old $'one\ntwo' --new $'one\n2\n-2'
    is 'replaced 2 matches' berth fs edit w windows --old one --new '' --all
    printf '\357\273\277\r\n2\r\n-2\r\n\377' | cmp - windows
    echo aaa >overlap
    refuses 'ambiguous' berth fs edit w overlap --old aa --new b
    refuses 'invalid: the old text is empty' berth fs edit w overlap --old '' --new b
    refuses 'invalid: edit needs --old and --new' berth fs edit w overlap --old a
    is ./overlap find . -name '.berth*' -o -name overlap
}

test_they_have_a_commands_rights_and_stable_errors() {
    mkdir .git kept "$CASE/outside"
    echo marker | tee secret locked kept/file "$CASE/single" >"$CASE/outside/file"
    ln -s "$CASE/outside/file" escape
    chmod 444 locked
    berth create w -v . -v kept:/kept:nodelete -v "$CASE/single:/single" --hide secret
    inside 'mkfifo /tmp/pipe'
    refuses '^berth: not-found: ' berth fs read w escape
    refuses '^berth: not-found: ' berth fs read w "$CASE/outside/file"
    is '' berth fs read w secret
    refuses '^berth: not-a-file: .*a folder' berth fs read w kept
    refuses '^berth: not-a-file: ' berth fs read w /tmp/pipe
    refuses '^berth: not-a-file: ' berth fs write w /tmp/pipe
    refuses '^berth: not-a-file: ' berth fs read w /dev/zero
    refuses '^berth: read-only: ' berth fs write w .git/config
    refuses '^berth: read-only: ' berth fs write w /usr/file
    refuses '^berth: denied: ' berth fs write w locked
    truncate -s 300M huge
    refuses '^berth: too-large: .*256 MiB' berth fs edit w huge --old a --new b
    is locked:1:marker berth fs grep w marker --include secret --include escape --include locked
    echo changed | tee >(berth fs write w /kept/file) | berth fs write w /single
    eventually grep -q changed kept/file
    is $'changed\nmarker\nmarker' cat "$CASE/single" locked "$CASE/outside/file"
    is file ls -A kept
    # One filter more than a command has, which is the one against sockets.
    is $(($(inside 'sed -n "s/^Seccomp_filters:.//p" /proc/self/status') + 1)) \
        sed -n 's/^Seccomp_filters:.//p' <(berth fs read w /proc/self/status)
}

test_a_write_that_is_interrupted_changes_nothing() {
    echo whole >file
    mkfifo "$CASE/input"
    berth create w
    for signal in KILL TERM; do
        berth fs write w file <"$CASE/input" &
        exec 8>"$CASE/input"
        echo half >&8
        eventually inside 'pgrep berth-fs'
        kill -$signal $!
        exec 8>&-
        eventually inside 'pgrep berth-fs; test $? = 1'
    done
    refuses 'cannot pass on the input' berth fs write w file <.
    is 'file whole' echo "$(ls -A)" "$(cat file)"
}

test_glob_and_grep() {
    git init -q .
    mkdir -p src/deep ignored .hidden
    echo ignored/ >.gitignore
    echo 'int needle;' | tee src/a.c src/deep/b.c 'src/with space.h' ignored/c.c .hidden/d.c >.git/e.c
    printf 'first\r\nNeedle\r\n--flag\r\n' >windows.txt
    seq 20000 >numbers
    berth create w
    is $'.hidden/d.c\nsrc/a.c\nsrc/deep/b.c' berth fs glob w '*.c'
    is src/a.c berth fs glob w './src/*.c'
    is src/a.c berth fs glob w "$PWD/src/*.c"
    is "$PWD/src/deep/b.c" berth fs glob w 'deep/**' "$PWD/src"
    is "" berth fs glob w '*.rs'
    is $'src/a.c:1:int needle;\nsrc/deep/b.c:1:int needle;\nsrc/with space.h:1:int needle;' sort <(berth fs grep w 'n[e]+dle' src)
    is $'windows.txt:2:Needle\r' berth fs grep w -i 'needle$'
    is $'windows.txt:3:--flag\r' berth fs grep w -- --flag windows.txt
    is 'src/with space.h:1:int needle;' berth fs grep w needle --include '*.h'
    exits 0 berth fs grep w '^[0-9]'
    is 10000 wc -l <"$CASE/out"
    says 'cut after 10000 lines'
    exits 0 berth fs glob w '*.c' --limit 1
    is .hidden/d.c cat "$CASE/out"
    says 'cut after 1 lines'
    refuses '^berth: invalid: .*unclosed group' berth fs grep w '('
    refuses '^berth: not-found: absent' berth fs grep w a absent
}
