uses = ['lib', 'util']
sources = files(
  'print.c',
  'progress.c',
)
