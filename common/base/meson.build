uses = []
sources = files(
  'base.c',
  'escape.c',
  'listener.c',
  'mounts.c',
  'pump.c',
  'socket-end.c',
  'tcp.c',
  'tunnel.c',
  'watch.c',
)
