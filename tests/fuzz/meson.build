fuzz_targets = {
  'desktop': [folders['desktop'], gio, json],
  'dns': [folders['guest-agent'], glib],
  'frames': [folders['net'], glib],
  'git-config': [folders['git'], glib, declare_dependency(include_directories: '..')],
  'messages': [folders['mcp'], gio, json],
  'options': [folders['lib'], folders['model'], gio],
  'proxy': [folders['proxy'], gio, libsoup],
}

foreach name, parts : fuzz_targets
  target = executable(
    'fuzz-' + name,
    name + '.c', get_option('fuzzer') ? [] : 'replay.c',
    dependencies: parts,
    link_args: get_option('fuzzer') ? '-fsanitize=fuzzer' : [],
  )
  test('seeds of ' + name, target, args: meson.current_source_dir() / 'seeds' / name, env: {'G_SLICE': 'always-malloc'}, suite: 'unit', protocol: 'tap')
endforeach
