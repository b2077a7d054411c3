filters = custom_target(
  output: 'filters.c',
  command: executable('filter-rules', 'filter-rules.c', dependencies: [glib, seccomp]),
  capture: true,
)

fallback_sources = files('backend.c', 'bwrap-args.c', 'cgroup.c')
