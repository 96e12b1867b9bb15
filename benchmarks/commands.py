"""The commands that are compared. Each runs in a folder of its own."""

import sys
from pathlib import Path

from benchmarks.timing import Command

XLAPROV = str(Path(sys.executable).with_name("xlaprov"))
PATH_ON_MIRROR = "v0.10.0/xla_extension-0.10.0-x86_64-linux-gnu-cuda12.tar.gz"
PYTHON = [sys.executable, "-c", "pass"]

_BUILD = ["--target", "cuda12", "--xla-version", "0.10.0", "--platform", "x86_64-linux-gnu"]
_STORE = ["--host", "none", "--cache-dir", "store"]


def install(mirror: str, sha256: str) -> Command:
    return [XLAPROV, "install", *_BUILD, *_STORE, "--mirror", mirror, "--sha256", sha256]


def run(sha256: str) -> Command:
    return [XLAPROV, "run", *_BUILD, *_STORE, "--sha256", sha256, "--", "true"]


def audit() -> Command:
    return [XLAPROV, "audit", "store"]


def sha256sum() -> Command:
    return ["sh", "-c", "find store/v1/entries -type f -exec sha256sum {} +"]


def curl(mirror: str) -> Command:
    return ["sh", "-c", _curl(mirror)]


def shell(mirror: str, sha256: str) -> Command:
    check = f"echo '{sha256}  a.tar.gz' | sha256sum -c"
    return ["sh", "-c", f"{_curl(mirror)} && {check} && tar xzf a.tar.gz"]


def erl_tar(mirror: str) -> Command:
    extract = 'ok = erl_tar:extract("a.tar.gz", [compressed]), halt().'
    return ["sh", "-c", f"{_curl(mirror)} && erl -noshell -eval '{extract}'"]


def pooch(mirror: str, sha256: str) -> Command:
    arguments = f"'{mirror}/{PATH_ON_MIRROR}', '{sha256}', path='.', processor=pooch.Untar()"
    return [sys.executable, "-c", f"import pooch; pooch.retrieve({arguments})"]


def _curl(mirror: str) -> str:
    return f"curl -fsS -o a.tar.gz {mirror}/{PATH_ON_MIRROR}"
