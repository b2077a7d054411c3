uses = ['net']
libraries = [gio, libsoup]
sources = files(
  'client.c',
  'connections.c',
  'dial.c',
  'handshake.c',
  'http.c',
  'inside.c',
  'main.c',
  'records.c',
  'resolver.c',
  'socks.c',
)
