uses = ['util']
sources = files(
  'attributes.c',
  'command-line.c',
  'config-file.c',
  'config-text.c',
  'effects.c',
  'identity.c',
  'pattern.c',
  'repository.c',
)
