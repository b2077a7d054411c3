# shellcheck shell=bash
# berth mcp, against the official clients, which `./dev test` installs. What differs between the revisions runs under
# the newest, which is stateless, and under the last one that has a handshake.

# shellcheck source=/dev/null
source "$SUPPORT/images.sh"

scene() { node "$SUPPORT/mcp-client.js" "$@"; }

test_tools() { scene tools stateless; }
test_tools_after_a_handshake() { scene tools handshake; }
test_a_client_asks_its_user() { scene elicitation stateless; }
test_a_client_asks_its_user_after_a_handshake() { scene elicitation handshake; }
test_a_user_approves_from_a_terminal() { scene approve stateless; }
test_a_user_approves_from_a_terminal_after_a_handshake() { scene approve handshake; }
test_an_answer_serves_only_what_was_shown_and_once() { scene binding; }
test_each_revision_is_spoken() { scene revisions; }
test_bad_messages_cost_only_themselves() { scene wire; }

test_an_image_without_bash_runs_sh() {
    make_oci
    berth image import "$CASE/oci" box
    scene shell
}
