uses = ['net']
libraries = [gio, libsoup]
sources = files(
  'dial.c',
  'handshake.c',
  'http.c',
  'main.c',
)
