"""EXLA's `priv` folders, in `_build` and in releases: what the NIF reaches when it loads."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from xlaprov.consumers import exla
from xlaprov.layers.ledger import Load, Move
from xlaprov.layers.nif import nif_faults
from xlaprov.layers.scene import Expectation, Scene
from xlaprov.model.findings import Code, Finding, error, warning

_LIBRARY_NAME = Path(exla.LIBRARY).name


def reached_library(scene: Scene, priv: Path) -> Path | None:
    paths = (link / _LIBRARY_NAME for link in exla.library_links(priv))
    return next((path for path in paths if scene.real(path).is_file()), None)


def broken_links(scene: Scene, priv: Path, fix: str, tree: Path | None = None) -> list[Finding]:
    """Why the NIF in `priv` cannot load at all. `tree` is the project's own, if there is one."""
    nif, links = priv / exla.NIF, exla.library_links(priv)
    candidates = [*links, *(link / _LIBRARY_NAME for link in links), nif]
    dangling = [path for path in candidates if path.is_symlink() and not scene.real(path).exists()]
    if reached_library(scene, priv):
        dangling = [path for path in dangling if path == nif]
    elif not dangling and os.path.lexists(nif):
        message = f"{exla.NIF} is here without the {_LIBRARY_NAME} that it loads"
        return [error(Code.RELEASE_PACKAGING, message, fix, priv)]
    return [_dangling(link, fix, tree) for link in dangling]


def _dangling(link: Path, fix: str, tree: Path | None) -> Finding:
    target = Path(os.readlink(link))
    if tree and target.is_absolute() and tree.is_dir():
        # Up to 0.4.2 EXLA made absolute links, which hold again once the project is back in place.
        shared = tree.parent.parts[-3:]
        if any(target.parts[-3 - n : -n] == shared for n in (1, 2)):
            message = f"the project has moved, and this link still leads to {target}"
            return warning(Code.RELEASE_PACKAGING, message, fix, link)
    return error(Code.RELEASE_PACKAGING, f"this link leads to nothing: {target}", fix, link)


def check_release(
    scene: Scene, expected: Expectation, release: Path, moves: Sequence[Move] = (), step: str = ""
) -> None:
    """Only a release that its project can make again comes with `moves`."""
    fix = (
        f"run `{scene.repair_command}`"
        if moves
        else "make the release again, from a project that passes `xlaprov audit`"
    )
    faults = []
    for priv in exla.release_privs(release):
        faults += _release_faults(scene, expected, release, priv, fix)
    if moves:
        scene.ledger.repairable(faults, moves, step)
    else:
        scene.ledger.findings += faults


def _release_faults(
    scene: Scene, expected: Expectation, release: Path, priv: Path, fix: str
) -> list[Finding]:
    library, nif = reached_library(scene, priv), priv / exla.NIF
    faults = broken_links(scene, priv, fix)
    if not faults and not (library and scene.real(nif).is_file()):
        missing = exla.NIF if library else _LIBRARY_NAME
        faults = [error(Code.RELEASE_PACKAGING, f"the release has no {missing}", fix, priv)]
    binary = scene.identify(library) if library else "without the extension"
    scene.ledger.saw("release", release, binary if isinstance(binary, str) else binary.in_words())
    if library is None:
        return faults
    if isinstance(binary, str):
        return [*faults, error(Code.TREE_MODIFIED, binary, fix, library)]
    if not scene.real(library).is_relative_to(scene.real(release)):
        message = f"the release reaches the extension only by a link to {scene.real(library)}"
        advice = (
            "set `build_embedded: true` in mix.exs, or make the release with Elixir 1.14 or later"
        )
        scene.ledger.findings.append(warning(Code.RELEASE_PACKAGING, message, advice, library))
    scene.ledger.loads.append(Load(release, library, binary, chosen=expected.is_chosen))
    scene.ledger.skipped(library, "its digest: a release does not record its archive")
    wrong = expected.check(binary, library, fix)
    if scene.real(nif).is_file():
        faults += nif_faults(scene, expected, nif, None if wrong else library, fix)
    return [*wrong, *faults]
