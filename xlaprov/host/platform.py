"""The running system. Every command imports this, so it imports little."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping

from xlaprov.model.errors import NoMatchingBuild
from xlaprov.model.findings import Code, error
from xlaprov.model.platform import Platform
from xlaprov.model.version import Version

_ARCHES = {"arm64": "aarch64", "amd64": "x86_64"}


def current_platform() -> Platform:
    if sys.platform in ("win32", "cygwin", "msys"):
        message = "no XLA build is published for native Windows"
        fix = "run xlaprov inside WSL 2 (`wsl --install`), where the Linux builds use the GPU too"
        raise NoMatchingBuild(error(Code.NO_PREBUILT_FOR_PLATFORM, message, fix))
    system = os.uname()
    name = system.sysname.lower()
    libc = ("gnu" if current_glibc() else "musl") if name == "linux" else None
    return Platform(_ARCHES.get(system.machine, system.machine), name, libc)


def current_glibc() -> Version | None:
    try:
        name, _, number = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")
        # A development build calls itself 2.41.9000.
        return Version.of(*Version.parse(number).parts[:2]) if name == "glibc" else None
    except (AttributeError, OSError, ValueError):
        return None


def current_glibcxx(env: Mapping[str, str] = os.environ) -> Version | None:
    """The newest GLIBCXX_ version of the libstdc++ that a program started with `env` gets."""
    from xlaprov.host.machine import Machine
    from xlaprov.host.search import Search
    from xlaprov.host.system import glibcxx_of

    platform = current_platform()
    return glibcxx_of(Search(Machine(env), platform.arch)).value if platform.libc else None
