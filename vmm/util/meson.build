uses = ['base', 'seccomp']
sources = files(
  'files.c',
  'places.c',
  'sockets.c',
  'tools.c',
  'values.c',
)
