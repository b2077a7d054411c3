"""libberth through introspection: the asynchronous calls, signals and streams. Runs in the project's folder."""
import json
import os
import signal
import threading

import gi

gi.require_version("Berth", "1")
from gi.repository import Berth, Gio, GLib

context = GLib.MainContext.default()


def until(condition):
    while not condition():
        context.iteration(True)


def begin(target, name, *arguments, cancellable=None):
    results = []
    getattr(target, name + "_async")(*arguments, cancellable, lambda _, result: results.append(result))

    def finish():
        until(lambda: results)
        return getattr(target, name + "_finish")(results[0])

    return finish


def call(*arguments):
    return begin(*arguments)()


def options(**values):
    made = Berth.Options.new()
    for name, value in values.items():
        made.set(name.replace("_", "-"), value)
    return made


def raises(domain, code, action):
    try:
        action()
    except GLib.Error as error:
        assert error.matches(domain, code), error
    else:
        raise AssertionError("it succeeded")


def process_state():
    handlers = [line for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigBlk"))]
    return handlers, signal.getsignal(signal.SIGCHLD), [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "user", "net")]


def output_of(process, data=None):
    _, output, _, status = call(process, "communicate", data and GLib.Bytes(data), 1000)
    assert status == 0
    return output.get_data()


volume = next(filter(lambda info: info.name == "volume", map(Berth.Options.describe, range(10))))
assert volume.applies_to("run") and not volume.applies_to("exec") and Berth.Options.describe(10_000) is None
assert Berth.Options.can_set("volume") and not Berth.Options.can_set("json")

before = process_state()
host, workspace = Berth.Host.new(), Berth.Workspace.new("w")
states, notices = [], []
workspace.connect("state-changed", lambda _, state: states.append(state))
workspace.connect("notice", lambda _, kind, text: notices.append((kind, text, threading.current_thread())))
workspace.watch()
assert workspace.get_state() == Berth.State.ABSENT and call(host, "diagnose", None, False)["backend"] != "none"
raises(Berth.error_quark(), Berth.Error.NOT_FOUND, lambda: call(workspace, "start", None))
call(workspace, "create", options(volume=".:review"))
until(lambda: states[-1:] == [Berth.State.RUNNING])

# More input than a pipe holds, written before anything is read.
process, exits = call(workspace, "exec", None, ["sh", "-c", "sleep 0.2; wc -c; exit 3"]), []
process.connect("exited", lambda _, status: exits.append(status))
source = Gio.MemoryInputStream.new_from_bytes(GLib.Bytes(bytes(3_000_000)))
call(process.get_stdin(), "splice", source, Gio.OutputStreamSpliceFlags.CLOSE_TARGET, 0)
assert call(process.get_stdout(), "read_bytes", 100, 0).get_data() == b"3000000\n"
until(lambda: exits)
assert exits == [3] and process.wait(None) == (True, 3) and call(process, "wait") == (True, 3)

process, cancellable = call(workspace, "exec", None, ["sleep", "1000"]), Gio.Cancellable()
finish = begin(process, "wait", cancellable=cancellable)
cancellable.cancel()
raises(Gio.io_error_quark(), Gio.IOErrorEnum.CANCELLED, finish)
process.send_signal(signal.SIGTERM)
assert call(process, "wait") == (True, 143) and process.get_signal() == signal.SIGTERM and not process.was_abandoned()

output_of(call(workspace, "fs", None, ["write", "a"]), b"text\n")
output_of(call(workspace, "fs", None, ["write", "b"]), b"text\n")
assert [change["path"] for change in json.loads(call(workspace, "diff", None, Berth.DiffFormat.JSON).get_data())] == ["a", "b"]
call(workspace, "apply", ["a"], False)
call(workspace, "discard", None, False)
assert os.listdir() == ["a"]
call(workspace, "mount", ".", "/real", Berth.Mode.RO, False)
assert output_of(call(workspace, "fs", None, ["read", "/real/a"])) == b"text\n"
call(workspace, "unmount", "/real", False)
raises(Berth.error_quark(), Berth.Error.NOT_FOUND, lambda: output_of(call(workspace, "fs", None, ["read", "/real/a"])))
call(workspace, "change_hosts", Berth.HostChange.ALLOW, ["Example.test"])
assert call(workspace, "inspect")["hosts"] == ["example.test"] and "example.test" in call(workspace, "read_log").lower()

# Many calls that wait for a person hold up no other.
notices.clear()  # of the boot's progress
waiting = [begin(workspace, "exec", options(ask="why"), ["echo", str(number)]) for number in range(20)]
until(lambda: len(notices) == 20)
assert {(kind, thread) for kind, _, thread in notices} == {(Berth.Notice.REQUESTED, threading.main_thread())}
for request in call(host, "list_requests").unpack():
    call(host, "decide", request["id"], request["argv"][1] == "7")
assert output_of(waiting.pop(7)()) == b"7\n"
for finish in waiting:
    raises(Berth.error_quark(), Berth.Error.REJECTED, finish)

# With a keeper that does not answer, timeouts and signals still end every kind of wait, and calls can be cancelled.
keeper = call(host, "list_workspaces").get_child_value(0).lookup_value("pid").get_maybe().get_int64()
os.kill(keeper, signal.SIGSTOP)
try:
    watched, gathered = (call(workspace, "exec", options(timeout="1ms"), ["true"]) for _ in range(2))
    signalled, exits = workspace.exec(None, ["true"], None), []
    watched.connect("exited", lambda _, status: exits.append(status))
    signalled.send_signal(signal.SIGKILL)
    finish = begin(gathered, "communicate", None, 1000)
    assert call(signalled, "wait") == (True, 137) and signalled.was_abandoned()
    assert finish()[3] == 124
    until(lambda: exits)
    assert exits == [124]

    cancellable = Gio.Cancellable()
    blocked = [
        begin(workspace, "exec", None, ["true", *["x" * 100_000] * 10], cancellable=cancellable),
        begin(workspace, "change_hosts", Berth.HostChange.ALLOW, ["never.test"], cancellable=cancellable),
        begin(workspace, "start", None, cancellable=cancellable),
    ]
    GLib.timeout_add(300, cancellable.cancel)
    for finish in blocked:
        raises(Gio.io_error_quark(), Gio.IOErrorEnum.CANCELLED, finish)
finally:
    os.kill(keeper, signal.SIGKILL)
until(lambda: states[-1] == Berth.State.BROKEN)
call(workspace, "stop")
until(lambda: states[-1] == Berth.State.STOPPED)
call(workspace, "remove", False)
until(lambda: states[-1] == Berth.State.ABSENT)
assert before == process_state()
