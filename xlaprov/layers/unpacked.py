"""The tree that EXLA unpacked, against its snapshot, its archive and what is wanted."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from xlaprov.checks.content import check_content
from xlaprov.consumers import exla, upstream
from xlaprov.consumers.mix import MixProject
from xlaprov.layers.archives import check_archive
from xlaprov.layers.scene import Expectation, Opened, Scene
from xlaprov.layers.trees import differences
from xlaprov.model.binary import Binary
from xlaprov.model.findings import Code, Finding, error, errors_in


class Unpacked(NamedTuple):
    faults: list[Finding]
    binary: Binary | None
    claims: upstream.Provenance


def check_unpacked(
    scene: Scene, expected: Expectation, project: MixProject, checkout: exla.Checkout, fix: str
) -> Unpacked:
    tree, library = checkout.tree, checkout.tree / exla.LIBRARY
    snapshot = checkout.unpacked_from()
    claims = expected.claims_of(PurePath(snapshot or ""))
    binary = scene.identify(library) if scene.real(library).is_file() else None
    if not isinstance(binary, Binary):
        message = binary or f"EXLA takes this tree for unpacked, and it has no {exla.LIBRARY}"
        scene.ledger.saw("tree", tree, "without a readable library")
        return Unpacked([error(Code.TREE_MODIFIED, message, fix, tree)], None, claims)
    origin = f", from xla {claims.version} {claims.target or claims.kind}" if claims.version else ""
    scene.ledger.saw("tree", tree, binary.in_words() + origin)
    faults = expected.check(binary, tree, fix) or _against_name(expected, claims, binary, tree, fix)
    if claims.version and expected.version and claims.version != expected.version:
        message = f"expected xla {expected.version}, found a tree of xla {claims.version}"
        faults.append(error(Code.STALE_CACHE, message, fix, tree))
    if scene.compares and not faults:
        archive = _archive_now(scene, project, snapshot, claims)
        faults = _against_archive(scene, expected, claims, archive, tree, fix)
    return Unpacked(faults, binary, claims)


def _against_name(
    expected: Expectation, claims: upstream.Provenance, binary: Binary, tree: Path, fix: str
) -> list[Finding]:
    if claims.target is None:
        return []
    because = "by the name of its archive"
    if faults := check_content(binary, None, claims.target, because=because, fix=fix, path=tree):
        return faults
    if expected.accepts_name(claims.target):
        return []
    message = (
        f"expected {expected.targets[0]} ({expected.because}), found the {claims.target} build"
    )
    code = Code.CPU_BUILD_INSTALLED if claims.target.name == "cpu" else Code.TARGET_MISMATCH
    return [error(code, message, fix, tree)]


def _archive_now(
    scene: Scene, project: MixProject, snapshot: str | None, claims: upstream.Provenance
) -> Path | None:
    """The snapshot's archive, here too if the project has moved to another home."""
    if snapshot is None:
        return None
    places = [project.folder / scene.inside(snapshot)]
    if claims.kind:
        version = claims.version
        folder = (
            upstream.version_folder(version, scene.upstream_cache, project.deps)
            if version
            else None
        )
        places.append(
            (folder or project.deps / "xla/cache") / claims.kind / PurePath(snapshot).name
        )
    return next((place for place in places if os.path.isfile(scene.real(place))), None)


def _against_archive(
    scene: Scene,
    expected: Expectation,
    claims: upstream.Provenance,
    archive: Path | None,
    tree: Path,
    fix: str,
) -> list[Finding]:
    source = _source(scene, expected, claims, archive)
    if source is None:
        scene.ledger.skipped(
            tree, "its files: no sound copy of its archive is here to compare with"
        )
        return []
    if expected.digests and source.sha256 not in expected.digests:
        message = f"this tree is from {archive}, which is not the build that is pinned"
        return [error(Code.STALE_CACHE, message, fix, tree)]
    found = [replace(each, fix=fix) for each in differences(scene, source.files, tree)]
    faults = errors_in(found)
    scene.ledger.findings += [replace(each, fix="") for each in found if each not in faults]
    if faults and _is_of_another_archive(scene, expected, claims, archive, tree):
        message = (
            "this tree was unpacked from another archive than the one that is now in its place"
        )
        return [error(Code.STALE_CACHE, message, fix, tree)]
    return faults


def _source(
    scene: Scene, expected: Expectation, claims: upstream.Provenance, archive: Path | None
) -> Opened | None:
    """What the tree should equal."""
    entry = expected.entry
    if entry is None and archive:
        cache = _cache_of(archive, claims)
        if opened := check_archive(scene, expected, archive, cache):
            return opened
    if entry is None and claims.version and claims.platform and claims.target:
        vouched = expected.digest_of(claims.version, claims.platform, claims.target)
        official = vouched and claims.kind != upstream.BUILD
        entry = scene.store.entry(vouched.sha256) if vouched and official else None
    return Opened(entry.sha256, entry.files, entry.binary) if entry else None


def _cache_of(archive: Path, claims: upstream.Provenance) -> Path:
    folder = archive.parent.parent if claims.kind else archive.parent
    folder = folder.parent if claims.kind and folder.name == "cache" else folder
    return folder.parent if folder.name == str(claims.version) else folder


def _is_of_another_archive(
    scene: Scene,
    expected: Expectation,
    claims: upstream.Provenance,
    archive: Path | None,
    tree: Path,
) -> bool:
    """Tree and archive differ: whichever changed last is the one that moved on."""
    if expected.entry and expected.official != (claims.kind == upstream.DOWNLOAD):
        return True
    if archive is None:
        return False
    changed = max(
        os.lstat(os.path.join(folder, name)).st_ctime_ns
        for folder, _, files in os.walk(scene.real(tree))
        for name in (".", *files)
    )
    return scene.real(archive).stat().st_ctime_ns > changed
