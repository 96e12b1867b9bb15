"""The archives in upstream's cache, which upstream itself uses without any check."""

from __future__ import annotations

from pathlib import Path

from xlaprov.checks.content import check_content, target_of
from xlaprov.consumers.upstream import BUILD, Provenance
from xlaprov.layers.ledger import Move
from xlaprov.layers.scene import Expectation, Opened, Scene, Vouched
from xlaprov.model.build import LIBRARY_PATTERNS
from xlaprov.model.errors import Refused
from xlaprov.model.findings import Code, Finding, error, note, warning
from xlaprov.store.verify import hash_file


def check_archive(scene: Scene, expected: Expectation, path: Path, cache: Path) -> Opened | None:
    """What the archive holds, if it is sound."""
    claims = expected.claims_of(path)
    if not scene.real(path).is_file():
        scene.ledger.skipped(path, "it is not a file, or is a link to nothing")
        return None
    opened = _open(scene, path)
    # A source build may have taken hours, and what is not in a cache cannot be fetched again.
    replaceable = claims.kind not in (None, BUILD)
    fix = f"run `{scene.repair_command}`" if replaceable else "build or fetch it again"
    faults = [error(each.code, each.message, fix, path) for each in opened.faults]
    if opened.binary:
        faults += check_content(
            opened.binary, claims.platform, claims.target, because="by its name", fix=fix, path=path
        )
    faults += _check_digest(scene, expected, claims, opened, path, fix)
    summary = opened.binary.in_words() if opened.binary else "not readable"
    scene.ledger.saw("archive", path, summary)
    if opened.binary and not faults:
        scene.ledger.builds.add((claims.version, claims.target or target_of(opened.binary)))
    if replaceable:
        scene.ledger.repairable(faults, [Move(path, cache, cache)], _fetch_again(expected, claims))
    else:
        scene.ledger.findings += faults
    return None if faults else opened


def _open(scene: Scene, path: Path) -> Opened:
    if path not in scene.opened:
        scene.opened[path] = _read(scene, scene.real(path))
    return scene.opened[path]


def _read(scene: Scene, path: Path) -> Opened:
    from xlaprov.store.survey import survey

    sha256 = hash_file(path)
    # A receipt of the same bytes saves inflating them again.
    if (entry := scene.store.entry(sha256)) and entry.binary:
        return Opened(sha256, entry.files, entry.binary)
    try:
        found = survey(path, list(LIBRARY_PATTERNS.values()))
    except Refused as refusal:
        return Opened(sha256, {}, None, refusal.findings)
    if found.binary is None:
        return Opened(sha256, {}, None, (error(Code.ARCHIVE_CORRUPT, "it holds no XLA library"),))
    return Opened(sha256, found.files, found.binary)


def _check_digest(
    scene: Scene, expected: Expectation, claims: Provenance, opened: Opened, path: Path, fix: str
) -> list[Finding]:
    version, platform, target = claims.version, claims.platform, claims.target
    if claims.kind == BUILD or not (version and platform and target):
        if opened.sha256 not in expected.digests:
            scene.ledger.skipped(path, "its digest: nobody publishes one for an own build")
        return []
    vouched = expected.digest_of(version, platform, target)
    if vouched and vouched.sha256 != opened.sha256:
        return _mismatch(scene, vouched, opened, path, fix)
    if (vouched is None or vouched.trust == "first-use") and not opened.faults:
        in_use = version == expected.version and target in expected.targets
        message = f"no digest is pinned for xla {version} {target}"
        message += ", though it matches the first download" if vouched else ""
        grade, advice = (warning, "run `xlaprov lock`") if in_use else (note, "")
        scene.ledger.findings.append(grade(Code.UNPINNED, message, advice, path))
    return []


def _mismatch(
    scene: Scene, vouched: Vouched, opened: Opened, path: Path, fix: str
) -> list[Finding]:
    message = f"expected sha256 {vouched.sha256} ({vouched.trust}), found {opened.sha256}"
    entry = scene.store.entry(opened.sha256)
    if vouched.trust in ("manifest", "first-use") and entry and entry.filename == path.name:
        # Upstream has replaced assets before, and a lock or an option outranks these two.
        message += ", which was installed here under a digest from elsewhere"
        scene.ledger.findings.append(
            warning(Code.DIGEST_MISMATCH, message, "pin one of them", path)
        )
        return []
    return [error(Code.DIGEST_MISMATCH, message, fix, path)]


def _fetch_again(expected: Expectation, claims: Provenance) -> str:
    """Only for the wanted build: installing another would make that the project's target."""
    is_wanted = claims.target in expected.targets and claims.platform == expected.platform
    if is_wanted and claims.version == expected.version:
        return f"xlaprov install --target {claims.target}"
    return ""
