"""File trees laid out as each kind of host lays out its own. The libraries are stand-ins."""

import struct

from tests.support.binaries import elf
from xlaprov.host.probe import probe_host

LIB = "/usr/lib/x86_64-linux-gnu"


def ld_cache(paths):
    """As glibc 2.32 and later write it."""
    start = 48 + 24 * len(paths)
    entries = strings = b""
    for path in paths:
        at = start + len(strings)
        entries += struct.pack("=iIIIQ", 0x303, at + path.rindex("/") + 1, at, 0, 0)
        strings += path.encode() + b"\0"
    header = struct.pack("=20sII20x", b"glibc-ld.so.cache1.1", len(paths), len(strings))
    return header + entries + strings


class Tree:
    """A Debian-like x86_64 system with glibc 2.31, no GPU and no CUDA."""

    def __init__(self, root, *, arch="x86_64", glibc="2.31"):
        self.root, self.arch = root, arch
        self.lib = f"/usr/lib/{arch}-linux-gnu"
        self.cached = []
        for folder in ("/sys/module", "/sys/bus/pci/devices"):
            self.at(folder).mkdir(parents=True)
        self.file("/bin/sh", elf(arch))
        if glibc:
            banner = f"GNU C Library stable release version {glibc}.".encode()
            versions = ["a@GLIBC_2.17", f"b@GLIBC_{glibc}"]
            self.library(f"{self.lib}/libc.so.6", exports=versions, payload=banner)
            self.library(f"{self.lib}/libstdc++.so.6", exports=["c@GLIBCXX_3.4.28"])

    def at(self, name):
        return self.root / name.lstrip("/")

    def file(self, name, content=""):
        path = self.at(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def program(self, name):
        self.file(name).chmod(0o755)

    def link(self, name, target):
        self.at(name).parent.mkdir(parents=True, exist_ok=True)
        self.at(name).symlink_to(target)

    def library(self, name, *, real=None, cached=False, **options):
        """With `real`, `name` is a link to a file of that name beside it."""
        folder, _, soname = name.rpartition("/")
        self.file(f"{folder}/{real or soname}", elf(self.arch, soname=soname, **options))
        if real:
            self.link(name, real)
        if cached:
            self.cached.append(name)
            self.file("/etc/ld.so.cache", ld_cache(self.cached))
        return self.at(name)

    def pci(self, address, vendor="0x10de", device="0x1f82", kind="0x030000", driver=None):
        folder = f"/sys/bus/pci/devices/{address}"
        for name, value in (("vendor", vendor), ("device", device), ("class", kind)):
            self.file(f"{folder}/{name}", f"{value}\n")
        if driver:
            self.link(f"{folder}/driver", f"../../../../bus/pci/drivers/{driver}")

    def nvidia_kernel(self, version="460.91.03", model="GeForce GTX 1650"):
        """What a container sees too, whether or not it was given the GPU."""
        self.pci("0000:01:00.0", driver="nvidia")
        self.file("/sys/module/nvidia/version", f"{version}\n")
        information = f"Model: \t\t {model}\nIRQ:   \t\t 139\n"
        self.file("/proc/driver/nvidia/gpus/0000:01:00.0/information", information)

    def nvidia_driver(self, version="460.91.03"):
        self.nvidia_kernel(version)
        self.file("/dev/nvidiactl")
        self.library(f"{self.lib}/libcuda.so.1", real=f"libcuda.so.{version}")

    def probe(self, answer=None, **env):
        """`answer` stands in for what the driver would say."""
        return probe_host(env, self.root, answer and (lambda *_: answer))
