"""`audit`: check caches and projects, offline, hashing every byte."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from xlaprov.commands.context import LIVE, Context, absolute_path
from xlaprov.commands.drift import lock_excludes, moved_version
from xlaprov.commands.placement import overridden, placement_of
from xlaprov.commands.readiness import judge_load
from xlaprov.commands.result import Result
from xlaprov.commands.scenes import check_scripts, expectation_of, for_release, scene_of
from xlaprov.commands.selection import select
from xlaprov.commands.settings import PathLike, Settings
from xlaprov.commands.standalone import on_cpu_by_accident
from xlaprov.commands.variables import runtime_variables
from xlaprov.commands.wanted import Wanted, wanted_in
from xlaprov.consumers.mix import MixProject
from xlaprov.layers import discover as kinds
from xlaprov.layers import nif, priv, stores, trees
from xlaprov.layers.archives import check_archive
from xlaprov.layers.discover import Subject, cache_subjects, discover
from xlaprov.layers.ledger import Checked, Ledger, Load, Unchecked
from xlaprov.layers.project import ProjectCheck
from xlaprov.layers.repair import Repair, carry_out
from xlaprov.layers.scene import Expectation, Opened, Scene
from xlaprov.model.errors import (
    LocalIOError,
    NoMatchingBuild,
    Refused,
    UsageError,
    bad_input,
    io_failure,
)
from xlaprov.model.findings import Code, Finding, Severity, error, warning
from xlaprov.model.host import Host
from xlaprov.store.store import Store

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Projects go first, so that what they load is known when the caches are judged.
_ORDER = (kinds.PROJECT, kinds.COPY, kinds.RELEASE, kinds.TREE, kinds.LIBRARY, kinds.STORE)


@dataclass(frozen=True)
class Audit(Result):
    checked: tuple[Checked, ...]
    unchecked: tuple[Unchecked, ...]
    loads: tuple[Load, ...]  # Which build each project, release and tree will load
    repair: Repair | None = None

    def details(self) -> dict[str, object]:
        audit = {
            "checked": [{**each._asdict(), "path": str(each.path)} for each in self.checked],
            "unchecked": [{**each._asdict(), "path": str(each.path)} for each in self.unchecked],
            "loads": [
                {"path": str(each.owner), "library": str(each.library), **each.binary.to_json()}
                for each in self.loads
            ],
        }
        return {"audit": audit, **({"repair": self.repair.to_json()} if self.repair else {})}


def audit(
    *paths: PathLike, repair: bool = False, dry_run: bool = False, **settings: Unpack[Settings]
) -> Audit:
    """Faults are findings, not exceptions: look at `ok`. Only `repair` writes anything."""
    context = Context(settings)
    scene = scene_of(context, "audit")
    places = [absolute_path(path) for path in paths]
    for place in places:
        if not os.path.exists(place):
            raise bad_input("there is no such file or folder", "check the path", place)
    for place in places:
        examine(context, _scene_for(context, scene, place), discover(place, scene.ledger))
    if not places:
        examine(context, scene, _usual_subjects(context, scene.ledger))
        if context.project is None:
            check_scripts(context, scene, expectation_of(context))
    scene.ledger.findings += _overall(context, scene.ledger)
    return report(context, scene.ledger, repair=repair, dry_run=dry_run)


def report(context: Context, ledger: Ledger, *, repair: bool, dry_run: bool) -> Audit:
    outcome = carry_out(ledger, dry_run=dry_run) if repair or dry_run else None
    return Audit(
        context.graded(outcome.findings if outcome else ledger.findings),
        tuple({each.path: each for each in ledger.checked}.values()),
        tuple(dict.fromkeys(ledger.unchecked)),
        tuple(dict.fromkeys(ledger.loads)),
        outcome,
    )


def examine(context: Context, scene: Scene, subjects: Sequence[Subject]) -> None:
    expected = expectation_of(context)
    if scene.root != Path("/"):
        expected = replace(expected, platform=scene.system.platform)
    for subject in sorted(subjects, key=lambda each: (*_ORDER, each.kind).index(each.kind)):
        try:
            _examine(context, scene, expected, subject)
        except (OSError, LocalIOError) as cause:
            failure = io_failure(cause, subject.path) if isinstance(cause, OSError) else cause
            scene.ledger.findings += failure.findings
            scene.ledger.skipped(subject.path, "it could not be read to the end")
        except UsageError as fault:
            if subject.path == subject.within or len(subjects) == 1:
                raise
            scene.ledger.findings += fault.findings  # One of many must not end the audit.


def _examine(context: Context, scene: Scene, expected: Expectation, subject: Subject) -> None:
    kind, path, within = subject
    if context.project is None or not path.is_relative_to(context.project):
        # What lies outside the project is not bound to its version, nor to what it recorded.
        typed = _typed_only(context, expected)
        expected = typed if kind in (kinds.COPY, kinds.RELEASE) else expected
    if kind == kinds.PROJECT:
        _examine_project(context.in_project(path), scene, path)
    elif kind == kinds.COPY:
        told = context.host_kind != LIVE or context.read.one("platform", str)
        stores.check_copy(scene, expected, path, any_platform=not told)
    elif kind == kinds.RELEASE:
        priv.check_release(scene, for_release(expected, path), path)
    elif kind == kinds.TREE:
        trees.check_tree(scene, expected, path)
    elif kind == kinds.LIBRARY:
        trees.check_library(scene, expected, path, path)
    elif kind == kinds.STORE:
        stores.check_store(scene, Store(path))
    elif kind == kinds.NIF:
        nif.check_cached_nif(scene, expected, path, within)
    elif (opened := check_archive(scene, expected, path, within)) and kind == kinds.NAMED_ARCHIVE:
        scene.ledger.findings += _against_options(context, expected, opened, path)


def _against_options(
    context: Context, expected: Expectation, opened: Opened, path: Path
) -> list[Finding]:
    """A cache may hold any build, but an archive that is named by itself is held to the options."""
    typed, fix = _typed_only(context, expected), "name the archive that is meant"
    found = typed.check(opened.binary, path, fix) if opened.binary else []
    if not context.read.one("platform", str):
        found = [each for each in found if each.code is not Code.WRONG_ARCHITECTURE]
    if typed.digests and opened.sha256 not in typed.digests:
        message = f"expected SHA-256 {min(typed.digests)}, found {opened.sha256}"
        found.append(error(Code.DIGEST_MISMATCH, message, fix, path))
    return found


def _typed_only(context: Context, expected: Expectation) -> Expectation:
    targets = expected.targets if context.read.one("target", str) else ()
    version = expected.version if context.read.one("xla_version", str) else None
    digests = expected.digests if context.read.one("sha256", str) else frozenset()
    return replace(expected, targets=targets, version=version, digests=digests)


def _examine_project(context: Context, scene: Scene, folder: Path) -> None:
    in_image = scene.root != Path("/")
    wanted, expected = wanted_in(context), expectation_of(context)
    drift = lock_excludes(context, wanted) or moved_version(context, wanted, Severity.WARNING)
    scene.ledger.findings += drift or _bypasses(context, wanted)
    if project := MixProject.at(folder, {} if in_image else context.env):
        expected = replace(expected, platform=scene.system.platform) if in_image else expected
        check = ProjectCheck(scene, expected, project)
        check.run()
        check.run_on_archives()
        check.run_on_releases()


def _bypasses(context: Context, wanted: Wanted) -> list[Finding]:
    """Inherited variables that would make the next compile pass over the locked build."""
    if not wanted.pins:
        return []
    try:
        build = select(context, wanted, Host(context.platform), force=True).build
    except Refused as refusal:
        return [each for each in refusal.findings if each.code is Code.LOCK_DRIFT]
    except NoMatchingBuild:
        return []
    return overridden(build, placement_of(context, build).variables, context.env)


def _usual_subjects(context: Context, ledger: Ledger) -> list[Subject]:
    subjects = cache_subjects(context.upstream_cache)
    if context.store.exists():
        subjects.append(Subject(kinds.STORE, context.store.root, context.store.root))
    if context.project:
        subjects += discover(context.project, ledger, deep=False)
    named = context.env.get("XLA_EXTENSION_DIR")
    tree = absolute_path(named or "xla_extension")
    if tree.is_dir() and not tree.is_relative_to(context.store.root):
        subjects.append(Subject(kinds.TREE, tree, tree))
    elif named and not tree.is_dir():
        message = "XLA_EXTENSION_DIR names a folder that is not there"
        fix = 'xlaprov install && eval "$(xlaprov env)"'
        ledger.findings.append(error(Code.NOT_INSTALLED, message, fix, tree))
    return subjects


def _scene_for(context: Context, scene: Scene, place: Path) -> Scene:
    """An image brings its own platform, C++ library and absolute paths."""
    if not kinds.is_image_root(place):
        return scene
    told = context.host_kind != LIVE or context.read.one("platform", str)
    return replace(scene, root=place, system=scene.system if told else _system_of(place, scene))


def _system_of(root: Path, scene: Scene) -> Host:
    from xlaprov.host.machine import Machine
    from xlaprov.host.search import Search
    from xlaprov.host.system import glibc_of, glibcxx_of

    platform = kinds.image_platform(root) or scene.system.platform
    search = Search(Machine({}, root), platform.arch)
    return Host(platform, glibc=glibc_of(search, platform), glibcxx=glibcxx_of(search))


def _overall(context: Context, ledger: Ledger) -> list[Finding]:
    if not ledger.checked:
        message = "nothing was found to check: no XLA archive, tree, store or compiled EXLA"
        return [warning(Code.NOT_CHECKED, message, "check the path, or audit after the compile")]
    found = []
    if context.host_kind != LIVE or context.read.many("assume"):
        for load in dict.fromkeys(ledger.loads):
            env = {**context.env, **_runtime_paths(context, load)}
            found += judge_load(context, load, env, absent=Severity.WARNING).findings
            accidents = on_cpu_by_accident(context, load) if context.host.gpus.value else []
            found += [each.graded(Severity.WARNING) for each in accidents]
    expected = expectation_of(context)
    targets = expected.targets
    cached = any(
        expected.accepts_name(target) or (not expected.official and target.cuda == targets[0].cuda)
        for version, target in ledger.builds
        if None in (version, expected.version) or version == expected.version
    )
    if targets and not (ledger.loads or cached):
        message = f"{targets[0]} is wanted, and nothing that was checked holds it"
        found.append(warning(Code.NOT_INSTALLED, message, "run `xlaprov install`"))
    return found


def _runtime_paths(context: Context, load: Load) -> dict[str, str]:
    return runtime_variables(load.runtime[1], context.env) if load.runtime else {}


def plan_repair(**settings: Unpack[Settings]) -> Audit:
    """What `install --repair` or `run --repair` would set aside."""
    context = Context(settings)
    selection = select(context, wanted_in(context), context.host)
    scene, build = scene_of(context, "install"), selection.build
    expected = replace(expectation_of(context), targets=(build.target,), because=selection.reason)
    if context.mix:
        ProjectCheck(scene, expected, context.mix).run()
    path, _, is_copy = placement_of(context, build)
    if path and is_copy and os.path.lexists(path):
        check_archive(scene, expected, path, path.parent)
    if entry := context.store.entry(build.sha256) if build.sha256 else None:
        stores.check_entry(scene, context.store, entry)
    return report(context, scene.ledger, repair=True, dry_run=True)
