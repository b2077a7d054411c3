"""python3 run.py uname -a: runs a command in a temporary workspace, and never blocks the main loop."""

import sys

import gi

gi.require_version("Berth", "1")
from gi.repository import Berth, Gio, GLib


def on_created(workspace: Berth.Workspace, result: Gio.AsyncResult) -> None:
    workspace.create_finish(result)
    workspace.exec_async(None, sys.argv[1:], None, on_started)


def on_started(workspace: Berth.Workspace, result: Gio.AsyncResult) -> None:
    workspace.exec_finish(result).communicate_async(None, 1 << 20, None, on_ended)


def on_ended(process: Berth.Process, result: Gio.AsyncResult) -> None:
    _, output, _, status = process.communicate_finish(result)
    sys.stdout.buffer.write(output.get_data())
    sys.exit(status)


sys.excepthook = lambda _kind, error, _trace: sys.exit(str(error))
options = Berth.Options.new()
options.set("temporary", None)
workspace = Berth.Workspace.new(None)
workspace.create_async(options, None, on_created)
GLib.MainLoop().run()
