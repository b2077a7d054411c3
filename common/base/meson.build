uses = []
sources = files(
  'base.c',
  'escape.c',
  'mounts.c',
  'pump.c',
  'tunnel.c',
  'watch.c',
)
