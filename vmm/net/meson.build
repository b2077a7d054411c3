uses = ['model']
sources = files(
  'address.c',
  'allowlist.c',
  'listening.c',
  'this-machine.c',
)
