uses = ['net']
libraries = [gio, libsoup]
sources = files(
  'client.c',
  'connections.c',
  'dial.c',
  'handshake.c',
  'http.c',
  'main.c',
  'resolver.c',
  'socks.c',
)
