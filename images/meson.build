guest_image_sources = files('architecture.c', 'guest-image.c')
image_builder_sources = files(
  'extract.c',
  'guest.c',
  'image-main.c',
  'import.c',
  'initramfs.c',
  'packages.c',
  'unpack.c',
)
