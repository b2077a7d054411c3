# shellcheck shell=bash disable=SC2016
# Commands on a real terminal, which tmux provides.

tm() { tmux -S "$CASE/tmux" "$@"; }
open_terminal() {
    # dash has no line editor, which would put the terminal's modes right by itself.
    tm -f /dev/null new-session -d -x 100 -y 30 env PS1='host> ' dash
    trap 'tm kill-server; clean_up' EXIT
    expect '^host>'
}
on_screen() { tm capture-pane -p >"$CASE/screen" && grep -qE -- "$1" "$CASE/screen"; }
expect() { (eventually on_screen "$1") || fail "$(cat "$CASE/screen")"; }
enter() { tm send-keys -l -- "$1" && tm send-keys Enter; }
running_inside() { berth exec w -- pgrep -x "$1" >/dev/null; }
has_ended() { berth exec w -- sh -c 'pgrep -x "$0" >/dev/null; test $? = 1' "$1"; }

test_a_shell_with_resizing_job_control_and_interrupts() {
    berth create w
    open_terminal
    enter 'berth shell w; echo "left with $?"'
    expect '@berth:.*\$'
    enter 'tty; stty size'
    expect '^/dev/pts/0'
    expect '^30 100'
    tm resize-window -x 90 -y 25
    enter 'until test "$(stty size)" = "25 90"; do sleep 0.1; done; echo re""sized'
    expect '^resized'
    enter 'sleep 1000'
    eventually running_inside sleep
    tm send-keys C-z
    expect 'Stopped +sleep'
    enter 'fg'
    eventually inside 'ps -o stat= -C sleep | grep -q S+'
    tm send-keys C-c
    eventually has_ended sleep
    enter 'echo "ended with $?"'
    expect '^ended with 130'
    enter 'exit 5'
    expect '^left with 5'
}

test_vim_less_and_python() {
    seq 200 >numbers
    berth create w
    open_terminal
    enter 'berth exec w -- vim note; berth exec w -- less numbers; echo "less gave $?"; berth exec w -- python3 -q; echo "python gave $?"'
    expect '^"note"'
    tm send-keys i 'typed in vim' Escape :wq Enter
    expect '^29$'
    is 'typed in vim' cat note
    tm send-keys G
    expect '^200$'
    tm send-keys q
    expect 'less gave 0'
    expect '^>>>'
    enter '6 * 7'
    expect '^42$'
    tm send-keys C-d
    expect 'python gave 0'
}

modes() { stty -g -F "$(tm display-message -p '#{pane_tty}')"; }
has_modes() { [[ $(modes) == "$1" ]]; }

test_the_terminal_is_restored_on_every_exit() {
    berth create w
    open_terminal
    local before ending client
    before=$(modes)
    for ending in TERM KILL keeper; do
        enter "berth exec w -- sh -c 'echo $ending; exec sleep 1000'"
        expect "^$ending"
        matches '[-]icanon' stty -a -F "$(tm display-message -p '#{pane_tty}')"
        not has_modes "$before"
        client=$(pgrep -P "$(tm display-message -p '#{pane_pid}')")
        if [[ $ending == keeper ]]; then kill -KILL "$(field .pid)"; else kill "-$ending" "$client"; fi
        (eventually has_modes "$before") || fail "after $ending: $(modes)"
        eventually all_dead "$client"
    done
}

test_a_terminal_can_be_forced_or_forbidden() {
    berth create w
    is $'typed\r\nread typed\r' berth exec w -t -- sh -c 'test -t 0 -a -t 1 -a -t 2 && sed "s/^/read /"' <<<typed
    open_terminal
    enter 'berth exec w -T -- sh -c "test -t 0 -o -t 1 || echo pi""pes; exec sleep 1000"'
    expect '^pipes'
    eventually running_inside sleep
    tm send-keys C-z
    eventually inside 'ps -o stat= -C sleep | grep -q T'
    enter 'fg'
    eventually inside 'ps -o stat= -C sleep | grep -q S'
    tm send-keys C-c
    eventually has_ended sleep
    enter 'echo "gave $?"'
    expect '^gave 130'
}

test_ctrl_z_returns_to_the_callers_shell() {
    tm -f /dev/null new-session -d -x 100 -y 30 env PS1='host> ' bash --norc
    trap 'tm kill-server; clean_up' EXIT
    enter 'berth run -it -- sh -c "echo re\"\"ady; read line; echo got \$line; exit 4"'
    expect '^ready'
    tm send-keys C-z
    expect 'Stopped +berth run'
    enter 'bg; echo on the ""host'
    expect '^on the host'
    enter 'fg; echo "left with $?"'
    expect '^berth run'
    enter 'typed'
    expect '^got typed'
    expect '^left with 4'
}

test_rm_asks_before_it_deletes_a_home() {
    berth create w
    berth create empty
    inside 'echo notes >~/file'
    open_terminal
    enter 'berth rm w empty; echo "first $?"'
    expect "HOME of workspace 'w' holds files"
    enter n
    expect '^first 125'
    is w berth ls -q
    enter 'berth rm w; echo "second $?"'
    enter y
    expect 'second 0'
    is '' berth ls -q
}
