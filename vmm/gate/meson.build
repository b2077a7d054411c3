uses = ['images']
sources = files(
  'checks.c',
  'gate.c',
  'host.c',
  'notes.c',
  'report.c',
  'spares.c',
)
