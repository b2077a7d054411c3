"""saves.py COUNT FILE...: saves each file COUNT times in each way that an editor or a deployment does.

New versions are written in $CASE, out of the sandbox's sight. For a file in a folder, one way is to swap the folder.
In the end it prints for each file how many of its versions someone else has written to.
"""
import collections
import os
import resource
import shutil
import sys
import time

TEXT = b"secret\n"
STAGE = os.path.join(os.environ["CASE"], "stage")
versions = []


def write(path, name):
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    os.write(descriptor, TEXT)
    versions.append((name, descriptor))


def by_rename(name):
    write(STAGE, name)
    os.rename(STAGE, name)


def by_deleting(name):
    os.unlink(name)
    time.sleep(0.0005)
    write(name, name)


def by_swapping_the_folder(name):
    folder, file = os.path.split(name)
    if not folder:
        return
    os.mkdir(STAGE)
    write(os.path.join(STAGE, file), name)
    os.rename(folder, STAGE + ".old")
    os.rename(STAGE, folder)
    shutil.rmtree(STAGE + ".old", ignore_errors=True)


hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
names = sys.argv[2:]
for save in (by_rename, by_deleting, by_swapping_the_folder):
    for _ in range(int(sys.argv[1])):
        for name in names:
            save(name)
        time.sleep(0.002)
changed = collections.Counter(name for name, descriptor in versions if os.pread(descriptor, 99, 0) != TEXT)
for name in names:
    print(name, changed[name])
