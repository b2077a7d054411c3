uses = ['backend']
sources = files(
  'activity.c',
  'backend.c',
  'boot.c',
  'capabilities.c',
  'checks.c',
  'devices.c',
  'guest-listener.c',
  'kvm-history.c',
  'machine.c',
  'size.c',
  'stall.c',
)
