"""Unpacked trees that stand alone, as xla-rs and others take from XLA_EXTENSION_DIR."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from xlaprov.consumers import exla
from xlaprov.layers.ledger import Load
from xlaprov.layers.scene import Expectation, Scene
from xlaprov.model.build import EXTENSION_LIBRARY
from xlaprov.model.findings import Code, Finding, error, errors_in
from xlaprov.store.contents import File
from xlaprov.store.entry import Entry
from xlaprov.store.verify import compare_tree, hash_file

_FIX = 'use the tree that xlaprov keeps: xlaprov install && eval "$(xlaprov env)"'


def differences(scene: Scene, files: Mapping[str, File], tree: Path) -> list[Finding]:
    real = scene.real(tree)
    if scene.thorough:
        return [replace(each, path=str(tree)) for each in compare_tree(files, real)]
    suspects = {
        name: file
        for name, file in files.items()
        if name == EXTENSION_LIBRARY or _size(f"{real}/{name.partition('/')[2]}") != file.size
    }
    return [replace(each, path=str(tree)) for each in errors_in(compare_tree(suspects, real))]


def check_tree(scene: Scene, expected: Expectation, tree: Path) -> None:
    library = tree / exla.LIBRARY
    if not check_library(scene, expected, library, tree):
        return
    stored = [entry for entry in scene.store.entries() if EXTENSION_LIBRARY in entry.files]
    digest, size = hash_file(scene.real(library)), scene.real(library).stat().st_size
    same = [entry for entry in stored if _library(entry).sha256 == digest]
    pinned = [entry for entry in stored if entry.sha256 in expected.digests]
    if pinned and not any(entry in same for entry in pinned):
        edited = any(_library(entry).size == size for entry in pinned) and not same
        code = Code.TREE_MODIFIED if edited else Code.STALE_CACHE
        message = f"its library is not that of {pinned[0].filename}, which is pinned"
        scene.ledger.findings.append(error(code, message, _FIX, tree))
    elif same:
        closest = min((differences(scene, entry.files, tree) for entry in same), key=len)
        scene.ledger.findings += [replace(each, fix=_FIX) for each in closest]
    else:
        scene.ledger.skipped(tree, "its files: no archive in the store has this library")


def check_library(scene: Scene, expected: Expectation, library: Path, owner: Path) -> bool:
    """Whether it is of the kind that is wanted."""
    present = scene.real(library).is_file()
    binary = scene.identify(library) if present else f"this tree has no {exla.LIBRARY}"
    if isinstance(binary, str):
        scene.ledger.saw("tree", owner, "without a readable library")
        scene.ledger.findings.append(error(Code.TREE_MODIFIED, binary, _FIX, owner))
        return False
    scene.ledger.saw("tree", owner, binary.in_words())
    scene.ledger.loads.append(Load(owner, library, binary, chosen=expected.is_chosen))
    faults = expected.check(binary, owner, _FIX)
    scene.ledger.findings += faults
    return not faults


def _library(entry: Entry) -> File:
    return entry.files[EXTENSION_LIBRARY]


def _size(path: str) -> int | None:
    try:
        return os.stat(path).st_size
    except OSError:
        return None
