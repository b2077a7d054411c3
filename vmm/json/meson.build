uses = ['util']
libraries = [json]
sources = files(
  'message.c',
  'report.c',
  'request-text.c',
)
