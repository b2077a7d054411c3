uses = ['images', 'json']
libraries = [libarchive]
sources = files(
  'extract.c',
  'guest.c',
  'import.c',
  'initramfs.c',
  'main.c',
  'packages.c',
  'unpack.c',
)
