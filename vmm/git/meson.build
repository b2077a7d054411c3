uses = ['util']
sources = files(
  'attributes.c',
  'command-line.c',
  'config-file.c',
  'effects.c',
  'identity.c',
  'pattern.c',
  'repository.c',
)
