"""`--archive`: describing the user's own build from its name, its digest and its contents."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from xlaprov.checks.content import stated_needs, target_fault, target_of
from xlaprov.commands import digests
from xlaprov.commands.context import Context
from xlaprov.commands.settings import Given
from xlaprov.commands.wanted import Wanted
from xlaprov.consumers.upstream import provenance
from xlaprov.manifest.catalog import Catalog
from xlaprov.model.binary import Binary
from xlaprov.model.build import LIBRARY_PATTERNS, Build
from xlaprov.model.errors import bad_input
from xlaprov.model.needs import Needs
from xlaprov.model.redact import redact
from xlaprov.model.runtime import WheelName
from xlaprov.model.target import Target
from xlaprov.model.version import Version

BY_DIGEST = "https://xlaprov.invalid/"  # How a `--dest` copy names its archive to upstream
UNSEEN = Target("auto")  # Of an archive that has neither a telling name nor been fetched yet


def own_build(
    context: Context, wanted: Wanted, archive: Given[str], catalog: Catalog, sha256: str | None
) -> digests.Pinned:
    path = PurePosixPath(archive.value if archive.value[0] == "/" else redact(archive.value))
    claims = provenance(path)
    asked = wanted.targets.value if wanted.targets else ()
    build = Build(
        wanted.artifact,
        wanted.version.value if wanted.version else claims.version or _version(path, catalog),
        context.platform,
        asked[0] if len(asked) == 1 else claims.target or UNSEEN,
        plain_filename(path.name),
        archive.value,
        own=True,
    )
    digest, trust = (sha256, digests.OPTION) if sha256 else _digest(context, wanted, build)
    build = replace(build, sha256=digest)
    if build.local_path and not build.local_path.is_file() and not _stored(context, build):
        raise bad_input("there is no such archive", f"correct {archive.source}", build.local_path)
    unnamed = build.target in (UNSEEN, Target("cuda"))
    binary = _contents(context, build) if unnamed else _stored(context, build)
    if binary and (build.target == UNSEEN or not target_fault(binary, build.target)):
        needs = Needs(cudnn=stated_needs(binary).cudnn)
        build = replace(build, target=target_of(binary) if unnamed else build.target, needs=needs)
    return digests.Pinned(build, trust)


def plain_filename(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII).lstrip(".+-")[-120:] or "archive"


def _version(path: PurePosixPath, catalog: Catalog) -> Version:
    with suppress(ValueError):
        return Version.parse(WheelName.parse(path.name).version)
    used = [release.version for release in catalog.releases.values() if release.used_by_exla]
    return max(used, default=Version.of(0))


def _digest(context: Context, wanted: Wanted, build: Build) -> tuple[str | None, str]:
    pins = [pin for pin in wanted.pins if pin.version == build.version]
    for pin in pins:
        if pin.public_url == build.public_url:
            return pin.sha256, digests.LOCK
    recorded = context.record.archive
    if build.local_path and build.local_path.is_file():
        from xlaprov.store.verify import hash_file

        # A file is expected to change when it is built again, so it is held to no earlier digest.
        digest: str | None = hash_file(build.local_path)
    elif named := re.fullmatch(f"{re.escape(BY_DIGEST)}([0-9a-f]{{64}})", build.url or ""):
        digest = named[1]
    elif recorded and recorded.location == build.url:
        digest = context.store.recorded(build.key) or recorded.sha256
    else:
        digest = context.store.recorded(build.key)
    return digest, digests.LOCK if any(pin.sha256 == digest for pin in pins) else digests.FIRST_USE


def _stored(context: Context, build: Build) -> Binary | None:
    entry = context.store.entry(build.sha256) if build.sha256 else None
    return entry.binary if entry else None


def _contents(context: Context, build: Build) -> Binary | None:
    if (binary := _stored(context, build)) or not build.local_path:
        return binary
    from xlaprov.store.survey import survey

    return survey(build.local_path, [LIBRARY_PATTERNS[build.artifact]]).binary
