"""soak.py kills|commands|crowd|files COUNT: faults and load, in the project's folder. SEED chooses the faults."""
import concurrent.futures
import json
import os
import random
import signal
import subprocess
import sys
import time

ON_VM = os.environ["BACKEND"] == "vm"
STATE = os.path.expanduser("~/.local/state/berth/workspaces")
CASE = os.environ["CASE"]
DEADLINE = 60
WRITER = 'n=0; while [ $n -lt 20 ]; do n=$((n+1)); echo $0-$n | dd of=written/$n conv=fsync status=none && echo $n; done'


def berth(*arguments, check=True, deadline=DEADLINE):
    done = subprocess.run(["berth", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=deadline)
    assert done.returncode == 0 or not check, (arguments, done.stderr)
    return done


def read(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def descendants(pid):
    found = [pid]
    for child in read(f"/proc/{pid}/task/{pid}/children").split():
        found += descendants(int(child))
    return found


def state_of(pid):
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]


def is_alive(pid):
    return state_of(pid) not in "ZX"


def keeper_of(name):
    return json.loads(berth("inspect", name, "--json").stdout)["pid"]


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.01)


def create():
    return ["create", "w", "-v", ".", "-v", f"{CASE}/reviewed:/reviewed:review"]


def prepare(operation, mark):
    """Returns the arguments of the operation."""
    exists = os.path.exists(f"{STATE}/w")
    if operation == "create":
        if exists:
            berth("rm", "--force", "w")
        return create()
    berth(*(["start", "w"] if exists else create()))
    if operation == "apply":
        berth("exec", "w", "--", "sh", "-c", f"for n in $(seq 30); do echo {mark} >/reviewed/$n; done")
    return {"exec": ["exec", "w", "--", "sh", "-c", WRITER, mark], "mount": ["mount", "w", f"{CASE}/extra:/extra:{random.choice(['ro', 'rw'])}"],
            "apply": ["apply", "w"], "rm": ["rm", "--force", "w"]}[operation]


def verify(operation, mark, output):
    if operation == "exec":
        for number in output.split():
            assert read(f"written/{number}") == f"{mark}-{number}\n", f"write {number} is lost"
    if operation == "apply":
        berth("apply", "w")
        assert {name: read(f"{CASE}/reviewed/{name}") for name in os.listdir(f"{CASE}/reviewed")} == {str(n): f"{mark}\n" for n in range(1, 31)}

    # What the killed client of an rm has begun may still be finishing.
    def usable():
        return not os.path.exists(f"{STATE}/w") or berth("exec", "w", "--", "true", check=False).returncode == 0
    wait_until(usable, "the workspace does not start again")


