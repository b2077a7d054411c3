# Shared with the host.
base_sources = files(
  'base/base.c',
  'base/escape.c',
  'base/mounts.c',
  'base/pump.c',
  'base/tunnel.c',
  'base/watch.c',
  'wire/channel.c',
  'wire/link.c',
  'wire/protocol.c',
  'wire/record.c',
  'wire/streams.c',
)

agent_sources = files(
  'confine.c',
  'dns-packet.c',
  'dns.c',
  'files.c',
  'guest.c',
  'holders.c',
  'inodes.c',
  'main.c',
  'network.c',
  'processes.c',
  'redirect.c',
  'root.c',
  'runner.c',
  'scaffold.c',
  'scope.c',
  'search.c',
  'spawn.c',
  'worker.c',
)

# GLib refers to the user database, which a static program cannot load. The agent never asks it.
static_link_args = []
foreach name : ['getpwuid', 'getpwuid_r', 'getpwnam_r']
  static_link_args += '-Wl,--defsym=@0@=abort'.format(name)
endforeach
