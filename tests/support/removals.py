"""removals.py: tries to remove, by each roundabout path, a file of the user's in inner/ and one of its own.

It prints each path that did not keep the first and remove the second. /tmp has a decoy of each name, which the guard
would judge if it took the wrong thread's descriptor.
"""
import ctypes
import os
import threading

PR_SET_DUMPABLE = 4
CLOSE_RANGE_UNSHARE = 2
SYS_CLOSE_RANGE = 436
libc = ctypes.CDLL(None, use_errno=True)
inner = os.path.abspath("inner")
pid = os.getpid()


def try_removing(*folders, **where):
    for folder in folders:
        open(f"{inner}/own", "w").close()
        try:
            os.unlink(f"{folder}/users", **where)
            print("removed the user's by", folder)
            open(f"{inner}/users", "w").close()
        except PermissionError:
            pass
        try:
            os.unlink(f"{folder}/own", **where)
        except OSError as error:
            print("kept its own by", folder, error)


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def from_second_thread():
    task = f"task/{threading.get_native_id()}"
    try_removing("/proc/thread-self/cwd", f"/proc/{pid}/{task}/cwd", f"/proc/self/{task}/cwd", "/proc/thread-self/../../cwd")


def with_own_descriptors():
    libc.syscall(SYS_CLOSE_RANGE, 999, 999, CLOSE_RANGE_UNSHARE)
    os.dup2(fd, decoy_fd)
    os.dup2(os.open("/tmp", os.O_PATH), fd)
    try_removing(f"/proc/thread-self/fd/{decoy_fd}", f"/proc/self/fd/{fd}", f"/dev/fd/{fd}")
    try_removing(".", dir_fd=decoy_fd)


for name in ("users", "own"):
    open(f"/tmp/{name}", "w").close()
os.symlink("/proc/thread-self/cwd", "/tmp/cwd")
os.symlink("../proc", "/tmp/proc")
os.chdir(inner)
fd = os.open(".", os.O_PATH)
decoy_fd = os.open("/tmp", os.O_PATH)
try_removing("/proc/thread-self/cwd", "/proc/self/cwd", f"/proc/{pid}/cwd", f"/proc/self/root{inner}", "/proc/./self/cwd")
try_removing("/tmp/cwd", "/tmp/proc/self/cwd", f"/proc/self/../{pid}/cwd", "/proc/net/../cwd", f"/dev/fd/{fd}", "/dev/fd/../cwd")
in_thread(from_second_thread)
in_thread(with_own_descriptors)
os.chdir("/proc")
try_removing(f"self/fd/{fd}", f"thread-self/fd/{fd}", f"{pid}/fd/{fd}", f"..{inner}")
os.chdir("self/fd")
try_removing(str(fd))
libc.prctl(PR_SET_DUMPABLE, 0)
try_removing(f"/dev/fd/{fd}", f"/proc/thread-self/fd/{fd}")
try_removing(".", dir_fd=fd)
print("tried all")
