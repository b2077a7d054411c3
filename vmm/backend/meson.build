uses = ['gate', 'view']
sources = files(
  'bwrap-args.c',
  'output.c',
)
