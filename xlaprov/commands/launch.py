"""`env` and `run`: the variables that select the installed build, and the checks before a start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from xlaprov.commands import readiness as ready
from xlaprov.commands.context import Context
from xlaprov.commands.locate import Located, locate
from xlaprov.commands.resolve import unintended_cpu
from xlaprov.commands.result import Result
from xlaprov.commands.settings import Settings
from xlaprov.commands.variables import variables_for
from xlaprov.commands.wanted import wanted_in
from xlaprov.consumers.exla import is_release
from xlaprov.model.binary import Binary
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.errors import NoMatchingBuild, Refused
from xlaprov.model.findings import Finding, Severity

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from xlaprov.layers.repair import Repair


@dataclass(frozen=True)
class Environment(Result):
    env: dict[str, str]  # To be laid over the inherited variables
    build: Build | None = None  # None for a release, which does not say
    repair: Repair | None = None

    def details(self) -> dict[str, object]:
        extras = {"build": self.build, "repair": self.repair}
        return {"env": self.env, **{key: each.to_json() for key, each in extras.items() if each}}


def environment(**settings: Unpack[Settings]) -> Environment:
    """Verifies the installed build, and leaves host and project to `prepare_run`."""
    context = Context(settings)
    if folder := standalone_folder(context):
        from xlaprov.commands.standalone import examine_standalone

        found = examine_standalone(context, folder)
        return _checked(context, Environment(tuple(found.findings), found.variables, found.build))
    wanted = wanted_in(context)
    named = wanted.targets is not None and len(wanted.targets.value) == 1
    _, provision, findings = locate(context, wanted, context.host, force=named)
    values, cautions = variables_for(provision, context.host, context.env)
    return _checked(context, Environment((*findings, *cautions), values, provision.build))


def prepare_run(
    *, repair: bool = False, prove: bool = False, **settings: Unpack[Settings]
) -> Environment:
    """Raises Refused if a program started with these variables would not get the wanted build."""
    context = Context(settings)
    try:
        if folder := standalone_folder(context):
            return _checked(context, _from_standalone(context, folder, prove))
        return _checked(context, _from_store(context, repair, prove))
    except NoMatchingBuild as refusal:
        raise Refused(*refusal.findings) from None


def standalone_folder(context: Context) -> Path | None:
    """The project, if it is a `--dest` copy or a release, which need no store."""
    folder = context.project
    if folder is None or (folder / "mix.exs").exists():
        return None
    from xlaprov.store.dest import is_copy

    return folder if is_copy(folder) or is_release(folder) else None


def _from_standalone(context: Context, folder: Path, prove: bool) -> Environment:
    from xlaprov.commands.standalone import examine_standalone, on_cpu_by_accident

    found = examine_standalone(context, folder)
    context.refuse_errors(found.findings)
    env, findings = {**context.env, **found.variables}, list(found.findings)
    for load in found.loads:
        judged, _ = ready.judge_load(context, load, env, absent=Severity.ERROR)
        findings += on_cpu_by_accident(context, load)
        findings += ready.overruled(context, judged)
        findings += _proven(load.library, load.binary, env) if prove else []
    return Environment(tuple(findings), found.variables, found.build)


def _from_store(context: Context, repair: bool, prove: bool) -> Environment:
    selection, provision, findings = _located(context, repair)
    values, cautions = variables_for(provision, context.host, context.env)
    env, build = {**context.env, **values}, provision.build
    outcome = None
    if build.artifact == EXTENSION and (context.mix or context.project is None):
        from xlaprov.commands.projects import check_before_run

        outcome = check_before_run(context, selection, provision, env, repair=repair)
        findings[:0] = outcome.findings
    unintended = unintended_cpu(context, build) if selection.wanted.unasked else []
    findings += [each.graded(Severity.ERROR) for each in unintended]
    binary, library = provision.binary, provision.library
    judged, _ = ready.readiness(
        context, build, binary, library, provision.runtime, env, absent=Severity.ERROR
    )
    findings += ready.overruled(context, [*judged, *cautions])
    findings += _proven(library, binary, env) if prove else []
    return Environment(tuple(findings), values, build, outcome if repair else None)


def _located(context: Context, repair: bool) -> Located:
    wanted = wanted_in(context)
    try:
        return locate(context, wanted, context.host)
    except Refused:
        if not repair:
            raise
    from xlaprov.commands.install import provide

    provide(context, repair=True, absent=Severity.WARNING)
    return locate(context, wanted, context.host)


def _proven(library: Path, binary: Binary, env: Mapping[str, str]) -> list[Finding]:
    from xlaprov.host.proof import prove

    return list(prove(library, binary, env).findings)


def _checked(context: Context, result: Environment) -> Environment:
    context.refuse_errors(result.findings)
    return Environment(context.graded(result.findings), result.env, result.build, result.repair)
