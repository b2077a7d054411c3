uses = ['changes', 'gate', 'net', 'view']
libraries = [gio]
sources = files(
  'async.c',
  'changes.c',
  'communicate.c',
  'connection.c',
  'debug-relay.c',
  'definition.c',
  'env-file.c',
  'exec.c',
  'host.c',
  'images.c',
  'inspect.c',
  'launch.c',
  'option-values.c',
  'options.c',
  'presets.c',
  'process.c',
  'requests.c',
  'share-text.c',
  'signals.c',
  'state.c',
  'stop.c',
  'threads.c',
  'watchdog.c',
  'workspace.c',
)
sources += custom_target(
  output: 'async-calls.c',
  command: [find_program('python3'), files('../../data/libberth/async_calls.py'), files('berth.h')],
  depend_files: files('../../data/libberth/declarations.py'),
  env: {'PYTHONDONTWRITEBYTECODE': '1'},
  capture: true,
)

# A front end sees this header, and no other part of the controller.
public_header = 'berth.h'
