"""What `install` and `run` do in a Mix project: record the target, and check what it loads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from xlaprov.commands.context import Context
from xlaprov.commands.own_archive import BY_DIGEST
from xlaprov.commands.provision import Provision
from xlaprov.commands.scenes import check_project, check_scripts, other_version, scene_of
from xlaprov.commands.selection import Selection
from xlaprov.consumers.record import OwnArchive, Record, record_files
from xlaprov.host.platform import current_platform
from xlaprov.layers.ledger import Ledger
from xlaprov.layers.project import ProjectCheck
from xlaprov.layers.repair import Repair, carry_out
from xlaprov.layers.scene import Expectation
from xlaprov.manifest import lock
from xlaprov.model.errors import LocalIOError
from xlaprov.model.findings import Code, Finding, Severity, note, warning
from xlaprov.store.plain import write_file


def settle(context: Context, selection: Selection, provision: Provision, *, repair: bool) -> Repair:
    build = provision.build
    if build.platform != current_platform() and not context.env.get("XLA_TARGET_PLATFORM"):
        message = f"the project was left alone, since this build is for {build.platform}"
        return Repair((note(Code.NOT_CHECKED, message),))
    findings = [] if other_version(context, build) else _remember(context, selection, provision)
    exported = context.env.get("XLA_TARGET")
    if exported and exported != build.target.name and not build.own:
        message = f"XLA_TARGET is {exported} here, so a compile would not use {build.name}"
        findings.append(warning(Code.TARGET_UNSET, message, f"export XLA_TARGET={build.target}"))
    scene = scene_of(context, "install")
    check_project(context, scene, provision, selection.reason)
    outcome = carry_out(scene.ledger) if repair else Repair(tuple(scene.ledger.findings))
    return replace(outcome, findings=(*outcome.findings, *findings))


def check_before_run(
    context: Context,
    selection: Selection,
    provision: Provision,
    env: Mapping[str, str],
    *,
    repair: bool,
) -> Repair:
    """Releases and scripts only warn, since the command may be the one that makes them anew."""
    scene = scene_of(context, "install", env=env, thorough=False)
    check_project(context, scene, provision, selection.reason)
    outcome = carry_out(scene.ledger) if repair else Repair(tuple(scene.ledger.findings))
    others, build = replace(scene, ledger=Ledger(), compares=False), provision.build
    expected = Expectation(build.platform, (build.target,), selection.reason)
    if context.mix:
        others.repair_command = "xlaprov audit --repair"
        ProjectCheck(others, expected, context.mix).run_on_releases()
    else:
        check_scripts(context, others, expected)
    warnings = (each.at_most(Severity.WARNING) for each in others.ledger.findings)
    return replace(outcome, findings=(*outcome.findings, *warnings))


def _remember(context: Context, selection: Selection, provision: Provision) -> list[Finding]:
    build, wanted = provision.build, selection.wanted
    asked = wanted.targets is not None and wanted.targets.source != lock.FILENAME
    if not (context.project and (asked or wanted.archive or build.target.name != "cpu")):
        return []
    own = None
    if wanted.archive and wanted.archive.value.startswith(BY_DIGEST):
        own = context.record.archive
    elif wanted.archive:
        own = OwnArchive(build.public_url or "", provision.entry.sha256, build.version)
    typed = context.read.switch("with_runtime")
    record = Record(build.target, context.record.with_runtime if typed is None else typed, own)
    try:
        for name, text in record_files(record).items():
            write_file(context.project / name, text.encode())
    except LocalIOError as failure:
        cause = failure.findings[0]
        message = f"the target could not be recorded: {cause.message}"
        return [warning(Code.TARGET_UNSET, message, f"set XLA_TARGET={build.target}", cause.path)]
    return []
