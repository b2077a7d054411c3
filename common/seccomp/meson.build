uses = ['base']

# Such a build's helpers are confined less tightly; see filter-rules.c.
instrumented_args = get_option('b_sanitize') != 'none' ? ['-DINSTRUMENTED'] : []
filter_rules = executable(
  'filter-rules',
  'filter-rules.c',
  c_args: instrumented_args,
  include_directories: own_headers,
  dependencies: [folders['base'], glib, seccomp],
)

# #embed looks beside the source, so that is copied to where the filters are written.
sources = [files('confine.c'), fs.copyfile('filters.c.in', 'filters.c')]
foreach output : [
  'command.bpf',
  'worker.bpf',
  'open-how.bpf',
  'root.bpf',
  'file-server.bpf',
  'guard-special-files.bpf',
  'guard-writes.bpf',
  'guard-reads.bpf',
  'guarded-calls.bin',
  'parser.bpf',
  'proxy.bpf',
  'resolver.bpf',
]
  sources += custom_target(output: output, command: [filter_rules, output], capture: true)
endforeach
