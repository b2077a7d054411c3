uses = ['console', 'json']
sources = files(
  'connection.c',
  'disk.c',
  'listener.c',
  'methods.c',
  'mounts.c',
  'process.c',
  'session.c',
  'spawn.c',
)
