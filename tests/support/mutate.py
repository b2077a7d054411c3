"""mutate.py SEED COUNT: makes COUNT random changes below the current directory."""
import os
import random
import shutil
import sys

random.seed(int(sys.argv[1]))
NAMES = ["a", "b", "c d", "é", 'q"\t']


def some_path():
    return os.path.join(*random.choices(NAMES, k=random.randint(1, 3)))


def remove(path):
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def write(path):
    text = "".join(f"{random.randint(0, 3)}\n" for _ in range(random.randint(0, 9))).encode()
    with open(path, random.choice(["wb", "ab"])) as file:
        file.write(random.choice([text, text, text + b"no newline", b"\0" + text]))


ACTIONS = [
    write,
    write,
    write,
    os.makedirs,
    os.makedirs,
    remove,
    lambda path: (remove(path), os.mkdir(path)),
    lambda path: (remove(path), write(path)),
    lambda path: (remove(path), os.symlink("/nowhere/" + some_path(), path)),
    lambda path: os.chmod(path, 0o755 if os.path.isdir(path) else random.choice([0o755, 0o644])),
    lambda path: os.rename(path, some_path()),
]

for _ in range(int(sys.argv[2])):
    try:
        random.choice(ACTIONS)(some_path())
    except OSError:
        pass
