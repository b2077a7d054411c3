uses = ['base', 'seccomp']
sources = files(
  'files.c',
  'places.c',
  'scripts.c',
  'sockets.c',
  'tools.c',
  'values.c',
)
