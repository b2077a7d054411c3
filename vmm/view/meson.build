uses = ['git', 'state']
sources = files(
  'caller-paths.c',
  'etc.c',
  'guard.c',
  'helper.c',
  'layers.c',
  'layout.c',
  'made-names.c',
  'overlay.c',
  'plan.c',
  'software-scan.c',
  'software.c',
  'system.c',
  'view.c',
  'watcher.c',
)
