uses = ['model']
sources = files(
  'audit.c',
  'images.c',
  'store.c',
)
