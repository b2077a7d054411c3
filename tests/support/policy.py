"""policy.py SEED: shares a random tree under random rules, and compares what a command can do with what they say."""
import os
import random
import subprocess
import sys

random.seed(sys.argv[1])
top = os.path.abspath(f"tree{sys.argv[1]}")
folders = [top]
for _ in range(10):
    folders.append(os.path.join(random.choice(folders), random.choice(["a", "ab", "a b", "é", ".git"])))
folders = sorted(set(folders))
files = [f"{folder}/file" for folder in folders]
for file in files:
    os.makedirs(os.path.dirname(file), exist_ok=True)
    with open(file, "w") as content:
        content.write("text")


def within(path, outer):
    return (path + "/").startswith(outer + "/")


hidden, protected = (random.sample(folders[1:] + files, 2) for _ in range(2))
visible = [folder for folder in folders if not any(within(folder, path) for path in hidden)]
shares = {top: "rw", **{folder: random.choice(["ro", "rw"]) for folder in random.sample(visible, min(2, len(visible))) if not folder.endswith(".git")}}


def expected(file):
    if any(within(file, path) for path in hidden):
        return ""
    share = max((folder for folder in shares if within(file, folder)), key=len)
    repositories = [folder for folder in folders if folder.endswith("/.git") and within(folder, share)]
    return "r" if shares[share] == "ro" or any(within(file, path) for path in protected + repositories) else "rw"


def stays_in_place(file):
    """A folder with a repository somewhere in it can be moved, and that repository stays read-only."""
    return any(within(file, path) for path in hidden + protected + [f"{share}/.git" for share in shares if shares[share] == "rw"]) or shares[max((folder for folder in shares if within(file, folder)), key=len)] == "ro"


options = [f"-v{folder}:{mode}" for folder, mode in shares.items()] + [f"--hide={path}" for path in hidden] + [f"--protect={path}" for path in protected]
# Afterwards every folder is moved aside where it can be, which must free none of the guarded files.
script = """exec 2>/dev/null
for file; do grep -q text "$file" && printf r; true >>"$file" && printf w; echo; done
find "$0" -depth -mindepth 1 -type d -exec python3 -c 'import os, sys, contextlib
for path in sys.argv[1:]:
    with contextlib.suppress(OSError): os.rename(path, path + ".moved")
print("tried to move", len(sys.argv) - 1)' {} +; true"""
seen = subprocess.run(["berth", "run", *options, "--", "sh", "-c", script, top, *files], check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout
assert dict(zip(files, seen.split("\n"))) == {file: expected(file) for file in files}, (options, dict(zip(files, seen.split("\n"))))
assert "tried to move" in seen, seen
assert all(os.path.exists(file) for file in files if expected(file) != "rw" and stays_in_place(file)), options
