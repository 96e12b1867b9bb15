"""A `--dest` copy or a Mix release as the project: everything is in the folder."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from xlaprov.commands.context import Context
from xlaprov.commands.copies import provision_from
from xlaprov.commands.drift import lock_excludes
from xlaprov.commands.placement import overridden
from xlaprov.commands.scenes import expectation_of, for_release, scene_of
from xlaprov.commands.variables import variables_for
from xlaprov.commands.wanted import wanted_in
from xlaprov.layers.ledger import Load
from xlaprov.layers.priv import check_release
from xlaprov.layers.stores import check_copy
from xlaprov.model.build import Build
from xlaprov.model.errors import NoMatchingBuild, bad_input
from xlaprov.model.findings import Code, Finding, error, errors_in
from xlaprov.resolver.hardware import hardware_of
from xlaprov.store import dest


class Standalone(NamedTuple):
    findings: list[Finding]
    loads: list[Load]
    variables: dict[str, str]
    build: Build | None


def examine_standalone(context: Context, folder: Path) -> Standalone:
    scene, expected = scene_of(context, "install"), expectation_of(context)
    ledger = scene.ledger
    for name in ("archive", "artifact"):
        if context.settings.get(name):
            message = f"--{name} does not apply to a copy or a release, which holds one build"
            raise bad_input(message, f"leave out --{name}", folder)
    ledger.findings += lock_excludes(context, wanted_in(context))
    if not dest.is_copy(folder):
        expected = for_release(expected, folder)
        check_release(scene, expected, folder)
        return Standalone(ledger.findings, ledger.loads, {}, None)
    check_copy(scene, expected, folder, any_platform=False)
    if errors_in(ledger.findings):
        return Standalone(ledger.findings, [], {}, None)
    provision = provision_from(dest.read_copy(folder))
    values, cautions = variables_for(provision, context.host, context.env)
    findings = [*ledger.findings, *overridden(provision.build, values, context.env), *cautions]
    return Standalone(findings, ledger.loads, values, provision.build)


def on_cpu_by_accident(context: Context, load: Load) -> list[Finding]:
    """A CPU library that nobody asked for, on a host where `auto` would not take it."""
    if load.chosen or load.binary.accelerator != "cpu":
        return []
    try:
        hardware = hardware_of(context.host)
    except NoMatchingBuild as refusal:
        return list(refusal.findings)
    if hardware.accelerator in ("cpu", "tpu"):
        return [replace(each, path=str(load.library)) for each in hardware.findings]
    message = f"{hardware.reason}, and this is {load.binary.in_words()}"
    fix = (
        "build it for the GPU (`xlaprov install --repair`); if the CPU is meant, pass --target cpu"
    )
    return [error(Code.CPU_BUILD_INSTALLED, message, fix, load.library)]
