uses = ['backend']
sources = files(
  'backend.c',
  'capabilities.c',
  'doorway.c',
  'machine.c',
)
