uses = ['images']
sources = files(
  'cgroup.c',
  'checks.c',
  'devices.c',
  'gate.c',
  'host.c',
  'memory.c',
  'spares.c',
)
