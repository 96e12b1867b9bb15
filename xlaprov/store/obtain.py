"""The one way into the store."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from xlaprov.model.binary import Binary
from xlaprov.model.errors import Refused, bad_input
from xlaprov.model.findings import Code, Finding, errors_in
from xlaprov.model.progress import SILENT, Progress
from xlaprov.store.contents import Contents, matches
from xlaprov.store.entry import Entry
from xlaprov.store.store import Store
from xlaprov.store.verify import hash_file, verify_entry

if TYPE_CHECKING:
    from xlaprov.fetch.stream import Source

Accept = Callable[[Binary], Sequence[Finding]]


@dataclass(frozen=True)
class Item:
    key: str  # Names the file for good, as in "0.4.4/<file>"; a first-use record is kept under it
    filename: str
    sha256: str | None = None
    size: int | None = None
    library: str | None = None  # A glob pattern inside the archive


class Obtained(NamedTuple):
    entry: Entry
    cached: bool  # Nothing was fetched
    source: str | None  # Without credentials
    findings: tuple[Finding, ...]  # Never an error


class Damaged(Refused):
    """The store has the entry, and it has changed since it was verified."""


def obtain(
    store: Store,
    item: Item,
    sources: Sequence[Source],
    *,
    accept: Accept | None = None,
    repair: bool = False,
    record: bool = True,
    progress: Progress = SILENT,
) -> Obtained:
    """The verified entry for `item`, from the store or else from the first source that has it.

    An error from `accept` refuses the library, on a hit too. Without a digest, the first download
    is recorded under the key and held to from then on, unless `record` is false.
    """
    if item.filename in ("", ".", "..") or "/" in item.filename or "\0" in item.filename:
        raise bad_input(f"{item.filename!r} is not a file name", "name the archive itself")
    if item.sha256 is None and not record and (digest := _local_digest(sources)):
        item = replace(item, sha256=digest)
    try:
        digest = item.sha256 or (store.recorded(item.key) if record else None)
        if hit := look_up(store, item, digest, accept):
            return hit
    except Refused as refusal:
        if not (repair and is_repairable(refusal)):
            raise
    from xlaprov.store.intake import Intake

    return Intake(store, item, accept, repair, record, progress).run(sources)


def is_repairable(refusal: Refused) -> bool:
    return isinstance(refusal, Damaged) or refusal.findings[0].code is Code.UNPINNED


def look_up(store: Store, item: Item, digest: str | None, accept: Accept | None) -> Obtained | None:
    """None on a miss. Needs no write access."""
    if digest is None:
        return None
    folder = store.folder_of(digest)
    # Asked twice, because a prune or a repair may swap the entry while it is being checked.
    for _ in range(2):
        if not os.path.lexists(folder):
            return None
        try:
            entry = store.open(folder)
            findings = verify_entry(entry, thorough=False)
        except Refused as refusal:
            findings = list(refusal.findings)
        if not errors_in(findings):
            entry = _with_library(entry, item.library)
            findings += judged(entry.binary, accept, str(entry.archive))
            return Obtained(entry, True, None, tuple(findings))
    raise Damaged(*findings)


def judged(binary: Binary | None, accept: Accept | None, place: str) -> list[Finding]:
    verdicts = accept(binary) if accept and binary else ()
    findings = [each if each.path else replace(each, path=place) for each in verdicts]
    if errors_in(findings):
        raise Refused(*findings)
    return findings


def _with_library(entry: Entry, pattern: str | None) -> Entry:
    """The same bytes may have come in before for a request that sought no library, or another."""
    if pattern is None or (entry.library_name and matches(entry.library_name, pattern)):
        return entry
    from xlaprov.store.member import BadArchive
    from xlaprov.store.survey import identify_library

    try:
        name, binary = identify_library(Contents(entry.files, entry.links), pattern, entry.tree)
    except BadArchive as fault:
        raise Refused(fault.at(entry.archive, "use an archive of the right kind")) from None
    return replace(entry, library_name=name, binary=binary)


def _local_digest(sources: Sequence[Source]) -> str | None:
    """Hashing a local file is far quicker than unpacking it to learn that it is already here."""
    path = sources[0].path if len(sources) == 1 else None
    return hash_file(path) if path and os.path.isfile(path) else None
