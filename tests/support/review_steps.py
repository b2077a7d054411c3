"""The steps of review_model.py. As a program, it takes those on its input in /work, and prints each result."""
import json
import os
import stat
import sys

READ_ONLY = 0o444
FILE_MODES = [0o755, 0o644, READ_ONLY]


def remove(path):
    if os.path.isdir(path) and not os.path.islink(path):
        for name in sorted(os.listdir(path)):
            remove(os.path.join(path, name))
        os.rmdir(path)
    else:
        os.unlink(path)


def write(path, text, how="w"):
    with open(path, how) as file:
        file.write(text)


def perform(action, path, other, text):
    if action in ("to file", "to folder", "symlink") and os.path.lexists(path):
        remove(path)
    if action in ("write", "to file"):
        write(path, text)
    elif action == "append":
        write(path, text, "a")
    elif action in ("mkdir", "to folder"):
        os.makedirs(path)
    elif action == "symlink":
        os.symlink("/nowhere/" + text, path)
    elif action == "remove":
        remove(path)
    elif action == "rename":
        os.rename(path, other)
    elif action == "link" and stat.S_ISREG(os.lstat(path).st_mode) and path != other:
        if os.path.isfile(other):
            os.unlink(other)
        os.link(path, other)
    elif action == "rewrite":
        with open(path) as file:
            text = file.read()
        os.unlink(path)
        write(path, text)
    elif action == "chmod":
        modes = [0o755, 0o700, 0o555] if os.path.isdir(path) else FILE_MODES
        os.chmod(path, modes[len(text) % 3])


def take_step(root, step):
    """Returns the errno."""
    action, path, other, text = step
    try:
        perform(action, os.path.join(root, path), os.path.join(root, other), text)
        return 0
    except OSError as error:
        return error.errno


def statuses(root, path=""):
    found = {}
    for name in os.listdir(os.path.join(root, path)):
        inner = os.path.join(path, name)
        found[inner] = os.lstat(os.path.join(root, inner))
        if stat.S_ISDIR(found[inner].st_mode):
            found.update(statuses(root, inner))
    return found


def read_tree(root):
    """Each path's mode and content."""
    tree = {}
    for path, status in statuses(root).items():
        content = None
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(os.path.join(root, path))
        elif stat.S_ISREG(status.st_mode):
            with open(os.path.join(root, path)) as file:
                content = file.read()
        tree[path] = [status.st_mode, content]
    return tree


if __name__ == "__main__":
    for line in sys.stdin:
        step = json.loads(line)
        print(json.dumps(take_step("/work", step) if step else read_tree("/work")), flush=True)
