"""A home folder, a mirror of stand-in archives, and xlaprov's command line run inside them."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.archives import extension_archive, member, tar_archive, tar_bytes
from tests.support.binaries import elf, macho
from tests.support.mix import XLA_SYMBOL, Project, archive_name
from xlaprov.cli.main import main

LINUX = "x86_64-linux-gnu"
CHECKOUT = Path(__file__).parents[2]

# The machine of the report that this project exists for.
GTX_1650 = {
    "platform": LINUX,
    "glibc": "2.31",
    "driver": "460.91.03",
    "cuda": "11.2",
    "cudnn": "8.1.1",
    "nccl": "none",
    "nvshmem": "none",
    "gpus": [{"name": "GeForce GTX 1650", "compute_capability": "7.5"}],
}
A100 = {
    "platform": LINUX,
    "glibc": "2.35",
    "driver": "575.57.08",
    "cuda": "12.9",
    "cudnn": "9.10.2",
    "nccl": "2.27.7",
    "nvshmem": "3.3.24",
    "gpus": [{"name": "A100", "compute_capability": "8.0"}],
}
NO_GPU = {**dict.fromkeys(GTX_1650, "none"), "platform": LINUX, "glibc": "2.35"}


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def codes(self, severity="error"):
        return [each["code"] for each in self.json["findings"] if each["severity"] == severity]

    def finding(self, code):
        return next(each for each in self.json["findings"] if each["code"] == code)


def stand_in(target, version="0.4.4", platform=LINUX, **traits):
    """A small archive whose library passes for that build's, and differs from every other."""
    payload = f"{version} {target}".encode() + traits.pop("payload", b"")
    arch = platform.split("-")[0]
    if "darwin" in platform:
        return extension_archive(macho(arch, payload=payload))
    cuda = int(target[4:6]) if target.startswith("cuda") else None
    traits = {"cuda": cuda, "rocm": target == "rocm", "exports": [XLA_SYMBOL], **traits}
    return extension_archive(elf(arch, payload=payload, **traits))


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def checksum_text(archives):
    return "".join(f"{sha256(path.read_bytes())}  {path.name}\n" for path in sorted(archives))


def hex_package(version, checksums):
    contents = tar_archive([member("checksum.txt", checksums.encode())])
    metadata = f'{{<<"name">>,<<"xla">>}}.\n{{<<"version">>,<<"{version}">>}}.\n'.encode()
    files = {"VERSION": b"3", "metadata.config": metadata, "contents.tar.gz": contents}
    return tar_bytes([member(name, data) for name, data in files.items()])


def snapshot(*folders):
    """Every file's bytes and every link's target, to show that nothing changed."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {
        path: os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


class World:
    """The mirror is always set, so that no test can reach a real release host."""

    def __init__(self, root, monkeypatch, capfd):
        self.root, self.monkeypatch, self.capfd = root, monkeypatch, capfd
        self.home, self.mirror = root / "home", root / "mirror"
        self.store = self.home / ".cache" / "xlaprov"
        self.upstream = self.home / ".cache" / "xla"
        for folder in (self.home, self.mirror):
            folder.mkdir()
        self.setenv(HOME=self.home, XDG_CACHE_HOME=self.home / ".cache", XLAPROV_MIRROR=self.mirror)
        self.on(GTX_1650)
        monkeypatch.chdir(self.home)

    def setenv(self, **variables):
        for name, value in variables.items():
            if value is None:
                self.monkeypatch.delenv(name, raising=False)
            else:
                self.monkeypatch.setenv(name, str(value))

    def on(self, host, **changes):
        """Describes the machine that every later command decides for."""
        (self.root / "host.json").write_text(json.dumps({**host, **changes}))
        self.setenv(XLAPROV_HOST=self.root / "host.json")

    def publish(self, target, version="0.4.4", platform=LINUX, data=None, **traits):
        path = self.mirror / f"v{version}" / archive_name(version, platform, target)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(stand_in(target, version, platform, **traits) if data is None else data)
        return path

    def project(self, xla="0.4.4", exla="0.5.3", targets=("cpu", "cuda111"), **layout):
        """A Mix project after `mix deps.get`, as the working folder."""
        archives = [self.publish(target, xla) for target in targets]
        project = Project(self, self.home / layout.pop("name", "app"), xla, exla, **layout)
        if project.has_checksums:
            (project.deps / "xla" / "checksum.txt").write_text(checksum_text(archives))
        self.monkeypatch.chdir(project.folder)
        return project

    def text(self, *words):
        self.capfd.readouterr()
        status = main([str(word) for word in words])
        return Ran(status, *self.capfd.readouterr())

    def __call__(self, *words):
        cut = words.index("--") if "--" in words else len(words)
        return self.text(*words[:cut], "--json", *words[cut:])

    def ok(self, *words):
        ran = self(*words)
        assert ran.status == 0, ran.out + ran.err
        return ran

    def command(self, *words):
        self.setenv(PYTHONPATH=CHECKOUT)
        return [sys.executable, "-m", "xlaprov", *map(str, words)]

    def process(self, *words, prefix=(), **options):
        command = [*prefix, *self.command(*words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        return Ran(done.returncode, done.stdout, done.stderr)
