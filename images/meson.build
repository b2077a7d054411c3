uses = ['state']
sources = files(
  'architecture.c',
  'guest-image.c',
)
