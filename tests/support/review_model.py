"""review_model.py RUNS: takes random steps in a review share and in a plain folder, and compares the two.

Each run has a seed of its own, counted up from SEED. The model allows only for what overlayfs forces: a host's hard
links split when one is changed, and a host's folder cannot be renamed. A new link to a host's file is also a file of
its own to overlayfs, so a chmod does not reach the other name's permission checks, and neither can replace the other.
"""
import concurrent.futures
import errno
import glob
import json
import os
import random
import stat
import subprocess
import sys

import review_steps
from review_steps import FILE_MODES, READ_ONLY, read_tree, remove, statuses, take_step, write

NAMES = ["a", "b", "c d", 'é"']
ACTIONS = ["write"] * 4 + ["append", "append", "mkdir", "mkdir", "remove", "remove", "rename", "rename", "link", "link",
                           "chmod", "symlink", "to file", "to folder", "rewrite"]
DEADLINE = 120


def hard_links(root):
    groups = {}
    for path, status in statuses(root).items():
        if stat.S_ISREG(status.st_mode):
            groups.setdefault(status.st_ino, set()).add(path)
    return {inode: paths for inode, paths in groups.items() if len(paths) > 1}


def destroy(root):
    for path, status in statuses(root).items():
        if stat.S_ISDIR(status.st_mode):
            os.chmod(os.path.join(root, path), 0o700)
    remove(root)


def make_tree(root, tree, groups):
    os.mkdir(root)
    first = {path: min(group) for group in groups for path in group}
    for path, (mode, content) in sorted(tree.items()):
        full = os.path.join(root, path)
        if stat.S_ISDIR(mode):
            os.mkdir(full)
        elif stat.S_ISLNK(mode):
            os.symlink(content, full)
        elif first.get(path, path) != path:
            os.link(os.path.join(root, first[path]), full)
        else:
            write(full, content)
    for path, (mode, _) in tree.items():
        if not stat.S_ISLNK(mode):
            os.chmod(os.path.join(root, path), stat.S_IMODE(mode))


def is_within(path, folder):
    return path == folder or path.startswith(folder + "/")


def above(path):
    return [path[:index] for index, letter in enumerate(path) if letter == "/"]


def is_folder(tree, path):
    return path in tree and stat.S_ISDIR(tree[path][0])


