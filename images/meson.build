guest_image_sources = files('guest-image.c')
image_builder_sources = files('image-main.c', 'initramfs.c', 'packages.c', 'unpack.c')
