test_environment = {'SUPPORT_SOURCE': meson.current_source_dir() / 'support'}

runner = executable('runner', 'support/runner.c', dependencies: [folders['util'], glib])
probe = executable(
  'probe',
  'support/probe.c',
  dependencies: [static_agent, static_glib],
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
)
stand_in_agent = executable(
  'stand-in-agent',
  'support/stand-in-agent.c',
  dependencies: [static_agent, static_glib],
  c_args: static_args,
  link_args: static_link_args,
)
hold_review = executable('hold-review', 'support/hold-review.c', dependencies: [folders['state'], static_glib])
programs = [berth, helpers, probe, hold_review, stand_in_agent]

shell_suites = [['host', 'usage', 'namespace'], ['host', 'readiness', 'namespace'], ['host', 'vm', 'vm']]
shell_suites += [['host', 'import', 'namespace'], ['host', 'faults', 'namespace'], ['host', 'apply', 'namespace']]
shell_suites += [['compare', 'compare', 'namespace'], ['compare', 'compare', 'vm']]
shell_suites += [['compare', 'presets', 'namespace']]
shell_suites += [['host', 'soak', 'namespace'], ['host', 'soak', 'vm']]
foreach name : ['run', 'software', 'system', 'isolation', 'shares', 'masks', 'held', 'git', 'mounts', 'review', 'workspaces', 'terminal', 'client', 'network', 'files', 'grants', 'images']
  shell_suites += [['conformance', name, 'namespace'], ['conformance', name, 'vm']]
endforeach

foreach name : ['mcp', 'desktop']
  shell_suites += [['interfaces', name, 'namespace'], ['interfaces', name, 'vm']]
endforeach
sdk = {'EXTRA_SUPPORT': meson.project_build_root() / 'sdk'}

# What these check in a VM does not depend on the release of QEMU, libvirt or virtiofsd.
same_in_any_vm = ['client', 'files', 'git', 'grants', 'network', 'software', 'terminal', 'workspaces']

foreach entry : shell_suites
  repeats = entry[2] == 'vm' and entry[1] in same_in_any_vm ? ['any-vm'] : []
  test(
    '@0@ on @1@'.format(entry[1], entry[2]),
    runner,
    args: [entry[2], meson.project_build_root(), files(entry[0] / entry[1] + '.sh')],
    depends: programs,
    env: test_environment + (entry[1] == 'mcp' ? sdk : {}),
    suite: [entry[0], entry[2]] + repeats,
    priority: entry[2] == 'vm' ? 1 : 0,
    protocol: 'tap',
    timeout: entry[1] in ['soak', 'compare'] ? 7200 : 1200,
  )
endforeach

foreach backend : is_variable('typelib') ? ['namespace', 'vm'] : []
  test(
    'installed on ' + backend,
    find_program('support/with-installed'),
    args: [meson.project_build_root(), runner, backend, meson.project_build_root(), files('interfaces/installed.sh')],
    depends: [programs, typelib, manual_page],
    env: test_environment,
    suite: ['interfaces', backend],
    protocol: 'tap',
    timeout: 600,
  )
endforeach

# Each example boots a VM, so that backend runs only the tutorial.
foreach backend, selection : {'namespace': [], 'vm': ['-p', '/examples/tutorial']}
  test(
    'examples on ' + backend,
    find_program('docs/with-pages'),
    args: [runner, selection, backend, meson.project_build_root(), files('docs/examples.sh')],
    depends: programs,
    env: test_environment,
    suite: ['docs', backend],
    protocol: 'tap',
    timeout: 600,
  )
endforeach
test(
  'references',
  find_program('python3'),
  args: [files('docs/references.py'), meson.project_source_root(), meson.project_build_root()],
  depends: programs,
  suite: 'docs',
  protocol: 'tap',
  timeout: 120,
)

# So that the linters know how it is compiled.
executable('example', '../docs/examples/run.c', dependencies: [folders['lib'], gio])

test(
  'lab',
  find_program('lab/run'),
  args: meson.project_build_root(),
  depends: [programs, runner],
  suite: 'lab',
  priority: 2,
  protocol: 'tap',
  timeout: 2700,
)

# Each unit test, and the folders that it looks into.
unit_tests = {
  'environment': ['keeper'],
  'etc': ['view'],
  'software': ['view'],
  'view': ['view'],
  'allowlist': ['net'],
  'audit': ['state', 'json'],
  'builders': ['qemu'],
  'changes': ['changes'],
  'desktop': ['desktop'],
  'gate': ['gate'],
  'git': ['git'],
  'guard': ['view'],
  'json': ['json'],
  'keeper': ['keeper'],
  'mcp': ['mcp'],
  'qemu': ['qemu'],
  'qmp': ['launcher'],
  'confine': ['seccomp'],
  'listener': ['base'],
  'options': ['cli', 'lib'],
  'settings': ['lib'],
  'text': ['lib'],
  'dns': ['guest-agent'],
  'importer': ['builder'],
  'proxy': ['proxy'],
  'triggers': ['triggers'],
  'tunnel': ['wire'],
  'wire': ['wire'],
}
foreach name, tested : unit_tests
  parts = [gio, json, libarchive, libsoup]
  foreach folder : tested
    parts += insides[folder]
  endforeach
  test(
    name,
    executable('test-' + name, 'unit' / name + '.c', c_args: instrumented_args, dependencies: parts),
    env: {'G_TEST_SRCDIR': meson.current_source_dir() / 'unit', 'G_SLICE': 'always-malloc', 'LSAN_OPTIONS': 'suppressions=' + meson.current_source_dir() / 'unit/lsan.supp', 'ASAN_OPTIONS': 'fast_unwind_on_malloc=0'},
    suite: 'unit',
    protocol: 'tap',
    timeout: 120,
  )
endforeach

subdir('fuzz')
