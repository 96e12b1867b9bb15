"""What `obtain` does on a miss: take a turn, try each source, check, and publish by rename."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from xlaprov.fetch.small import none_delivered
from xlaprov.fetch.sources import FileSource
from xlaprov.fetch.stream import Absent, Source
from xlaprov.model.errors import FetchError, Refused, XlaprovError
from xlaprov.model.findings import Code, Finding, Severity, note
from xlaprov.model.progress import Progress
from xlaprov.store import claims, disk, stamps
from xlaprov.store.entry import (
    ARCHIVE_FOLDER,
    RECEIPT_FILE,
    SIDE_FILE,
    Entry,
    receipt_lines,
)
from xlaprov.store.member import BadArchive
from xlaprov.store.obtain import Accept, Damaged, Item, Obtained, judged, look_up
from xlaprov.store.receive import Expected, Received, StartAgain, WrongBytes, receive, unusable
from xlaprov.store.staging import Staging, longest_partial, staged, sweep
from xlaprov.store.store import Store, short_digest
from xlaprov.store.survey import identify_library

_ALREADY_THERE = (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR)


@dataclass(frozen=True)
class Intake:
    store: Store
    item: Item
    accept: Accept | None
    repair: bool
    record: bool
    progress: Progress

    @property
    def _stem(self) -> str:
        """Shared by every process that wants the same file."""
        return short_digest(self.item.sha256 or self.item.key)

    def run(self, sources: Sequence[Source]) -> Obtained:
        if not sources and not self.repair:
            raise none_delivered([], self.item.filename)
        with disk.local_io(self.store.root), self._turn():
            expected = self._expected()
            try:
                if hit := look_up(self.store, self.item, expected.sha256, self.accept):
                    return hit
            except Damaged:
                if not self.repair:
                    raise
                if rebuilt := self._from_own_archive(expected):
                    return rebuilt
            sweep(self.store)
            try:
                obtained = self._from_any(sources, expected)
            except FetchError:
                sweep(self.store)  # The new partial download has overtaken the old.
                raise
            sweep(self.store, spent=self._stem)
            return obtained

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        sharing = self.store.prepare()
        lock = self.store.temporary / f"{self._stem}.lock"
        news = f"waiting for another process that is fetching {self.item.filename}"
        with contextlib.ExitStack() as stack:
            if self.store.locking:
                stack.enter_context(claims.turn(lock, sharing, lambda: self.progress.say(news)))
            yield

    def _expected(self) -> Expected:
        if self.item.sha256 or not self.record:
            return Expected(self.item.sha256, self.item.size)
        try:
            recorded = self.store.recorded(self.item.key)
        except Refused:
            if not self.repair:
                raise
            self.store.forget(self.item.key)
            recorded = None
        return Expected(recorded, self.item.size, first_use=True)

    def _from_own_archive(self, expected: Expected) -> Obtained | None:
        assert expected.sha256
        for archive in disk.names_in(self.store.folder_of(expected.sha256) / ARCHIVE_FOLDER):
            with contextlib.suppress(FetchError, WrongBytes):
                rebuilt = self._from(FileSource(archive), expected)
                return rebuilt._replace(cached=True, source=None)
        return None

    def _from_any(self, sources: Sequence[Source], expected: Expected) -> Obtained:
        failures: list[XlaprovError] = []
        for source in sources:
            try:
                obtained = self._from(source, expected)
            except (FetchError, WrongBytes) as failure:
                failures.append(failure)
                continue
            passed_over = [
                each.graded(Severity.NOTE if isinstance(failure, Absent) else Severity.WARNING)
                for failure in failures
                for each in failure.findings
            ]
            return obtained._replace(findings=(*passed_over, *obtained.findings))
        raise none_delivered(failures, self.item.filename)

    def _from(self, source: Source, expected: Expected) -> Obtained:
        try:
            return self._attempt(source, expected, last_try=False)
        except StartAgain as reason:
            self.progress.say(f"fetching {source} from the start, because {reason}")
        sweep(self.store, spent=self._stem)
        return self._attempt(source, expected, last_try=True)

    def _attempt(self, source: Source, expected: Expected, *, last_try: bool) -> Obtained:
        sharing = disk.Sharing.of(self.store.root)
        with (
            longest_partial(self.store, self._stem) as partial,
            staged(self.store, self._stem, self.item.filename, sharing) as staging,
        ):
            partial = None if last_try else partial
            received = receive(
                source, staging, expected, self.progress, partial=partial, last_try=last_try
            )
            entry, findings = self._complete(staging, received, source, expected)
            if expected.first_use and not expected.sha256:
                first = self.store.record(self.item.key, entry.sha256)
                if first != entry.sha256:
                    raise WrongBytes(expected._replace(sha256=first).mismatch(entry.sha256, source))
            entry, notes = self._publish(entry)
            return Obtained(entry, False, str(source), (*findings, *notes))

    def _complete(
        self, staging: Staging, received: Received, source: Source, expected: Expected
    ) -> tuple[Entry, list[Finding]]:
        """Judges the library and writes the receipt while the disk catches up."""
        names = sorted(received.contents.files)
        with ThreadPoolExecutor(1) as background:
            synced = background.submit(disk.sync_tree, staging.tree, names)
            try:
                entry = self._describe(staging, received)
                findings = judged(entry.binary, self.accept, str(source))
            except BadArchive as fault:
                raise unusable(fault, source, expected) from None
            except Refused as refusal:
                raise (refusal if expected.sha256 else WrongBytes(*refusal.findings)) from None
            packed = b"".join(stamps.settled(stamps.stamp_entry(entry, names)))
            side = stamps.stamps_bytes(entry, stamps.Stamps(str(source), {}, packed))
            with disk.created(staging.entry / SIDE_FILE, staging.sharing, writable=True) as file:
                disk.write_all(file, side)
            with disk.created(staging.entry / RECEIPT_FILE, staging.sharing) as file:
                with open(file, "wb", closefd=False) as receipt:
                    receipt.writelines(receipt_lines(entry, received.contents.files))
                disk.sync(file)
            for path in (staging.archive, staging.archive.parent, staging.entry):
                disk.sync(path)
            synced.result()
        return entry, findings

    def _describe(self, staging: Staging, received: Received) -> Entry:
        name = binary = None
        if self.item.library:
            name, binary = identify_library(received.contents, self.item.library, staging.tree)
        return Entry(
            sha256=received.sha256,
            size=received.size,
            filename=self.item.filename,
            key=self.item.key,
            folder=staging.entry,
            archive=staging.archive,
            library_name=name,
            binary=binary,
            links=received.contents.links,
            unpacked_size=sum(file.size for file in received.contents.files.values()),
        )

    def _publish(self, entry: Entry) -> tuple[Entry, list[Finding]]:
        """A rename cannot replace a folder that has contents, so the first to arrive wins."""
        folder = self.store.folder_of(entry.sha256)
        notes: list[Finding] = []
        while True:
            try:
                os.rename(entry.folder, folder)
            except OSError as cause:
                if cause.errno not in _ALREADY_THERE or not folder.parent.is_dir():
                    raise
            else:
                disk.sync(folder.parent)
                archive = folder / ARCHIVE_FOLDER / entry.filename
                return replace(entry, folder=folder, archive=archive), notes
            try:
                if theirs := look_up(self.store, self.item, entry.sha256, None):
                    return theirs.entry, notes
            except Damaged:
                if not self.repair:
                    raise
                place = self.store.set_aside(folder)
                message = "a damaged entry was set aside here, and replaced"
                notes.append(note(Code.TREE_MODIFIED, message, "run `xlaprov cache prune`", place))
