uses = ['gate', 'view']
sources = files(
  'backend.c',
  'bwrap-args.c',
  'output.c',
)
