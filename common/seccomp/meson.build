uses = ['base']
sources = [
  custom_target(
    output: 'filters.c',
    command: executable('filter-rules', 'filter-rules.c', include_directories: own_headers, dependencies: [glib, seccomp]),
    capture: true,
  ),
]
