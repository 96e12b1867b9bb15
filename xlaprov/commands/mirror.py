"""`mirror`: verified archives in a folder that any file server can serve."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xlaprov.commands import digests
from xlaprov.commands.context import Context, absolute_path
from xlaprov.commands.drift import lock_excludes
from xlaprov.commands.named import builds_named, each_of, runtimes_for, with_digest
from xlaprov.commands.provision import fetch_build, fetch_wheel
from xlaprov.commands.result import Result
from xlaprov.commands.selection import catalog_for
from xlaprov.commands.settings import PathLike, Settings
from xlaprov.commands.wanted import wanted_in
from xlaprov.consumers import hex
from xlaprov.inputs.table import Table
from xlaprov.model.build import Build
from xlaprov.model.digest import parse_digest
from xlaprov.model.errors import FetchError, Refused, bad_input
from xlaprov.model.findings import Code, Finding, Severity, error, note, warning
from xlaprov.model.platform import Platform
from xlaprov.model.target import CPU, Target
from xlaprov.model.version import Version
from xlaprov.store.export import copy_file
from xlaprov.store.obtain import Obtained
from xlaprov.store.plain import write_file
from xlaprov.store.verify import hash_file

if TYPE_CHECKING:
    from typing_extensions import Unpack

FORMAT = 1
_MARKER = "xlaprov-mirror.json"


class MirroredFile(NamedTuple):
    path: str  # Within the mirror
    sha256: str
    size: int
    added: bool


@dataclass(frozen=True)
class Mirroring(Result):
    folder: Path
    files: tuple[MirroredFile, ...]

    def details(self) -> dict[str, object]:
        return {"mirror": {"path": str(self.folder), "files": [f._asdict() for f in self.files]}}


def mirror(
    folder: PathLike,
    *,
    xla_versions: Sequence[str] = (),
    targets: Sequence[str] = (),
    platforms: Sequence[str] = (),
    repair: bool = False,
    **settings: Unpack[Settings],
) -> Mirroring:
    """The lock's builds, or those that are named. What is there already is checked, not fetched."""
    versions = each_of("xla_version", xla_versions or settings.get("xla_version"), Version.parse)
    names = each_of("target", targets or settings.get("target"), Target.parse)
    places = each_of("platform", platforms or settings.get("platform"), Platform.parse)
    context = Context({**settings, "xla_version": None, "target": None, "platform": None})
    builds = _builds(context, versions, names, places)
    for path, number in Counter(build.mirror_path for build in builds).items():
        if number > 1:
            message = f"{number} builds would share the mirror's {path}"
            raise bad_input(message, "give each its own `filename` in the manifest")
    sha256 = context.read.value("sha256", parse_digest)
    if sha256 and len(builds) != 1:
        raise bad_input(
            "--sha256 is the digest of one build", "name one version, target and platform"
        )
    runtimes = runtimes_for(context, builds) if wanted_in(context).with_runtime else []
    shelf = _Shelf(absolute_path(folder), repair)
    for build in builds:
        pinned, trust = with_digest(context, build, sha256)
        shelf.stock(pinned.mirror_path, pinned.sha256 or "", partial(fetch_build, context, pinned))
        if trust == digests.FIRST_USE:
            message = f"nothing independent vouches for the digest of {pinned.name}"
            shelf.findings.append(warning(Code.UNPINNED, message, "run `xlaprov lock`"))
    for version in sorted({build.version for build in builds if digests.has_checksums(build)}):
        _stock_package(context, shelf, version)
    for wheel in sorted({wheel for runtime in runtimes for wheel in runtime.wheels}):
        shelf.stock(wheel.mirror_path, wheel.sha256, partial(fetch_wheel, context, wheel))
    return Mirroring(context.graded(shelf.findings), shelf.folder, tuple(shelf.files))


class _Shelf:
    def __init__(self, folder: Path, repair: bool) -> None:
        self.folder, self.repair = folder, repair
        self.files: list[MirroredFile] = []
        self.findings: list[Finding] = []
        if (folder / _MARKER).is_file():
            Table.read_json(folder / _MARKER, "mirror's marker").require_format(FORMAT)

    def stock(self, name: str, sha256: str, get: Callable[[], Obtained | bytes]) -> None:
        path = self.folder / name
        found = hash_file(path) if path.is_file() else None
        message = f"expected SHA-256 {sha256}, found {found or 'no regular file'}"
        if found != sha256 and os.path.lexists(path) and not self.repair:
            fix = "run this again with --repair"
            self.findings.append(error(Code.DIGEST_MISMATCH, message, fix, path))
            return
        if found != sha256:
            self._put(path, get(), message)
        self.files.append(MirroredFile(name, sha256, path.stat().st_size, found != sha256))

    def _put(self, path: Path, source: Obtained | bytes, fault: str) -> None:
        if os.path.lexists(path):
            aside = path.rename(path.with_name(f".{path.name}.set-aside-{os.urandom(4).hex()}"))
            self.findings.append(note(Code.DIGEST_MISMATCH, f"set aside: {fault}", "", aside))
        write_file(self.folder / _MARKER, json.dumps({"format": FORMAT}).encode() + b"\n")
        if isinstance(source, bytes):
            write_file(path, source)
        else:
            self.findings += source.findings
            copy_file(source.entry.archive, path)


def _stock_package(context: Context, shelf: _Shelf, version: Version) -> None:
    """Every digest is known by now, so a package that cannot be had only warns."""
    get = partial(digests.hex_package, context, version)
    try:
        checksum = digests.package_checksum(context, version) or hashlib.sha256(get()).hexdigest()
        shelf.stock(hex.package_path(version), checksum, get)
    except (FetchError, Refused) as failure:
        message = (
            f"without the Hex package of xla {version}, clients need a lock or its checksum.txt"
        )
        shelf.findings.append(
            warning(Code.NOT_INSTALLED, message, "run `mix deps.get`, then this again")
        )
        shelf.findings += [each.at_most(Severity.WARNING) for each in failure.findings]


def _builds(
    context: Context, versions: list[Version], targets: list[Target], platforms: list[Platform]
) -> list[Build]:
    wanted = wanted_in(context)
    artifact = context.read.value("artifact", str) and wanted.artifact
    pinned = [
        build
        for build in (context.lock.builds if context.lock else ())
        if artifact in (None, build.artifact)
        and all(
            not named or {*named} & {*build.identity} for named in (versions, targets, platforms)
        )
    ]
    served = {part for build in pinned for part in build.identity}
    if pinned and served >= {*versions, *targets, *platforms}:
        return [_with_needs(context, build) for build in pinned]
    if context.locked:
        message = "the lock does not pin all that was named"
        context.refuse_errors(lock_excludes(context, wanted) or [error(Code.LOCK_DRIFT, message)])
    if not (versions or targets or platforms):
        fix = "run `xlaprov lock` first, or name builds with --xla-version, --target and --platform"
        raise bad_input("there is no lock here to say what the mirror should hold", fix)
    default = [wanted.version.value if wanted.version else None]
    places, releases = platforms or [context.platform], versions or default
    offered = [
        build.target
        for version in releases
        for build in catalog_for(context, wanted.artifact, version, fetch=True).builds
        if build.version == version and build.platform in places
    ]
    names = targets or list(dict.fromkeys(offered)) or [CPU]
    return builds_named(context, wanted.artifact, releases, places, names)


def _with_needs(context: Context, pin: Build) -> Build:
    catalog = catalog_for(context, pin.artifact, pin.version)
    return catalog.find(pin.version, pin.platform, pin.target) or pin
