uses = ['view']
sources = files(
  'apply.c',
  'journal.c',
  'scan.c',
  'select.c',
  'settle.c',
)
