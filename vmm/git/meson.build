uses = ['util']
sources = files(
  'config-file.c',
  'effects.c',
)
