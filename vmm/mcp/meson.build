uses = ['console', 'json']
sources = files(
  'approval.c',
  'calls.c',
  'catalogue.c',
  'elicitation.c',
  'jsonrpc.c',
  'plan.c',
  'protocol.c',
  'result.c',
  'revision.c',
  'server.c',
  'tool-call.c',
  'workspace.c',
)
