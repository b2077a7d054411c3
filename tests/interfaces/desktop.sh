# shellcheck shell=bash
# berth serve, against a client that was written from a description of the app's protocol.

test_a_whole_conversation() { node "$SUPPORT/cowork-client.js" conversation; }
test_each_spawn_has_its_own_domains() { node "$SUPPORT/cowork-client.js" domains; }
test_connections_and_events() { node "$SUPPORT/cowork-client.js" connections; }
test_a_host_without_a_sandbox_is_not_connected() {
    # ./dev coverage has set it already.
    sed -i "/^bwrap/d" "$SETTINGS"
    node "$SUPPORT/cowork-client.js" failure
}
test_a_kill_ends_a_process_whose_keeper_is_silent() { node "$SUPPORT/cowork-client.js" silence; }
test_a_server_without_descriptors_lets_nobody_in_unchecked() { node "$SUPPORT/cowork-client.js" descriptors; }

test_the_helper_goes_with_its_parent() {
    berth-cowork-helper -e 'process.exit(0)'
    XDG_RUNTIME_DIR=$CASE sh -c 'berth-cowork-helper & sleep 1000 & echo $! >sleeper; wait' &
    eventually test -S "$CASE/claude-cowork-vm.sock" -a -s sleeper
    kill -9 $! "$(cat sleeper)"
    within 2 test ! -e "$CASE/claude-cowork-vm.sock"
    echo precious >file
    refuses 'is no socket' berth serve --socket file
    refuses 'XDG_RUNTIME_DIR is not set' berth serve
}
