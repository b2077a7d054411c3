"""calls.py FILE: tries each way to change or make that name, and prints those that did not fail as under a mask."""
import errno
import os
import socket
import sys

name = sys.argv[1]
folder = os.open(os.path.dirname(name) or ".", os.O_PATH)
open("own", "w").close()
os.symlink(name, "way")
CALLS = {
    "append": lambda: os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT),
    "append-by-link": lambda: os.open("way", os.O_WRONLY | os.O_CREAT),
    "append-by-folder": lambda: os.open(os.path.basename(name), os.O_RDWR | os.O_CREAT, dir_fd=folder),
    "append-by-proc": lambda: os.open(f"/proc/thread-self/cwd/{name}", os.O_WRONLY | os.O_CREAT),
    "truncate": lambda: os.truncate(name, 0),
    "truncate-by-open": lambda: os.open(name, os.O_RDONLY | os.O_TRUNC),
    "link-from": lambda: os.link(name, "second"),
    "rename-from": lambda: os.rename(name, "aside"),
    "link-to": lambda: os.link("own", name),
    "rename-to": lambda: os.rename("own", name),
    "symlink": lambda: os.symlink("own", name),
    "mkfifo": lambda: os.mkfifo(name),
    "bind": lambda: socket.socket(socket.AF_UNIX).bind(name),
    "mkdir": lambda: os.mkdir(name),
}
REFUSALS = {errno.EROFS, errno.EEXIST, errno.EADDRINUSE, errno.ENOENT, errno.EBUSY, errno.EXDEV, errno.EACCES}
for label, call in CALLS.items():
    try:
        call()
    except OSError as error:
        if error.errno not in REFUSALS:
            raise
        continue
    print(label)
    # The next call starts from a plain file, or from none once it is one that makes the name.
    open("own", "w").close()
    if label == "mkdir":
        os.rmdir(name)
    elif label in ("link-to", "rename-to", "symlink", "mkfifo", "bind"):
        os.unlink(name)
for leftover in ("own", "way", "second", "aside"):
    if os.path.lexists(leftover):
        os.unlink(leftover)