def kill_at_random(rounds):
    for folder in ("written", f"{CASE}/reviewed", f"{CASE}/extra"):
        os.mkdir(folder)
    mounts, hits, usual = read("/proc/self/mountinfo"), 0, {}
    for number in range(rounds):
        operation, mark = random.choice(["create", "exec", "mount", "apply", "rm"]), f"round{number}"
        victim = random.choice(["client", "berth-keeper"] + (["qemu-system", "virtiofsd"] if ON_VM else ["berth-agent"]))
        print(number, operation, victim, file=open(f"{CASE}/round", "w"))
        if operation not in usual:
            arguments, start = prepare(operation, mark), time.monotonic()
            berth(*arguments)
            usual[operation] = time.monotonic() - start
        arguments = prepare(operation, mark)
        keeper = None if operation == "create" else keeper_of("w")
        client = subprocess.Popen(["berth", *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        time.sleep(random.uniform(0, usual[operation]))
        if victim == "client":
            # So that it starts no keeper after its family is known.
            os.kill(client.pid, signal.SIGSTOP)
            wait_until(lambda: state_of(client.pid) in "TZ", "the client does not stop")
        family = descendants(keeper or client.pid)
        targets = [client.pid] if victim == "client" else [pid for pid in family if read(f"/proc/{pid}/comm").startswith(victim)]
        if targets:
            try:
                os.kill(random.choice(targets), signal.SIGKILL)
                hits += 1
            except ProcessLookupError:
                pass
        output, complaint = client.communicate(timeout=DEADLINE)
        assert client.returncode in (0, 125, -signal.SIGKILL) and (client.returncode != 125 or complaint), (client.returncode, complaint)
        if targets and victim != "client":
            wait_until(lambda: not any(map(is_alive, family)), "a process of the workspace has stayed")
        elif operation == "create":
            wait_until(lambda: not any(map(is_alive, family)) or '"running"' in berth("ls", "--json").stdout, "a keeper neither starts nor ends")
        verify(operation, mark, output)
    berth("rm", "--force", "w", check=False)
    assert [name for name in os.listdir(STATE) if not name.startswith(".")] == [] and mounts == read("/proc/self/mountinfo")
    assert hits > rounds / 2


def footprint(keeper):
    own = [pid for pid in descendants(keeper) if read(f"/proc/{pid}/comm").startswith("berth")]
    memory = sum(int(read(f"/proc/{pid}/status").split("RssAnon:")[1].split()[0]) for pid in own)
    # The agent shows only the size of its table.
    tables = sum(int(read(f"/proc/{pid}/status").split("FDSize:")[1].split()[0]) for pid in own)
    return memory, tables + len(os.listdir(f"/proc/{keeper}/fd"))


def run_many_commands(count):
    with open(f"{CASE}/granted", "w"):
        berth("create", "w")
    # The keeper begins to watch the folders, for good, when a command first takes a while.
    berth("exec", "w", "--", "sleep", "1")
    kinds = [["exec", "w", "--", "true"]] * 7 + [["exec", "w", "--", "nonesuch"], ["fs", "read", "w", "/etc/hosts"], ["exec", "w", "--allow-read", f"{CASE}/granted", "true"]]

    def run(total):
        for number in range(total):
            assert berth(*kinds[number % len(kinds)], check=False).returncode == (127 if number % len(kinds) == 7 else 0)
        time.sleep(0.5)
        return footprint(keeper_of("w"))

    (memory, descriptors), (later_memory, later_descriptors) = run(max(count // 10, 20)), run(count)
    print(f"{memory} KiB and {descriptors} descriptors, then {later_memory} KiB and {later_descriptors}")
    assert later_descriptors == descriptors and (later_memory - memory < 256 or os.environ.get("SANITIZED"))


def run_a_crowd(count):
    def live(name):
        berth("create", name, "-e", f"NAME={name}")
        berth("exec", name, "--", "sh", "-c", "echo $NAME >/tmp/name")

    names = [f"w{number}" for number in range(count)]
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        list(pool.map(live, names))
        assert [workspace["state"] for workspace in json.loads(berth("ls", "--json").stdout)] == ["running"] * count
        assert list(pool.map(lambda name: berth("fs", "read", name, "/tmp/name").stdout.strip(), names)) == names
        list(pool.map(lambda name: berth("rm", name), names))


def work_on_files(seconds):
    """Several threads and processes keep a share's queue full, which is when a notification can get lost."""
    for number in range(2000):
        os.makedirs(f"tree/{number % 40}", exist_ok=True)
        with open(f"tree/{number % 40}/{number}", "w") as file:
            print(number, file=file)
        # Older than the index, so that git trusts the times and reads no file.
        os.utime(file.name, (1e9, 1e9))
    for step in (["init", "-q"], ["config", "core.checkStat", "minimal"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "all"]):
        subprocess.run(["git", "-C", "tree", *step], check=True)
    berth("create", "w", "-v", ".")

    def repeat(work):
        rounds, deadline = 0, time.monotonic() + seconds
        while rounds == 0 or time.monotonic() < deadline:
            rounds += 1
            work(rounds)
        return rounds

    def inside(script):
        return berth("exec", "w", "--", "sh", "-ec", script, deadline=5 * DEADLINE).stdout

    def ask_git(number):
        with open("tree/0/0", "w") as file:
            print("round", number, file=file)
        # git gives each 500 files a thread.
        assert inside("git -C tree -c core.preloadIndex=true --no-optional-locks status --porcelain") == " M 0/0\n"

    def copy_and_remove(number):
        assert inside(f"cp -r tree/{number % 39 + 1} copy; mv copy moved; cat moved/* | wc -l; rm -r moved") == "50\n"

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        statuses, copies = pool.map(repeat, [ask_git, copy_and_remove])
    print(f"{statuses} runs of git status, and {copies} copies")
    assert json.loads(berth("inspect", "w", "--json").stdout)["state"] == "running"


random.seed(os.environ.get("SEED", "1"))
try:
    {"kills": kill_at_random, "commands": run_many_commands, "crowd": run_a_crowd, "files": work_on_files}[sys.argv[1]](int(sys.argv[2]))
except BaseException:
    print("in round", read(f"{CASE}/round"), file=sys.stderr)
    raise
