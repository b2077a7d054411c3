uses = ['base']
sources = files(
  'channel.c',
  'link.c',
  'protocol.c',
  'record.c',
  'streams.c',
)
