uses = ['cli', 'mcp', 'desktop']
sources = files(
  'actions.c',
  'reports.c',
  'servers.c',
)
