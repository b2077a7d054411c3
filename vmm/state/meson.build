uses = ['model']
sources = files(
  'audit.c',
  'config-files.c',
  'images.c',
  'store.c',
)