def differences(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def graft(tree, source, top):
    """`tree` with what `source` has at and below `top`, and with the folders that this needs."""
    result = {path: node for path, node in tree.items() if not is_within(path, top)}
    result.update({path: node for path, node in source.items() if is_within(path, top)})
    result.update({path: source[path] for path in above(top) if top in source and not is_folder(tree, path)})
    return result


def same(got, expected, what):
    wrong = {path: (got.get(path), expected.get(path)) for path in differences(got, expected)}
    assert not wrong, f"{what}; (got, expected): {wrong}"


class Run:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name = f"model-{seed}"
        self.host, self.plain = (f"{os.environ['CASE']}/{side}-{seed}" for side in ("host", "plain"))
        self.history = []
        self.server = None
        self.shown = None  # the tree at the last diff, until an apply
        self.visited = set()  # what the sandbox may have copied up since the last whole apply
        self.host_links = set()

    def berth(self, command, *arguments, expected=(0,)):
        self.history.append([command, *arguments])
        done = subprocess.run(["berth", command, self.name, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, timeout=DEADLINE)
        assert done.returncode in expected, f"status {done.returncode}: {done.stderr}"
        return done

    def ask(self, request):
        if not self.server:
            command = ["berth", "exec", self.name, "-w", "/", "--", "/usr/bin/python3", "-SB", "/steps.py"]
            self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print(json.dumps(request), file=self.server.stdin, flush=True)
        return json.loads(self.server.stdout.readline())

    def end_server(self):
        if self.server:
            self.server.communicate(timeout=DEADLINE)
        self.server = None

    def some_step(self, root):
        def some_path():
            there = sorted(statuses(root))
            fresh = os.path.join(*self.random.choices(NAMES, k=self.random.choice([1, 1, 2])))
            folders = [os.path.join(path, self.random.choice(NAMES)) for path in there if os.path.isdir(os.path.join(root, path))]
            return self.random.choice(self.random.choice([there, there, folders, []]) or [fresh])
        return [self.random.choice(ACTIONS), some_path(), some_path(), self.random.choice(["x", "y", "xy", "x\ny"])]

    def trips_over_a_link(self, action, path, other, text):
        group = next((paths for paths in hard_links(self.plain).values() if path in paths), set())
        if action == "chmod" and group:
            return READ_ONLY in (FILE_MODES[len(text) % 3], stat.S_IMODE(os.stat(os.path.join(self.plain, path)).st_mode))
        return action == "rename" and other in group

    def work_inside(self):
        for _ in range(self.random.randint(1, 8)):
            step = self.some_step(self.plain)
            if self.trips_over_a_link(*step):
                continue
            self.history.append(step)
            self.visited.update(step[1:3])
            result = self.ask(step)
            if result != errno.EXDEV or not os.path.isdir(os.path.join(self.plain, step[1])):
                assert bool(result) == bool(take_step(self.plain, step)), f"errno {result} inside"

    def check_view(self):
        same(self.ask(None), read_tree(self.plain), "the sandbox sees another tree")

    def start_over_from(self, tree, groups):
        """After a new mount, files that need no change are the host's, whose links split."""
        upper = glob.glob(os.path.expanduser(f"~/.local/state/berth/workspaces/{self.name}/review/*/upper"))[0]
        on_host = hard_links(self.host)
        kept = []
        for group in groups:
            if any(os.path.lexists(os.path.join(upper, path)) for path in group):
                kept.append(group)
            else:
                assert len(group) < 2 or any(group <= paths for paths in on_host.values()), f"the link {group} is lost"
        self.host_links |= on_host.keys()
        destroy(self.plain)
        make_tree(self.plain, tree, [group for group in kept if group])

    def remount(self):
        self.end_server()
        self.berth("stop")
        self.berth("start")

    def restart(self):
        self.remount()
        self.start_over_from(read_tree(self.plain), hard_links(self.plain).values())

    def diff(self):
        listed = {change["path"] for change in json.loads(self.berth("diff", "--json").stdout)}
        self.shown, host = read_tree(self.plain), read_tree(self.host)
        expected = differences(self.shown, host)
        linked = set().union(*hard_links(self.plain).values(), *hard_links(self.host).values())
        assert listed <= expected | linked, f"listed without a change: {listed - expected}"
        unlisted = {path for path in expected - listed if not any(is_within(other, path) for other in listed)}
        assert not unlisted, f"not listed: {unlisted}"

    def apply(self):
        tree, before = read_tree(self.plain), read_tree(self.host)
        if self.shown is not None:
            unseen = differences(tree, self.shown)
            if self.berth("apply", expected=(125,) if unseen else (0, 125)).returncode:
                same(read_tree(self.host), before, "a refused apply wrote")
                self.diff()
        self.berth("apply")
        self.shown, self.visited = None, set()
        same(read_tree(self.host), tree, "the host has another tree")
        on_host, inside = hard_links(self.host), hard_links(self.plain).values()
        assert all(any(group <= paths for paths in on_host.values()) for group in inside), f"{inside} but {on_host}"
        assert all(paths in inside or inode in self.host_links for inode, paths in on_host.items()), f"{on_host} but {inside}"

    def some_change(self):
        changed = sorted(differences(read_tree(self.plain), read_tree(self.host)))
        return self.random.choice(changed) if changed else None

    def apply_some(self):
        if self.shown is not None:
            self.diff()
        if path := self.some_change():
            expected = graft(read_tree(self.host), read_tree(self.plain), path)
            self.berth("apply", path)
            self.shown = None
            same(read_tree(self.host), expected, "the host has another tree")

    def discard_some(self):
        if self.shown is not None:
            self.diff()
        if not (path := self.some_change()):
            return
        tree, host = read_tree(self.plain), read_tree(self.host)
        if any(folder in tree and not is_folder(tree, folder) for folder in above(path)):
            assert "cannot come back" in self.berth("discard", path, expected=(125,)).stderr
            return
        self.berth("discard", path)
        groups = [{other for other in group if not is_within(other, path)} for group in hard_links(self.plain).values()]
        self.start_over_from(graft(tree, host, path), groups)
        same(read_tree(self.host), host, "a discard wrote")
        if self.shown is not None:
            self.shown = read_tree(self.plain)

    def edit_on_host(self):
        """Returns the paths that were touched. A folder counts only if it was replaced."""
        def stamps():
            return {path: stat.S_ISDIR(status.st_mode) or (status.st_ino, status.st_ctime_ns)
                    for path, status in statuses(self.host).items()}
        before, named = stamps(), set()
        for _ in range(self.random.randint(1, 3)):
            step = self.some_step(self.host)
            self.history.append(["host", *step])
            take_step(self.host, step)
            named |= set(step[1:3]) if step[0] == "rename" else set()
        return differences(before, stamps()) | named

    def merge_with_host(self):
        """The host changes files too. Either both sides' changes are there afterwards, or only the host's."""
        tree, base = read_tree(self.plain), read_tree(self.host)
        changed = differences(tree, base)
        mine = changed | self.visited | set().union(*hard_links(self.plain).values(), *hard_links(self.host).values())
        touched = self.edit_on_host()
        host = read_tree(self.host)
        merged = {path: node for path, node in host.items() if path not in changed}
        merged.update({path: tree[path] for path in changed if path in tree})
        clash = any(host.get(path) not in (base.get(path), tree.get(path)) for path in changed)
        orphans = any(not is_folder(merged, folder) for path in merged for folder in above(path))
        near = any(is_within(one, other) or is_within(other, one) for one in mine for other in touched)
        near |= bool(mine & differences(base, host))
        if self.random.random() < 0.3:
            self.remount()
        if self.shown is not None or self.random.random() < 0.3:
            self.berth("diff")
        if self.berth("apply", expected=(125,) if clash or orphans else (0, 125) if near else (0,)).returncode == 0:
            same(read_tree(self.host), merged, "the changes were not merged")
        else:
            same(read_tree(self.host), host, "a refused apply wrote")
            self.resolve(tree, changed, host)
        self.remount()
        assert self.berth("diff").stdout == ""
        self.berth("apply")
        self.shown, self.visited = None, set()
        self.start_over_from(read_tree(self.host), [])

    def resolve(self, tree, changed, host):
        if self.random.random() < 0.5:
            self.berth("discard")
            same(read_tree(self.host), host, "a discard wrote")
            return
        self.berth("apply", "--force")
        forced = read_tree(self.host)
        same({path: forced.get(path) for path in changed}, {path: tree.get(path) for path in changed}, "not forced")

    def run(self):
        os.mkdir(self.host)
        for _ in range(30):
            take_step(self.host, self.some_step(self.host))
        make_tree(self.plain, read_tree(self.host), [])
        self.host_links = set(hard_links(self.host))
        self.history.append({"start": read_tree(self.host), "links": str(hard_links(self.host))})
        self.berth("create", "-v", f"{self.host}:/work:review", "-v", f"{review_steps.__file__}:/steps.py:ro")
        events = [self.apply, self.apply, self.apply_some, self.discard_some, self.diff, self.restart, self.merge_with_host]
        for event in [*self.random.choices(events, k=6), self.apply]:
            self.work_inside()
            self.check_view()
            event()
            self.check_view()
        self.end_server()
        self.berth("rm")
        destroy(self.host)
        destroy(self.plain)


def run_one(seed):
    run = Run(seed)
    try:
        run.run()
    except AssertionError as failure:
        run.end_server()
        print(f"SEED={seed}: {failure}\n{run.history}", file=sys.stderr)
        return False
    return True


first, runs = int(os.environ.get("SEED", "1")), int(sys.argv[1])
# Two at once, since each spends half of its time waiting for the disk.
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    failed = list(pool.map(run_one, range(first, first + runs))).count(False)
sys.exit(f"{failed} of {runs} runs differ" if failed else 0)
