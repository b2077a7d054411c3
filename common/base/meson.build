uses = []
sources = files(
  'base.c',
  'escape.c',
  'listener.c',
  'mounts.c',
  'pump.c',
  'tunnel.c',
  'watch.c',
)
