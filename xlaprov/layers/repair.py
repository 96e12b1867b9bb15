"""Carrying out the remedies. Things are moved aside, and never deleted."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from xlaprov.consumers.record import FOLDER
from xlaprov.layers.ledger import Ledger, Move
from xlaprov.model.findings import Finding, Severity
from xlaprov.store.store import Store

ASIDE = f"{FOLDER}/aside"


@dataclass(frozen=True)
class Repair:
    findings: tuple[Finding, ...]  # Those that were put right are now notes
    moved: tuple[tuple[Path, Path | None], ...] = ()  # From where to where; None in a dry run
    next_steps: tuple[str, ...] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "set_aside": [{"path": str(old), "to": new and str(new)} for old, new in self.moved],
            "next_steps": list(self.next_steps),
        }


def carry_out(ledger: Ledger, *, dry_run: bool = False) -> Repair:
    outcomes: dict[Finding, Finding] = {}
    moved: dict[Path, Path | None] = {}
    steps: list[str] = []
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    for remedy in ledger.remedies:
        if stray := next((move for move in remedy.moves if _leads_out(move)), None):
            fix = f"{stray.path} lies behind a link out of {stray.within}; remove it yourself"
            outcomes.update({each: replace(each, fix=fix) for each in remedy.findings})
            continue
        for move in remedy.moves:
            if not any(move.path.is_relative_to(done) for done in moved):
                moved[move.path] = None if dry_run else _set_aside(move, stamp)
        steps.append(remedy.next_step)
        if not dry_run:
            outcomes.update({each: _put_right(each) for each in remedy.findings})
    findings = tuple(outcomes.get(each, each) for each in ledger.findings)
    return Repair(findings, tuple(moved.items()), _in_order(steps))


def _leads_out(move: Move) -> bool:
    return not move.path.parent.resolve().is_relative_to(move.within.resolve())


def _put_right(finding: Finding) -> Finding:
    return replace(finding, severity=Severity.NOTE, message=f"set aside: {finding.message}", fix="")


def _in_order(steps: Sequence[str]) -> tuple[str, ...]:
    """An archive must be back before anything compiles against it."""
    unique = dict.fromkeys(filter(None, steps))
    return tuple(sorted(unique, key=lambda step: "mix " in step))


def _set_aside(move: Move, stamp: str) -> Path:
    import shutil

    if move.keep_in is None:
        return Store(move.within).set_aside(move.path)
    base = move.keep_in if move.path.is_relative_to(move.keep_in) else move.within.parent
    place = move.keep_in / ASIDE / stamp / move.path.relative_to(base)
    place.parent.mkdir(parents=True, exist_ok=True)
    ignore = move.keep_in / FOLDER / ".gitignore"
    if not ignore.exists():
        ignore.write_text("*\n")
    while os.path.lexists(place):
        place = place.with_name(f"{place.name}~")
    shutil.move(move.path, place)  # Links move as links, also between file systems.
    return place
