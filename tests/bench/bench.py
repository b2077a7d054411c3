"""bench.py BERTH [--json] [WORD...]: times berth beside a baseline, in turns, in one run.

Only the measures whose names hold one of the WORDs are run, or all of them.
"""
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time

BERTH = os.path.abspath(sys.argv[1])
WORDS = [word for word in sys.argv[2:] if not word.startswith("--")]
BWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true".split()
# berth does not wait for its teardown, which must not slow whatever is timed next.
PAUSE = 0.03


def berth(*arguments):
    return [BERTH, *arguments]


def call(argv):
    subprocess.run(argv, check=True, timeout=600, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def shell(script):
    return ["sh", "-ec", script]


def time_once(argv):
    program = shutil.which(argv[0])
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    time.sleep(PAUSE)
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, argv, os.environ, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {argv}")
    return elapsed * 1000


def summary(times):
    return {"median_ms": statistics.median(times), "p95_ms": sorted(times)[int(0.95 * (len(times) - 1) + 0.5)]}


def measure(name, rounds, ours, baseline_name, baseline, prepare=lambda: None):
    if WORDS and not any(word in name for word in WORDS):
        return
    prepare()
    time_once(ours), time_once(baseline)
    samples = [(time_once(ours), time_once(baseline)) for _ in range(rounds)]
    mine, theirs = summary([pair[0] for pair in samples]), summary([pair[1] for pair in samples])
    ratio = mine["median_ms"] / theirs["median_ms"]
    results.append({"measure": name, "rounds": rounds, "berth": mine, "baseline": {"name": baseline_name, **theirs}, "ratio": ratio})
    if "--json" not in sys.argv:
        print(f"{name:42} {mine['median_ms']:8.1f} {mine['p95_ms']:8.1f}  {baseline_name:28} "
              f"{theirs['median_ms']:8.1f} {theirs['p95_ms']:8.1f} {ratio:6.2f}x", flush=True)


def workspace(name, *options):
    if name not in workspaces:
        call(berth("create", name, *options))
        workspaces.append(name)


def make_tree(folder, count):
    if os.path.exists(folder):
        return
    for number in range(count):
        os.makedirs(f"{folder}/{number // 100}", exist_ok=True)
        with open(f"{folder}/{number // 100}/{number}.txt", "w") as file:
            file.write(f"line {number}\n" * 20)


def make_repository():
    if not os.path.exists("repository"):
        make_tree("repository", 50000)
        call(shell("cd repository; git init -q; git add .; git -c user.name=n -c user.email=e -c gc.auto=0 commit -qm all; sleep 1; git status"))


def make_archive():
    make_tree("tree", 5000)
    call(shell("tar cf tree.tar tree"))
    workspace("plain", *NAMESPACE)


def serve_zeros():
    """Answers each request on a loopback port with 1 GiB."""
    listener = socket.create_server(("127.0.0.1", 0))
    block = bytes(1 << 20)

    def serve():
        while True:
            with listener.accept()[0] as client:
                client.recv(65536)
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (1 << 30))
                for _ in range(1024):
                    client.sendall(block)

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1]


def run_measures(vm):
    run = berth("run", *NAMESPACE, "--")
    in_plain = berth("exec", "plain", "--")
    plain = lambda: workspace("plain", *NAMESPACE)
    measure("run true, namespace", 200, run + ["true"], "bare bwrap", BWRAP)
    measure("exec true, namespace", 200, in_plain + ["true"], "bare bwrap", BWRAP, plain)
    for peer in (["firejail", "--quiet", "--noprofile", "--net=none"], ["codex", "sandbox", "--"], ["srt"]):
        if shutil.which(peer[0]):
            measure(f"run true, namespace, against {peer[0]}", 30, run + ["true"], peer[0], peer + ["true"])
    source = "dd if=/dev/zero bs=64K count=16K status=none"
    measure("1 GiB through stdout, namespace", 9, shell(f"{BERTH} exec plain -- {source} | cat"), "a plain pipe", shell(f"{source} | cat"), plain)
    port, fetch = serve_zeros(), "curl -sf --max-time 100 -o /dev/null"
    online = lambda: workspace("online", *NAMESPACE, "--allow-host", f"localhost:{port}")
    for way, options in {"direct": "--noproxy *", "proxy": "--noproxy nothing"}.items():
        measure(f"1 GiB download, namespace, {way}", 9, berth("exec", "online", "--", *f"{fetch} {options} http://127.0.0.1:{port}/".split()),
                "loopback on the host", f"{fetch} --noproxy * http://127.0.0.1:{port}/".split(), online)
    status = ["git", "-C", "repository", "--no-optional-locks", "status", "-s"]
    measure("git status, 50,000 files, namespace", 15, run + status, "the host", status, make_repository)
    untar = shell("tar xf tree.tar -C $(mktemp -d -p .)")
    measure("untar 5,000 files, namespace run", 9, run + untar, "the host", untar, make_archive)
    measure("untar 5,000 files, namespace exec", 9, in_plain + untar, "the host", untar, make_archive)
    review = lambda folder: berth("run", *NAMESPACE, "-v", f"{folder}:review", "--", "true")
    measure("run true, review of 100,000 files", 15, review("large"), "review of 10 files", review("small"),
            lambda: (make_tree("large", 100000), make_tree("small", 10), os.sync()))
    measure(f"run true, VM ({vm[-1]})", 5, berth("run", *vm, "--", "true"), "bare bwrap", BWRAP)
    measure(f"exec true, VM ({vm[-1]})", 50, berth("exec", "vm", "--", "true"), "bare bwrap", BWRAP, lambda: workspace("vm", *vm))


NAMESPACE = ["--backend", "namespace"]
results, workspaces = [], []
with tempfile.TemporaryDirectory() as scratch:
    os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
    os.mkdir(f"{scratch}/project")
    os.chdir(f"{scratch}/project")
    report = json.loads(subprocess.run(berth("doctor", "--json"), stdout=subprocess.PIPE, timeout=60, check=True).stdout)
    if "--json" not in sys.argv:
        print(f"{'milliseconds':42} {'median':>8} {'p95':>8}  {'baseline':28} {'median':>8} {'p95':>8} {'ratio':>7}")
    try:
        run_measures(["--backend", "vm", "--accel", "kvm" if "vm" in report["usable"] else "tcg"])
    finally:
        for made in workspaces:
            call(berth("rm", "--force", made))
if "--json" in sys.argv:
    print(json.dumps({"host": report["host"], "results": results}, indent=2))
