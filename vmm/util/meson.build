uses = ['base', 'seccomp']
sources = files(
  'content.c',
  'files.c',
  'places.c',
  'scripts.c',
  'sockets.c',
  'stamp.c',
  'tools.c',
  'values.c',
)
