uses = ['state', 'git']
sources = files(
  'editors.c',
  'folder-cache.c',
  'folder-index.c',
  'git-settings.c',
  'places.c',
  'released.c',
  'repositories.c',
  'surveyor.c',
  'trust.c',
  'unchecked.c',
)
