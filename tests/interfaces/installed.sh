# shellcheck shell=bash disable=SC2016,SC2164,SC2317
# An installed berth: the library, its examples, completions and manual pages. with-installed puts it in place.

PREFIX=$(dirname "$(dirname "$(find "$SUPPORT/extra" -path '*/bin/berth')")")
LIBRARIES=$(dirname "$(find "$PREFIX" -name libberth.so)")
EXAMPLES=$PREFIX/share/doc/berth/examples
export PATH=$PREFIX/bin:/usr/bin LD_LIBRARY_PATH=$LIBRARIES GI_TYPELIB_PATH=$LIBRARIES/girepository-1.0

# compile COMPILER ARGUMENTS...: against the installed library.
compile() {
    local flags
    sed "s|^prefix=.*|prefix=$PREFIX|" "$LIBRARIES/pkgconfig/berth.pc" >"$CASE/berth.pc"
    flags=$(PKG_CONFIG_PATH=$CASE pkg-config --cflags --libs berth)
    # shellcheck disable=SC2086
    "$@" -Wall -Werror $flags
}

test_the_headers_are_c11_and_cxx() {
    local header
    for header in berth-types.h berth.h; do
        printf '#include <%s>\nint main(void) { return !berth_error_quark(); }\n' "$header" >main.c
        compile cc -std=c11 -pedantic-errors main.c -o from-c
        compile c++ -std=c++11 -pedantic-errors -x c++ main.c -o from-cxx
        ./from-c
        ./from-cxx
    done
}

test_the_c_example() {
    compile cc "$EXAMPLES/run.c" -o run
    exits 3 ./run sh -c 'hostname; ls; touch x; exit 3'
    is $'berth\nrun' cat "$CASE/out"
    is run ls
    exits 0 nm -D --defined-only "$LIBRARIES/libberth.so"
    printed ' berth_workspace_run_async$'
    not grep -v ' berth_' "$CASE/out"
    (($(wc -l <"$EXAMPLES/run.c") < 40))
}

check_script() {
    exits 3 "$@" sh -c 'hostname; exit 3'
    is berth cat "$CASE/out"
    exits 1 "$@" nonesuch
    says 'command not found'
    is_empty() { [[ $(berth ls --json) == '[]' ]]; }
    eventually is_empty
    (($(wc -l <"${*: -1}") < 40))
}
test_the_python_example() { check_script python3 "$EXAMPLES/run.py"; }
test_the_javascript_example() { check_script gjs -m "$EXAMPLES/run.js"; }

test_calls_signals_and_streams() { python3 "$SUPPORT/library.py"; }

test_completions_and_manual_pages() {
    berth create apple
    complete_in_bash() {
        bash -c 'source "$1"; shift; COMP_WORDS=(berth "$@") COMP_CWORD=$#; _berth berth; echo "${COMPREPLY[@]}"' \
            bash "$PREFIX/share/bash-completion/completions/berth" "$@"
    }
    is apple complete_in_bash exec ''
    is apple complete_in_bash fs read --limit 3 a
    is 'glob grep' complete_in_bash fs g
    is 'vm' complete_in_bash run --backend v
    is '--protect --profile --preset' complete_in_bash run --pr
    is --timeout complete_in_bash exec apple --tim
    is "" complete_in_bash exec apple -- --tim
    is apple fish -c "source $PREFIX/share/fish/vendor_completions.d/berth.fish; complete -C 'berth stop a'"
    is apple zsh -fc "compadd() { print \${(P)2} }; words=(berth stop a) CURRENT=3; f() { source $PREFIX/share/zsh/site-functions/_berth }; f"
    exits 0 groff -man -ww -z "$PREFIX"/share/man/man*/*
    is "" cat "$CASE/err"
    grep -q 'allow\\-escalation' "$PREFIX/share/man/man1/berth.1"
}
