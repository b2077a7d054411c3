"""The baselines of the VM: plain QEMU with the distribution's kernel, and busybox as its init."""
import glob
import os
import shutil
import socket
import subprocess
import time

INIT = """#!/bin/busybox sh
[ -z "$leave" ] || /bin/busybox reboot -f
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
cd /modules; for module in $(cat base.list serial.list | awk '!seen[$0]++'); do insmod $module; done
mkdir /host; mount -t virtiofs default /host; mount -t virtiofs coherent /host/mnt
mount -t tmpfs tmp /host/tmp; mount -t devtmpfs dev /host/dev; mount -t proc proc /host/proc
until [ -e /dev/vport0p1 -o -e /dev/vport1p1 -o -e /dev/vport2p1 ]; do sleep 0.1; done
exec chroot /host /bin/sh -c 'exec <>$(echo /dev/vport*p1) >&0; export PATH=/usr/bin HOME=/tmp; cd /mnt
    while read -r line; do eval "$line" </dev/null; echo $?; done'
"""


def run(script):
    subprocess.run(["sh", "-ec", script], check=True, timeout=600, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


class PlainGuest:
    def __init__(self, berth, folder, accel):
        self.folder, self.accel, self.children = folder, accel, []
        self.probe = os.path.join(os.path.dirname(berth), "tests/probe")
        own_cache = {**os.environ, "XDG_CACHE_HOME": folder}
        subprocess.run([berth, "image", "build"], env=own_cache, check=True, timeout=600, capture_output=True)
        self.cpus = subprocess.check_output([berth, "run", "--backend", "vm", "--accel", accel, "--", "nproc"], text=True, timeout=600).strip()
        self.guest = os.path.realpath(f"{folder}/berth/guest/current")
        package = os.path.basename(self.guest).split("_")[0]
        os.makedirs(f"{folder}/root/bin")
        shutil.copy(shutil.which("busybox"), f"{folder}/root/bin")
        with open(f"{folder}/root/init", "w") as init:
            init.write(INIT)
        run(f"""cd {folder}; apt-get -qq download {package}; dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards '*vmlinuz*'
                chmod +x root/init; (cd root; find . | busybox cpio -o -H newc) >small.cpio; cat {self.guest}/modules-*.cpio small.cpio >full.cpio""")

    def qemu(self, machine, kernel, initramfs, parameters):
        return ["qemu-system-x86_64", "-M", machine, "-accel", self.accel, "-cpu", "max", "-smp", self.cpus, "-m", "4G",
                "-nodefaults", "-display", "none", "-no-reboot", "-serial", "null", "-kernel", kernel, "-initrd", f"{self.folder}/{initramfs}",
                "-append", f"console=ttyS0 quiet panic=-1 {parameters}"]

    def boot_and_leave(self):
        return self.qemu("q35", glob.glob(f"{self.folder}/**/vmlinuz*", recursive=True)[0], "small.cpio", "leave=1")

    def serve(self, tag, source, coherent):
        path = f"{self.folder}/{tag}.socket"
        if os.path.exists("/usr/libexec/virtiofsd") and not os.path.islink("/usr/libexec/virtiofsd"):
            daemon = ["/usr/libexec/virtiofsd", f"--shared-dir={source}", "--sandbox=none"] + ["--cache=never", "--allow-mmap"] * coherent
        else:
            daemon = [self.probe, "as-file-server", "/usr/lib/qemu/virtiofsd", "-o", f"source={source},sandbox=chroot" + ",timeout=0" * coherent]
        self.start("bwrap --unshare-user --uid 0 --gid 0 --cap-add ALL --die-with-parent --dev-bind / / --tmpfs /run".split()
                   + daemon + ["--rlimit-nofile=0", f"--socket-path={path}"])
        for _ in range(100):
            time.sleep(0 if os.path.exists(path) else 0.1)
        return ["-chardev", f"socket,id={tag},path={path}", "-device", f"vhost-user-fs-device,chardev={tag},tag={tag}"]

    def start(self, argv):
        self.children.append(subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    def boot(self, project):
        """The host's root is a share at default settings, and the project one at the daemon's coherent settings."""
        if self.children:
            return
        listener = socket.create_server(f"{self.folder}/agent", family=socket.AF_UNIX)
        listener.settimeout(60)
        self.start(self.qemu("microvm,memory-backend=ram", f"{self.guest}/vmlinux", "full.cpio", "mitigations=off" * (self.accel == "tcg"))
                   + "-bios qboot.rom -global virtio-mmio.force-legacy=false -object memory-backend-memfd,id=ram,size=4G,share=on".split()
                   + ["-chardev", f"socket,id=agent,path={self.folder}/agent", "-device", "virtio-serial-device", "-device", "virtserialport,chardev=agent"]
                   + self.serve("default", "/", False) + self.serve("coherent", project, True))
        self.channel = listener.accept()[0]
        self.channel.settimeout(600)

    def run(self, line):
        self.channel.sendall(f"{line}\n".encode())
        while not (block := self.channel.recv(1 << 20)).endswith(b"\n"):
            assert block
        assert block.endswith(b"0\n"), (line, block[-200:])

    def close(self):
        for child in reversed(self.children):
            child.kill()
            child.wait()
