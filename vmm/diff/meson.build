uses = ['changes', 'json']
libraries = [libgit2]
sources = files(
  'main.c',
  'patch.c',
)
