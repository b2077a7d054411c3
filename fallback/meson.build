uses = ['backend']
sources = files(
  'backend.c',
  'cgroup.c',
)
