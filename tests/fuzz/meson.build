fuzz_targets = {
  'desktop': [files('../../vmm/desktop/connection.c'), [rpc, gio]],
  'dns': [files('../../guest-agent/dns-packet.c'), glib],
  'frames': [[], glib],
  'messages': [files('../../vmm/mcp/catalogue.c'), rpc],
  'options': [[], [libberth, gio]],
  'proxy': [files('../../vmm/net/handshake.c', '../../vmm/net/http.c'), [gio, libsoup]],
}

foreach name, parts : fuzz_targets
  target = executable(
    'fuzz-' + name,
    name + '.c', parts[0], get_option('fuzzer') ? [] : 'replay.c',
    dependencies: [common, parts[1]],
    link_args: get_option('fuzzer') ? '-fsanitize=fuzzer' : [],
  )
  test('seeds of ' + name, target, args: meson.current_source_dir() / 'seeds' / name, env: {'G_SLICE': 'always-malloc'}, suite: 'unit', protocol: 'tap')
endforeach
