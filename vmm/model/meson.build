uses = ['util', 'wire']
sources = files(
  'settings.c',
  'spec.c',
)
