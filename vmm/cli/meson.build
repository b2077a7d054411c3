uses = ['console']
sources = files(
  'arguments.c',
  'attach.c',
  'complete.c',
  'fs.c',
  'help.c',
  'main.c',
  'remove.c',
  'subcommands.c',
  'terminal.c',
)
