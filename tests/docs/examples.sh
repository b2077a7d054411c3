# shellcheck shell=bash
# Runs the examples of the manual, taken from the pages themselves.
#
# In a block that is marked "console", a line that starts with "$ " is a command, and the lines below it are all that it
# prints. All commands of a page run in one shell. In the output, /home/you is the home folder, and "..." matches any
# text within a line. A command that shows no output must also succeed.

# The tutorial's port. Another takes its place, because both backends may be tested at once.
SHOWN_PORT=8123

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

as_pattern() { sed -e 's/[][\\.*^$+?(){}|]/\\&/g' -e 's/\\\.\\\.\\\./[[:print:]]*/g' <<<"$1"; }

set_status() { return "$1"; }

# run_example COMMAND OUTPUT. STATUS carries the last command's status, for an example that prints $?.
run_example() {
    local printed pattern
    { set_status "$STATUS"; eval "$1"; } >"$CASE/example" 2>&1 && STATUS=0 || STATUS=$?
    printed=$(<"$CASE/example")
    printed=${printed//"$HOME"//home/you}
    pattern=$(as_pattern "$2")
    [[ $printed =~ ^$pattern$ ]] || fail "\$ $1"$'\nshould print:\n'"$2"$'\nbut printed:\n'"$printed"
    [[ $2 || $STATUS == 0 ]] || fail "status $STATUS from: $1"
}

run_page() {
    local text line lines commands=() outputs=() i
    text=$(awk '/^```/ { inside = $0 == "```console"; next } inside' "$SUPPORT/extra/$1")
    [[ $text == '$ '* ]] || fail "$1 has no example"
    mapfile -t lines <<<"${text//$SHOWN_PORT/$(free_port)}"
    for line in "${lines[@]}"; do
        if [[ $line == '$ '* ]]; then
            commands+=("${line#\$ }")
            outputs+=("")
        else
            outputs[-1]+=$line$'\n'
        fi
    done
    STATUS=0
    cd "$HOME" || fail "there is no home folder"
    for i in "${!commands[@]}"; do
        run_example "${commands[i]}" "${outputs[i]%$'\n'}"
    done
}

# The pages other than the tutorial assume these files.
run_reference_page() {
    mkdir -p ~/app/src ~/data ~/.ssh
    printf '#include <stdio.h>\n\nint main(void)\n{\n    puts("Helo, world");\n}\n' >~/app/src/main.c
    printf 'check:\n\ttrue\n' >~/app/Makefile
    echo TOKEN=1234 >~/app/.env
    printf 'a,b\n1,2\n' >~/data/input.csv
    echo 'not a real key' >~/.ssh/id_ed25519
    git config --global user.name 'Ada Lovelace'
    git config --global user.email ada@example.org
    git init -q ~/app
    run_page "$1"
}

test_tutorial() { run_page tutorial.md; }
test_readme() { run_reference_page README.md; }
test_commands() { run_reference_page commands.md; }
test_folders() { run_reference_page folders.md; }
test_workspaces() { run_reference_page workspaces.md; }
test_network() { run_reference_page network.md; }
test_file_tools() { run_reference_page file-tools.md; }
test_permissions() { run_reference_page permissions.md; }
test_images() { run_reference_page images.md; }
test_review() { run_reference_page review.md; }
test_held() { run_reference_page held.md; }
