uses = ['console', 'json']
sources = files(
  'approval.c',
  'catalogue.c',
  'server.c',
  'tools.c',
)
