"""What an examination saw: what it checked, what it could not, and what it would set aside."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from xlaprov.model.binary import Binary
from xlaprov.model.findings import Finding
from xlaprov.model.runtime import Runtime
from xlaprov.model.target import Target
from xlaprov.model.version import Version


class Checked(NamedTuple):
    kind: str  # store, archive, tree, nif, priv, release or copy
    path: Path
    summary: str


class Unchecked(NamedTuple):
    path: Path
    reason: str


class Load(NamedTuple):
    """A library that some program will load."""

    owner: Path
    library: Path
    binary: Binary
    target: Target | None = None  # What its archive was called, where that is known
    version: Version | None = None
    runtime: tuple[Runtime, Path] | None = None
    chosen: bool = False  # Somebody asked for its target


class Move(NamedTuple):
    path: Path
    within: Path  # The cache that it belongs to; a repair never reaches out of it
    keep_in: Path | None  # Whose `.xlaprov` takes it; None for a store, which has its own place


class Remedy(NamedTuple):
    findings: tuple[Finding, ...]  # Those that the moves put right
    moves: tuple[Move, ...]
    next_step: str


@dataclass
class Ledger:
    findings: list[Finding] = field(default_factory=list)
    checked: list[Checked] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    builds: set[tuple[Version | None, Target]] = field(default_factory=set)  # Of sound archives
    remedies: list[Remedy] = field(default_factory=list)

    def saw(self, kind: str, path: Path, summary: str) -> None:
        self.checked.append(Checked(kind, path, summary))

    def skipped(self, path: Path, reason: str) -> None:
        self.unchecked.append(Unchecked(path, reason))

    def repairable(self, findings: Iterable[Finding], moves: Iterable[Move], step: str) -> None:
        if findings := tuple(findings):
            self.findings += findings
            present = tuple(move for move in moves if os.path.lexists(move.path))
            self.remedies.append(Remedy(findings, present, step))
