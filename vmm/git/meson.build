uses = ['util']
sources = files(
  'attributes.c',
  'carried.c',
  'command-line.c',
  'config-file.c',
  'config-text.c',
  'effects.c',
  'pattern.c',
  'repository.c',
  'user-settings.c',
)
