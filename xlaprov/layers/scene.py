"""What an examination works with, and what it expects to find."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from xlaprov.checks.content import check_content, target_fault
from xlaprov.consumers.upstream import Provenance, provenance
from xlaprov.layers.ledger import Ledger
from xlaprov.manifest.eras import era_of
from xlaprov.model.binary import Binary
from xlaprov.model.errors import Refused
from xlaprov.model.findings import Finding, Place
from xlaprov.model.host import Host
from xlaprov.model.platform import Platform
from xlaprov.model.target import Target
from xlaprov.model.version import Version
from xlaprov.store.contents import File
from xlaprov.store.entry import Entry
from xlaprov.store.store import Store

_MOST_LINKS = 40  # As Linux allows


class Vouched(NamedTuple):
    sha256: str
    trust: str


class Opened(NamedTuple):
    """An archive that was read to its end."""

    sha256: str
    files: Mapping[str, File]
    binary: Binary | None
    faults: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Expectation:
    platform: Platform
    targets: tuple[Target, ...] = ()  # Any one of them; none at all when nothing is wanted
    because: str = ""
    version: Version | None = None
    digests: frozenset[str] = frozenset()  # The archives that may be in use; empty: any
    entry: Entry | None = None  # The very archive that is wanted, already verified
    official: bool = True
    unasked: bool = False  # The target is a lock's cpu, which nobody chose
    widest_cuda: Target | None = None  # The version's CUDA target that runs on most hosts
    digest_of: Callable[[Version, Platform, Target], Vouched | None] = lambda *_: None

    @property
    def is_chosen(self) -> bool:
        return bool(self.targets) and not self.unasked

    def check(self, binary: Binary, path: Place, fix: str) -> list[Finding]:
        met = any(not target_fault(binary, target) for target in self.targets)
        target = self.targets[0] if self.targets and not met else None
        return check_content(
            binary, self.platform, target, because=self.because, fix=fix, path=path
        )

    def claims_of(self, archive: PurePath) -> Provenance:
        """xla 0.1 keeps archives in its own folder, under paths that give no version."""
        claims = provenance(archive)
        if claims.version or not claims.kind or archive.parts[-4:-2] != ("xla", "cache"):
            return claims
        in_deps = self.version is not None and era_of(self.version).in_deps
        return claims._replace(version=self.version if in_deps else Version.of(0, 1))

    def accepts_name(self, target: Target) -> bool:
        """Plain `cuda`, as a config file asks for it, accepts any CUDA target."""
        names = (target.name, target.accelerator)
        return not self.targets or any(
            wanted.name in names or wanted.accelerator == target.name for wanted in self.targets
        )


@dataclass
class Scene:
    store: Store
    upstream_cache: Path
    env: Mapping[str, str]
    system: Host  # Its glibc and libstdc++ are what a compiled NIF is held to
    repair_command: str
    nvcc_target: Callable[[], Target | None]
    thorough: bool = True  # Hash every file of a tree, and not the library alone
    compares: bool = True  # Compare a tree with its archive at all
    root: Path = Path("/")  # An image's root folder, inside which absolute paths are meant
    ledger: Ledger = field(default_factory=Ledger)
    opened: dict[Path, Opened] = field(default_factory=dict)

    def inside(self, path: str | Path) -> Path:
        return self.root / os.path.relpath(path, "/") if os.path.isabs(path) else Path(path)

    def real(self, path: Path) -> Path:
        """`path` with its links followed, as they would be if `root` were the root."""
        if self.root == Path("/") or not path.is_relative_to(self.root):
            return Path(os.path.realpath(path))
        done, ahead, links = self.root, list(path.relative_to(self.root).parts), 0
        while ahead and links <= _MOST_LINKS:
            part = ahead.pop(0)
            if part == "..":
                done = done if done == self.root else done.parent
            elif (done / part).is_symlink():
                links += 1
                target = Path(os.readlink(done / part))
                done = self.root if target.is_absolute() else done
                ahead[:0] = target.parts[target.is_absolute() :]
            else:
                done /= part
        return done

    def identify(self, library: Path) -> Binary | str:
        """What the library is, or why it cannot be read as one."""
        from xlaprov.binary.identify import identify

        try:
            return identify(self.real(library))
        except Refused as refusal:
            return refusal.findings[0].message
