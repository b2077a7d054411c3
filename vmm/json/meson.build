uses = ['util']
libraries = [json]
sources = files(
  'message.c',
  'parse.c',
  'report.c',
  'request-text.c',
  'writer.c',
)
