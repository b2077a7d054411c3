// gjs -m run.js uname -a: runs a command in a temporary workspace.
import Berth from 'gi://Berth?version=1';
import Gio from 'gi://Gio';
import GLib from 'gi://GLib';
import System from 'system';

Gio._promisify(Berth.Workspace.prototype, 'create_async');
Gio._promisify(Berth.Workspace.prototype, 'exec_async');
Gio._promisify(Berth.Process.prototype, 'communicate_async');

async function run(argv) {
  const options = Berth.Options.new();
  options.set('temporary', null);
  const workspace = Berth.Workspace.new(null);
  await workspace.create_async(options, null);
  const process = await workspace.exec_async(null, argv, null);
  const [output, , status] = await process.communicate_async(null, 1 << 20, null);
  print(new TextDecoder().decode(output.toArray()).trimEnd());
  return status;
}

const loop = new GLib.MainLoop(null, false);
let exitStatus = 1;
run(System.programArgs)
  .then((status) => (exitStatus = status), (error) => printerr(error.message))
  .finally(() => loop.quit());
loop.run();
System.exit(exitStatus);
