"""bench.py BERTH [--json] [WORD...]: times berth beside a baseline, in turns, in one run.

Only the measures whose names hold one of the WORDs are run, or all of them. A side of a measure is a command
line or a function.
"""
import contextlib
import functools
import json
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from plain_guest import PlainGuest
from servers import Cowork, Mcp, serve_zeros

BERTH = os.path.abspath(sys.argv[1])
WORDS = [word for word in sys.argv[2:] if not word.startswith("--")]
BWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true".split()
NAMESPACE = ["--backend", "namespace"]
# berth does not wait for its teardown, which must not slow whatever is timed next.
PAUSE = 0.03
STATUS = "git -c safe.directory='*' -C repository --no-optional-locks status -s"
UNTAR = "tar xf tree.tar --no-same-owner -C $(mktemp -d -p .)"
COMPILE = "gcc -O1 -c hello.c -o /dev/null"


def berth(*arguments):
    return [BERTH, *arguments]


def call(argv):
    return subprocess.run(argv, check=True, timeout=600, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout


def shell(script):
    return ["sh", "-ec", script]


def time_once(side, settle):
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    program = None if callable(side) else shutil.which(side[0])
    settle()
    start = time.perf_counter()
    if callable(side):
        side()
    elif os.waitpid(os.posix_spawn(program, side, os.environ, file_actions=quiet), 0)[1]:
        sys.exit(f"failed: {side}")
    return (time.perf_counter() - start) * 1000


def summary(times):
    return {"median_ms": statistics.median(times), "p95_ms": sorted(times)[int(0.95 * (len(times) - 1) + 0.5)]}


def wanted(name):
    return not WORDS or any(word in name for word in WORDS)


def report(result, line):
    results.append(result)
    if "--json" not in sys.argv:
        print(f"{result['measure']:46} {line}", flush=True)


def measure(name, rounds, baseline_name, sides, settle=lambda: time.sleep(PAUSE)):
    """`sides` prepares the measure, and returns berth's side and the baseline's."""
    if not wanted(name):
        return
    ours, baseline = sides()
    samples = [(time_once(ours, settle), time_once(baseline, settle)) for _ in range(rounds + 1)][1:]
    mine, theirs = summary([pair[0] for pair in samples]), summary([pair[1] for pair in samples])
    ratio = mine["median_ms"] / theirs["median_ms"]
    report({"measure": name, "rounds": rounds, "berth": mine, "baseline": {"name": baseline_name, **theirs}, "ratio": ratio},
           f"{mine['median_ms']:8.1f} {mine['p95_ms']:8.1f}  {baseline_name:26} {theirs['median_ms']:8.1f} {theirs['p95_ms']:8.1f} {ratio:6.2f}x")


@functools.cache
def workspace(name, *options):
    call(berth("create", name, *options))
    return name


def within(name="plain", *options):
    return berth("exec", workspace(name, *(options or NAMESPACE)), "--")


@functools.cache
def tree(folder, count, per_folder=100):
    for number in range(count):
        os.makedirs(f"{folder}/{number // per_folder}", exist_ok=True)
        with open(f"{folder}/{number // per_folder}/{number}.txt", "w") as file:
            file.write(f"line {number}\n" * 20)
    os.sync()
    return folder


@functools.cache
def repository(folder, count, *per_folder):
    call(shell(f"cd {tree(folder, count, *per_folder)}; git init -q; git add .; git -c user.name=n -c user.email=e -c gc.auto=0 commit -qm all; sleep 1; git status"))
    return STATUS.replace("repository", folder)


@functools.cache
def archive(folder, count):
    call(shell(f"tar cf {folder}.tar {tree(folder, count)}"))
    return UNTAR.replace("tree", folder)


@functools.cache
def mcp():
    return cleanup.enter_context(contextlib.closing(Mcp(berth("mcp", workspace("plain", *NAMESPACE)))))


@functools.cache
def cowork():
    folders = [os.path.abspath(tree(f"mount{number}", 1)) for number in range(8)]
    return cleanup.enter_context(contextlib.closing(Cowork(berth("serve", *NAMESPACE), f"{scratch}/cowork.sock", folders)))


@functools.cache
def plain_guest(accel):
    return cleanup.enter_context(contextlib.closing(PlainGuest(BERTH, f"{scratch}/plain", accel)))


def library_run():
    os.environ["GI_TYPELIB_PATH"] = folder = os.path.join(os.path.dirname(BERTH), "data/libberth")
    import ctypes
    import gi
    ctypes.CDLL(f"{folder}/libberth.so.0")
    gi.require_version("Berth", "1")
    from gi.repository import Berth
    handle = Berth.Workspace.new(workspace("plain", *NAMESPACE))
    return lambda: handle.exec(None, ["true"], None).wait(None)


def measure_starts():
    run = berth("run", *NAMESPACE, "--", "true")
    measure("run true, namespace", 200, "bare bwrap", lambda: (run, BWRAP))
    measure("exec true, namespace", 200, "bare bwrap", lambda: (within() + ["true"], BWRAP))
    measure("exec true, namespace, libberth", 200, "bare bwrap", lambda: (library_run(), BWRAP))
    measure("exec true, namespace, serve", 200, "bare bwrap", lambda: (functools.partial(cowork().run, "true"), BWRAP))
    measure("exec true, namespace, mcp", 200, "bare bwrap", lambda: (functools.partial(mcp().call, "bash", command="true"), BWRAP))
    measure("exec true, namespace, with a grant", 100, "bare bwrap", lambda: (within()[:-1] + ["--allow-read", "/etc/hostname", "true"], BWRAP))
    for peer in (["firejail", "--quiet", "--noprofile", "--net=none"], ["codex", "sandbox", "--"], ["srt"]):
        if shutil.which(peer[0]):
            measure(f"run true, namespace, against {peer[0]}", 30, peer[0], lambda: (run, peer + ["true"]))


def measure_work():
    run = berth("run", *NAMESPACE, "--")
    source = "dd if=/dev/zero bs=64K count=16K status=none"
    measure("1 GiB through stdout, namespace", 9, "a plain pipe", lambda: (shell(f"{shlex.join(within())} {source} | cat"), shell(f"{source} | cat")))
    measure("75 MB through stdout, namespace, serve", 5, "a plain pipe", lambda: (functools.partial(cowork().run, "seq", "10000000"), shell("seq 10000000 | cat")))
    port, fetch = serve_zeros(), "curl -sf --max-time 100 -o /dev/null --noproxy"
    for way, hosts in {"direct": "*", "proxy": "nothing"}.items():
        measure(f"1 GiB download, namespace, {way}", 9, "loopback on the host", lambda: (
            within("online", *NAMESPACE, "--allow-host", f"localhost:{port}") + f"{fetch} {hosts} http://127.0.0.1:{port}/".split(),
            f"{fetch} * http://127.0.0.1:{port}/".split()))
    both = lambda prefix, script: (prefix + shell(script), shell(script))
    measure("C build, namespace", 9, "the host", lambda: both(run, f"for n in $(seq 20); do {COMPILE}; done"))
    measure("git status, 50,000 files, namespace run", 31, "the host", lambda: both(run, repository("repository", 50000)))
    measure("git status, 50,000 files, namespace exec", 31, "the host", lambda: both(within(), repository("repository", 50000)))
    measure("untar 5,000 files, namespace run", 9, "the host", lambda: both(run, archive("tree", 5000)))
    measure("untar 5,000 files, namespace exec", 9, "the host", lambda: both(within(), archive("tree", 5000)))


def measure_file_tools():
    fs = lambda tool, *arguments: berth("fs", tool, workspace("plain", *NAMESPACE), *arguments)
    files = lambda: (repository("repository", 50000), "repository")[1]
    measure("fs grep, 50,000 files, namespace", 15, "ripgrep", lambda: (fs("grep", "line 4242", files()), ["rg", "-n", "line 4242", "repository"]))
    measure("fs grep, 50,000 files, namespace, mcp", 15, "ripgrep", lambda: (
        functools.partial(mcp().call, "grep", pattern="line 4242", path=files()), ["rg", "-n", "line 4242", "repository"]))
    measure("fs glob, 50,000 files, namespace", 15, "ripgrep", lambda: (fs("glob", "*42.txt", files()), ["rg", "--files", "-g", "*42.txt", "repository"]))
    measure("fs read, small, namespace", 100, "cat", lambda: (fs("read", "hello.c"), ["cat", "hello.c"]))
    large = lambda: (call(shell("seq 12000000 >large.txt")), "large.txt")[1]
    measure("fs read, 100 MB, namespace", 9, "cat through a pipe", lambda: (fs("read", large()), shell("cat large.txt | cat")))
    measure("fs edit, 100 MB, namespace", 5, "sed -i", lambda: (fs("edit", large(), "--old", "11999999", "--new", "11999999"), ["sed", "-i", "s/11999999/&/", "large.txt"]))


def measure_scale():
    run = lambda *options: berth("run", *NAMESPACE, *options, "--", "true")
    review = lambda folder, count: run("-v", f"{tree(folder, count)}:review")
    shares = lambda count: run(*[f"-v{tree(f'share{number}', 1)}" for number in range(count)])
    rules = lambda count: run(*[f"--allow-host=host{number}.example.com" for number in range(count)])
    measure("run true, review of 100,000 files", 15, "review of 10 files", lambda: (review("large", 100000), review("small", 10)))
    measure("run true, 50,000 files in 2,500 folders", 15, "git status on the host", lambda: (run("-v", "wide"), shell(repository("wide", 50000, 20))))
    measure("run true, 100 shares", 15, "10 shares", lambda: (shares(100), shares(10)))
    measure("run true, 1,000 rules", 15, "100 rules", lambda: (rules(1000), rules(100)))

    def changed(name, count):
        call(within(name, *NAMESPACE, "-v", f"{tree('large', 100000)}:review") + shell(f"find . -type f | head -{count} | xargs sed -i s/line/changed/"))
        return berth("diff", name)
    measure("diff of 100,000 changed files", 3, "10,000 changed files", lambda: (changed("all", 100000), changed("tenth", 10000)))
    measure("ls, 100 workspaces", 15, "bare bwrap", lambda: ([workspace(f"many{number}", *NAMESPACE) for number in range(100)] and berth("ls"), BWRAP))


def wait_for_spare():
    os.environ.pop("CI", None)
    for _ in range(300):
        time.sleep(0 if b'"spare"' in call(berth("ls", "--json")) else 0.1)
    time.sleep(0.5)


def measure_vm(accel):
    options = ["--backend", "vm", "--accel", accel]
    run = berth("run", *options, "--", "true")
    measure(f"run true, VM ({accel}), cold", 7, "plain QEMU q35", lambda: (run, plain_guest(accel).boot_and_leave()))

    def both(script):
        plain_guest(accel).boot(os.getcwd())
        return within("vm", *options) + shell(script), functools.partial(plain_guest(accel).run, script)

    def with_exec():
        plain_guest(accel).boot(os.getcwd())
        return within("vm", *options) + ["true"], lambda: (plain_guest(accel).run("/usr/bin/true"), call(within() + ["true"]))
    measure(f"exec true, VM ({accel})", 50, "guest's shell, and an exec", with_exec)
    measure(f"256 MiB through stdout, VM ({accel})", 3, "the bare channel", lambda: both("dd if=/dev/zero bs=64K count=4K status=none"))
    # Past the second for which the baseline keeps names.
    pause = lambda: time.sleep(1.1)
    measure(f"Python start-up, VM ({accel})", 7, "a share at its defaults", lambda: both("/usr/bin/python3 -c 'import json'"), pause)
    measure(f"C compile, VM ({accel})", 7, "a share at its defaults", lambda: both(COMPILE), pause)
    measure(f"git status, 2,000 files, VM ({accel})", 3, "a coherent share", lambda: both(repository("few", 2000)))
    measure(f"untar 1,000 files, VM ({accel})", 3, "a coherent share", lambda: both(archive("some", 1000)))
    measure_idle(f"idle VM ({accel})", *options)

    def leave_spare():
        os.environ.pop("CI")
        call(run)
        return run, plain_guest(accel).boot_and_leave()
    measure(f"run true, VM ({accel}), from a spare", 7, "plain QEMU q35", leave_spare, wait_for_spare)


def descendants(pid):
    found = [pid]
    for task in os.listdir(f"/proc/{pid}/task"):
        for child in open(f"/proc/{pid}/task/{task}/children").read().split():
            found += descendants(child)
    return found


def activity(pids):
    """Wake-ups, and nanoseconds on a processor."""
    rows = [open(f"/proc/{pid}/task/{task}/schedstat").read().split() for pid in pids for task in os.listdir(f"/proc/{pid}/task")]
    return sum(int(row[2]) for row in rows), sum(int(row[0]) for row in rows)


def proportional_kib(pid):
    """Without the code that QEMU has translated, which is its only large executable mapping of no file."""
    total, counts = 0, True
    for line in open(f"/proc/{pid}/smaps"):
        words = line.split()
        if not words[0].endswith(":"):
            counts = not (len(words) == 5 and "x" in words[1])
        elif words[0] == "Pss:" and counts:
            total += int(words[1])
    return total


def file_kib(pid):
    """The part that is programs and libraries, which all workspaces share."""
    return next(int(line.split()[1]) for line in open(f"/proc/{pid}/smaps_rollup") if line.startswith("Pss_File:"))


def measure_idle(name, *options):
    if not wanted(name):
        return
    call(within(f"idle-{options[1]}", *options) + ["true"])
    time.sleep(10)
    pids = descendants(json.loads(call(berth("inspect", f"idle-{options[1]}", "--json")))["pid"])
    before = activity(pids)
    time.sleep(10)
    wakeups, nanoseconds = (now - then for now, then in zip(activity(pids), before))
    mib, of_files = (sum(map(kib, pids)) / 1024 for kib in (proportional_kib, file_kib))
    report({"measure": name, "pss_mib": mib, "of_files_mib": of_files, "wakeups_per_s": wakeups / 10, "cpu_percent": nanoseconds / 1e8},
           f"{mib:.1f} MiB PSS ({of_files:.1f} of files), {wakeups / 10:.1f} wake-ups a second, {nanoseconds / 1e8:.2f}% of a core")


def remove_workspaces():
    time.sleep(0.5)
    for name in os.listdir(f"{scratch}/state/berth/workspaces") if os.path.exists(f"{scratch}/state/berth/workspaces") else []:
        subprocess.run(berth("rm", "--force", name), timeout=600)


results = []
# For the baseline's virtiofsd.
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
with contextlib.ExitStack() as cleanup:
    scratch = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
    cleanup.callback(remove_workspaces)
    os.environ.update(XDG_STATE_HOME=f"{scratch}/state", CI="true")
    os.mkdir(f"{scratch}/project")
    os.chdir(f"{scratch}/project")
    with open("hello.c", "w") as source:
        source.write("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint main(void) { return puts(getenv(\"A\")); }\n")
    host = json.loads(call(berth("doctor", "--json")))
    if "--json" not in sys.argv:
        print(f"{'milliseconds':46} {'median':>8} {'p95':>8}  {'baseline':26} {'median':>8} {'p95':>8} {'ratio':>7}")
    measure_idle("idle namespace workspace", *NAMESPACE)
    measure_starts()
    measure_work()
    measure_file_tools()
    measure_vm("kvm" if host["backend"] == "vm" else "tcg")
    measure_scale()
if "--json" in sys.argv:
    print(json.dumps({"host": host["host"], "results": results}, indent=2))
