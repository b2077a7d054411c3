uses = ['model']
sources = files(
  'audit.c',
  'config-files.c',
  'images.c',
  'staged.c',
  'store.c',
)
