"""xlaprov's own store, and the copies that `--dest` makes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path, PurePath

from xlaprov.checks.content import check_content, target_of
from xlaprov.consumers.upstream import provenance
from xlaprov.layers.ledger import Load, Move
from xlaprov.layers.scene import Expectation, Scene
from xlaprov.model.errors import Refused
from xlaprov.model.findings import Code, error, errors_in, warning
from xlaprov.store import dest
from xlaprov.store.entry import Entry
from xlaprov.store.store import Store
from xlaprov.store.verify import verify_entry
from xlaprov.store.views import dangling_views


def check_store(scene: Scene, store: Store) -> None:
    fix = f"run `{scene.repair_command}`"
    for folder in store.damaged():
        try:
            store.open(folder)
        except Refused as refusal:
            scene.ledger.saw("store", folder, "without a readable receipt")
            if refusal.findings[0].code is Code.NOT_CHECKED:  # A newer xlaprov wrote it.
                scene.ledger.skipped(folder, refusal.findings[0].message)
                continue
            faults = [replace(each, fix=fix) for each in refusal.findings]
            scene.ledger.repairable(faults, [Move(folder, store.root, None)], "xlaprov install")
    for entry in store.entries():
        check_entry(scene, store, entry)
    for view in dangling_views(store):
        message = "a wheel of this runtime is no longer in the store"
        again = "run `xlaprov install --with-runtime`, or `xlaprov cache prune`"
        scene.ledger.findings.append(warning(Code.NOT_INSTALLED, message, again, view))


def check_entry(scene: Scene, store: Store, entry: Entry) -> None:
    found = verify_entry(entry, thorough=True)
    faults = [replace(each, fix=f"run `{scene.repair_command}`") for each in errors_in(found)]
    scene.ledger.findings += [each for each in found if each not in errors_in(found)]
    kind = f", {entry.binary.in_words()}" if entry.binary else ""
    scene.ledger.saw("store", entry.folder, entry.filename + kind)
    if entry.binary:
        claims = provenance(PurePath(entry.key))
        scene.ledger.builds.add((claims.version, claims.target or target_of(entry.binary)))
    scene.ledger.repairable(faults, [Move(entry.folder, store.root, None)], "xlaprov install")


def check_copy(scene: Scene, expected: Expectation, folder: Path, *, any_platform: bool) -> None:
    """A copy says what it is for, so it may be examined on a machine of another kind."""
    try:
        copy = dest.read_copy(folder)
    except Refused as refusal:
        scene.ledger.saw("copy", folder, "without a readable receipt")
        scene.ledger.findings += refusal.findings
        return
    build, library, fix = (
        copy.build,
        copy.entry.library,
        "make the copy again, for the build that is wanted",
    )
    findings = copy.verify()
    scene.ledger.saw("copy", folder, f"{build.name} for {build.platform}")
    binary = scene.identify(library) if library and library.is_file() else None
    if library and binary and not isinstance(binary, str):
        expected = replace(expected, platform=build.platform) if any_platform else expected
        findings[:0] = expected.check(binary, folder, fix) or check_content(
            binary, None, build.target, because=f"by {dest.MANIFEST}", fix=fix, path=folder
        )
        runtime = (copy.runtime, folder / dest.RUNTIME_FOLDER) if copy.runtime else None
        chosen = expected.is_chosen or not copy.unasked
        scene.ledger.loads.append(
            Load(folder, library, binary, build.target, build.version, runtime, chosen)
        )
    if not errors_in(findings) and not expected.accepts_name(build.target):
        message = f"expected {expected.targets[0]} ({expected.because}), found {build.name}"
        findings.append(error(Code.TARGET_MISMATCH, message, fix, folder))
    if expected.digests and build.sha256 not in expected.digests and not errors_in(findings):
        message = f"expected SHA-256 {min(expected.digests)}, found {build.sha256}"
        findings.append(error(Code.DIGEST_MISMATCH, message, fix, folder))
    if expected.version not in (None, build.version):
        message = f"expected version {expected.version}, found {build.name}"
        findings.append(error(Code.STALE_CACHE, message, fix, folder))
    scene.ledger.findings += findings
