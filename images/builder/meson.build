uses = ['images', 'json']
libraries = [libarchive]
sources = files(
  'archive.c',
  'extract.c',
  'guest.c',
  'import.c',
  'initramfs.c',
  'layout.c',
  'main.c',
  'modules.c',
  'mount-points.c',
  'packages.c',
  'parser.c',
  'unpack.c',
)
