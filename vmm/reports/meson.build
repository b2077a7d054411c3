uses = ['cli', 'mcp', 'desktop']
sources = files(
  'reports.c',
  'servers.c',
)
