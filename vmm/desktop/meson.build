uses = ['console', 'json']
sources = files(
  'connection.c',
  'disk.c',
  'methods.c',
  'mount.c',
  'params.c',
  'peer.c',
  'process.c',
  'read-file.c',
  'server.c',
  'session-mounts.c',
  'session.c',
  'socket-file.c',
  'spawn.c',
  'vm.c',
)
