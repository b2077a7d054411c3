uses = ['changes', 'gate', 'net', 'view']
libraries = [gio]
sources = files(
  'async.c',
  'changes.c',
  'communicate.c',
  'connection.c',
  'definition.c',
  'env-file.c',
  'exec.c',
  'host.c',
  'images.c',
  'inspect.c',
  'options.c',
  'presets.c',
  'process.c',
  'requests.c',
  'share-text.c',
  'signals.c',
  'state.c',
  'workspace.c',
)

# A front end sees this header, and no other part of the controller.
public_header = 'berth.h'
