uses = ['qemu', 'json']
libraries = [libvirt, json]
sources = files(
  'main.c',
)
