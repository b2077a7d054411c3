uses = ['backend']
sources = files(
  'backend.c',
  'boot.c',
  'capabilities.c',
  'checks.c',
  'devices.c',
  'doorway.c',
  'guest-listener.c',
  'kvm-history.c',
  'machine.c',
  'size.c',
)
