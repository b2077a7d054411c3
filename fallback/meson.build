uses = ['backend']
sources = files(
  'backend.c',
)
