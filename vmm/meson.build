common_sources = files(
  'gate/checks.c',
  'gate/devices.c',
  'gate/gate.c',
  'gate/host.c',
  'gate/memory.c',
  'keeper/clients.c',
  'keeper/commands.c',
  'keeper/diagnose.c',
  'keeper/egress.c',
  'keeper/environment.c',
  'keeper/ingress.c',
  'keeper/launch.c',
  'keeper/output.c',
  'keeper/reshare.c',
  'keeper/sandbox.c',
  'keeper/shares.c',
  'net/address.c',
  'net/allowlist.c',
  'policy/audit.c',
  'policy/settings.c',
  'policy/values.c',
  'qemu/backend.c',
  'qemu/capabilities.c',
  'qemu/doorway.c',
  'qemu/machine.c',
  'review/apply.c',
  'review/journal.c',
  'review/scan.c',
  'review/select.c',
  'review/settle.c',
  'view/guard.c',
  'view/helper.c',
  'view/layers.c',
  'view/layout.c',
  'view/made-names.c',
  'view/plan.c',
  'view/system.c',
  'view/view.c',
  'view/watcher.c',
  'workspace/places.c',
  'workspace/spec.c',
  'workspace/store.c',
)

library_sources = files(
  'lib/changes.c',
  'lib/connection.c',
  'lib/definition.c',
  'lib/env-file.c',
  'lib/host.c',
  'lib/inspect.c',
  'lib/options.c',
  'lib/presets.c',
  'lib/process.c',
  'lib/workspace.c',
)

cli_sources = files(
  'cli/arguments.c',
  'cli/attach.c',
  'cli/main.c',
  'cli/print.c',
  'cli/terminal.c',
)

forwarding_sources = files('cli/forward.c')
json_sources = files('cli/json.c', 'cli/reports.c')
keeper_sources = files('keeper/main.c')
proxy_sources = files('net/dial.c', 'net/handshake.c', 'net/http.c', 'net/proxy-main.c')
vmm_sources = files('qemu/vmm-main.c')
diff_sources = files('cli/json.c', 'cli/print.c', 'review/diff-main.c', 'review/patch.c')
