"""Getting a selected build, and its runtime, into the store and into upstream's cache."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from xlaprov.checks.content import check_content
from xlaprov.commands.context import Context
from xlaprov.commands.own_archive import UNSEEN
from xlaprov.commands.placement import Placement
from xlaprov.fetch.sources import Source, WheelSpec, source_at, sources_for
from xlaprov.model.binary import Binary
from xlaprov.model.build import LIBRARY_PATTERNS, PJRT, Build
from xlaprov.model.errors import FetchError, LocalIOError, Refused
from xlaprov.model.findings import Code, Finding, error
from xlaprov.model.runtime import Runtime, Wheel, WheelName
from xlaprov.model.size import size_in_words
from xlaprov.store.entry import REPAIR, Entry
from xlaprov.store.export import check_copy
from xlaprov.store.obtain import Item, Obtained, obtain
from xlaprov.store.store import Store

_LICENCES = "NVIDIA's licences apply; each wheel holds its own"


@dataclass(frozen=True)
class Provision:
    """A verified build on this machine, in the store or in a copy."""

    build: Build
    entry: Entry
    placement: Placement
    runtime: Runtime | None = None
    runtime_folder: Path | None = None

    @property
    def binary(self) -> Binary:
        assert self.entry.binary
        return self.entry.binary

    @property
    def library(self) -> Path:
        assert self.entry.library
        return self.entry.library


def item_of(build: Build) -> Item:
    pattern = LIBRARY_PATTERNS[build.artifact]
    return Item(build.key, build.filename, build.sha256, build.size, pattern)


def content_faults(build: Build, binary: Binary) -> list[Finding]:
    if build.own:
        fix = "name the right archive, or the --target and --platform that it was built for"
    else:
        fix = f"whatever serves {build.filename} has the wrong file; fetch it from elsewhere"
    target = None if build.target == UNSEEN else build.target
    return check_content(binary, build.platform, target, because="as asked", fix=fix, path=None)


def fetch_build(
    context: Context,
    build: Build,
    *,
    placed: Path | None = None,
    repair: bool = False,
    inspect: Callable[[Binary], None] = lambda binary: None,
) -> Obtained:
    """`placed` is upstream's copy, if any. `inspect` may raise, before anything is published."""

    def accept(binary: Binary) -> list[Finding]:
        faults = content_faults(build, binary)
        if not faults:
            inspect(binary)
        return faults

    adopted = placed if placed and _can_adopt(context, build, placed, repair) else None
    obtained = obtain(
        context.store,
        item_of(build),
        [source_at(context.network, str(adopted))] if adopted else _sources(context, build),
        accept=accept,
        repair=repair,
        record=build.local_path is None,
        progress=context.progress,
    )
    if build.sha256 and not (obtained.cached or build.local_path):
        _record(context.store, build.key, build.sha256)
    return obtained._replace(cached=True) if adopted else obtained


def fetch_wheels(context: Context, runtime: Runtime, *, repair: bool = False) -> list[Obtained]:
    absent = [
        wheel for wheel in runtime.wheels if not context.store.folder_of(wheel.sha256).exists()
    ]
    if absent:
        size = size_in_words(sum(wheel.size for wheel in absent))
        context.progress.say(f"Runtime: {runtime.in_words()}, {size} to fetch. {_LICENCES}.")
    return [fetch_wheel(context, wheel, repair=repair) for wheel in runtime.wheels]


def fetch_wheel(context: Context, wheel: Wheel, *, repair: bool = False) -> Obtained:
    sources = sources_for(context.network, wheel.mirror_path, wheel=_by_name(wheel.filename))
    return obtain(
        context.store, wheel_item(wheel), sources, repair=repair, progress=context.progress
    )


def wheel_item(wheel: Wheel) -> Item:
    return Item(wheel.mirror_path, wheel.filename, wheel.sha256, wheel.size)


def placed_faults(build: Build, path: Path) -> list[Finding]:
    """What is wrong with the file in upstream's cache, read from its bytes."""
    from xlaprov.store.survey import survey

    if not path.is_file():
        return [error(Code.ARCHIVE_CORRUPT, "expected an archive, found no file", REPAIR, path)]
    try:
        found = survey(path, [LIBRARY_PATTERNS[build.artifact]])
    except Refused as refusal:
        faults = list(refusal.findings)
        digest = None
    else:
        empty = error(Code.ARCHIVE_CORRUPT, "it holds no XLA library")
        faults = content_faults(build, found.binary) if found.binary else [empty]
        digest = found.sha256
    if build.sha256 and digest != build.sha256:
        message = f"expected SHA-256 {build.sha256}, found {digest or 'other bytes'}"
        faults.append(error(Code.DIGEST_MISMATCH, message))
    return [replace(each, fix=REPAIR, path=str(path)) for each in faults]


def own_file_faults(build: Build, entry: Entry) -> list[Finding]:
    """EXLA may read the user's file where it is, so a hit in the store does not settle it."""
    path = build.local_path
    if path is None or not path.is_file() or check_copy(entry, path):
        return []
    message = f"expected SHA-256 {entry.sha256}, and this file has other bytes"
    fix = "restore the file, or pin the new one with `xlaprov lock --archive`"
    return [error(Code.DIGEST_MISMATCH, message, fix, path)]


def _record(store: Store, key: str, sha256: str) -> None:
    """So that later commands find the build without being told its digest again."""
    with suppress(LocalIOError, Refused):
        if store.recorded(key) != sha256:
            store.forget(key)
            store.record(key, sha256)


def _can_adopt(context: Context, build: Build, placed: Path, repair: bool) -> bool:
    """Refuses a bad file before any download, so that a failure changes neither cache."""
    if not os.path.lexists(placed) or (build.sha256 and context.store.entry(build.sha256)):
        return False
    faults = placed_faults(build, placed)
    if faults and not repair:
        raise Refused(*faults)
    return not faults and build.sha256 is not None


def _sources(context: Context, build: Build) -> Sequence[Source]:
    network = context.network
    if build.own and build.url and (build.local_path or not _bars(network.mirrors, build.url)):
        return [source_at(network, build.url)]
    if build.own and build.sha256 is None:
        message = f"a mirror is set, so {build.public_url} may not be contacted"
        fix = "pass --sha256 to take the archive from the mirror, or unset the mirror"
        raise FetchError(error(Code.DOWNLOAD_FAILED, message, fix))
    wheel = _by_name(build.filename) if build.artifact == PJRT and not build.own else None
    return sources_for(network, build.mirror_path, url=build.url, wheel=wheel)


def _bars(mirrors: Sequence[str], url: str) -> bool:
    """With a mirror set, no other host is contacted."""
    hosts = {
        each.partition("://")[2].partition("/")[0].rpartition("@")[2].lower() for each in mirrors
    }
    return bool(mirrors) and url.split("/")[2].rpartition("@")[2].lower() not in hosts


def _by_name(filename: str) -> WheelSpec:
    name = WheelName.parse(filename)
    return WheelSpec(name.package, name.version, filename)
