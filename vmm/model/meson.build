uses = ['util', 'wire']
sources = files(
  'config.c',
  'option-table.c',
  'settings.c',
  'spec.c',
)
