# shellcheck shell=bash
# berth mcp, against the official SDK's client, which `./dev test` installs.

test_tools() { node "$SUPPORT/mcp-client.js" tools; }
test_a_client_asks_its_user() { node "$SUPPORT/mcp-client.js" elicitation; }
test_a_user_approves_from_a_terminal() { node "$SUPPORT/mcp-client.js" approve; }
test_bad_messages_cost_only_themselves() { node "$SUPPORT/mcp-client.js" wire; }
