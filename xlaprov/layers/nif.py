"""libexla.so, which is compiled on one machine and then cached for any."""

from __future__ import annotations

import re
from pathlib import Path

from xlaprov.checks.content import check_content, check_system
from xlaprov.layers.ledger import Move
from xlaprov.layers.scene import Expectation, Scene
from xlaprov.model.errors import Refused
from xlaprov.model.findings import Code, Finding, Severity, error

# The namespaces that only the extension can supply, at the head of a mangled C++ name.
_XLA_SYMBOL = re.compile(
    r"_Z(?:T[VIST]|GV)?N?[KRO]*(?:3xla|3tsl|10tensorflow|15stream_executor|4mlir|9stablehlo|4absl)"
)
_CACHED_FOR = re.compile(r"-xla-(\d+\.\d+\.\d+)")
_RECOMPILE = "mix deps.compile exla --force"


def nif_faults(
    scene: Scene, expected: Expectation, nif: Path, library: Path | None, fix: str
) -> list[Finding]:
    """`library` is the extension that it will be loaded with, if that is sound."""
    binary = scene.identify(nif)
    if isinstance(binary, str):
        scene.ledger.saw("nif", nif, "not readable")
        return [error(Code.STALE_CACHE, f"expected a compiled NIF: {binary}", fix, nif)]
    scene.ledger.saw("nif", nif, f"compiled for {binary.arch}-{binary.os}")
    if faults := check_content(binary, expected.platform, None, because="", fix=fix, path=nif):
        return faults
    faults = check_system(binary, scene.system, nif, fix)
    if library and binary.os == "linux":
        faults += _unmet_symbols(scene, nif, library, fix)
    elif library:
        scene.ledger.skipped(nif, "its symbols: only ELF's are compared")
    return faults


def check_cached_nif(scene: Scene, expected: Expectation, nif: Path, cache: Path) -> None:
    """One of EXLA's per-user copies. Its name gives its xla version, and hides its target."""
    fix = f"run `{scene.repair_command}`"
    faults = nif_faults(scene, expected, nif, None, fix)
    scene.ledger.repairable(faults, [Move(nif, cache, cache)], _RECOMPILE)
    named = _CACHED_FOR.search(nif.parent.name)
    for load in scene.ledger.loads:
        if named and not faults and str(load.version) == named[1] and load.binary.os == "linux":
            # It may belong to another archive of that version, with which it works.
            unmet = _unmet_symbols(scene, nif, load.library, f"remove {nif.parent}")
            scene.ledger.findings += [each.graded(Severity.WARNING) for each in unmet]


def _unmet_symbols(scene: Scene, nif: Path, library: Path, fix: str) -> list[Finding]:
    from xlaprov.binary.symbols import lacking, required_symbols

    try:
        wanted = filter(_XLA_SYMBOL.match, required_symbols(scene.real(nif)))
        unmet = sorted(lacking(scene.real(library), list(wanted)))
    except Refused as refusal:
        scene.ledger.skipped(nif, f"its symbols: {refusal.findings[0].message}")
        return []
    if not unmet:
        return []
    more = f" and {len(unmet) - 1} more" if len(unmet) > 1 else ""
    message = f"the NIF was compiled against another XLA: the extension lacks {unmet[0]}{more}"
    return [error(Code.STALE_CACHE, message, fix, nif)]
