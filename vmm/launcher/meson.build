uses = ['qemu']
libraries = [libvirt, json]
sources = files(
  'main.c',
  'qmp.c',
)
