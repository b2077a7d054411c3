uses = ['model']
sources = files(
  'address.c',
  'allowlist.c',
)
