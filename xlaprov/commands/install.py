"""`install`: resolve, fetch, verify, cache, and put the archive where EXLA will find it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xlaprov.commands import provision as provisions
from xlaprov.commands import readiness as ready
from xlaprov.commands.context import Context, absolute_path
from xlaprov.commands.placement import Placement, overridden, placement_of
from xlaprov.commands.provision import Provision
from xlaprov.commands.resolve import cautions
from xlaprov.commands.result import Result
from xlaprov.commands.selection import Selection, select
from xlaprov.commands.settings import PathLike, Settings
from xlaprov.commands.variables import variables_for
from xlaprov.commands.wanted import wanted_in
from xlaprov.model.binary import Binary
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.errors import NoMatchingBuild, Refused
from xlaprov.model.findings import Code, Finding, Severity, errors_in, warning
from xlaprov.model.runtime import Runtime
from xlaprov.store.entry import Entry
from xlaprov.store.export import place_archive
from xlaprov.store.obtain import Obtained

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from xlaprov.host.proof import Proof
    from xlaprov.layers.repair import Repair

# Something is missing, which is not the same as a host that rules the build out.
_LACKS = (Code.CUDA_LIBRARY_MISSING, Code.PTXAS_LIBDEVICE_MISSING, Code.DRIVER_NOT_READY)


@dataclass(frozen=True)
class Installation(Result):
    build: Build
    reason: str  # Why this target
    binary: Binary
    cached: bool  # Nothing was fetched
    trust: str
    archive: Path  # Where upstream reads it, or else in the store
    library: Path
    root: Path  # For the extension, the folder with lib/ and include/
    env: dict[str, str]
    runtime: Runtime | None = None
    runtime_folder: Path | None = None
    dest: Path | None = None
    proof: Proof | None = None
    repair: Repair | None = None
    next_step: str = ""

    def details(self) -> dict[str, object]:
        paths = {"archive": self.archive, "library": self.library, "root": self.root}
        paths |= {"runtime": self.runtime_folder} if self.runtime_folder else {}
        paths |= {"dest": self.dest} if self.dest else {}
        extras = {"runtime": self.runtime, "proof": self.proof, "repair": self.repair}
        return {
            "build": self.build.to_json(),
            "install": {
                "cached": self.cached,
                "trust": self.trust,
                **{name: str(path) for name, path in paths.items()},
            },
            "binary": self.binary.to_json(),
            **{name: value.to_json() for name, value in extras.items() if value},
        }


def install(
    *,
    dest: PathLike | None = None,
    prove: bool = False,
    repair: bool = False,
    **settings: Unpack[Settings],
) -> Installation:
    """Raises an XlaprovError unless the build is in place and the project will load it."""
    context = Context(settings)
    folder = None if dest is None else absolute_path(dest)
    installed = provide(context, repair=repair, absent=Severity.WARNING)
    provision, findings = installed.provision, installed.findings
    env = variables_for(provision, context.host, context.env).values
    if folder:
        from xlaprov.commands.copies import make_copy

        wanted = installed.selection.wanted
        unasked = provision.build.target.name == "cpu" and wanted.unasked and not wanted.archive
        make_copy(folder, provision, installed.wheels, unasked=unasked, repair=repair)
    outcome = None
    if context.mix and provision.build.artifact == EXTENSION:
        from xlaprov.commands.projects import settle

        outcome = settle(context, installed.selection, provision, repair=repair)
        findings += outcome.findings
    proof = None
    if prove:
        from xlaprov.host import proof as proving

        proof = proving.prove(provision.library, provision.binary, {**context.env, **env})
        findings += proof.findings
    result = Installation(
        context.graded(findings),
        provision.build,
        installed.selection.reason,
        provision.binary,
        installed.cached,
        installed.selection.trust,
        provision.placement.path or provision.entry.archive,
        provision.library,
        provision.entry.root,
        env,
        provision.runtime,
        provision.runtime_folder,
        folder,
        proof,
        outcome if outcome and repair else None,
        _next_step(context, provision),
    )
    if not result.ok:
        refusal = Refused(*result.findings)
        refusal.result = result
        raise refusal
    return result


class Provided(NamedTuple):
    selection: Selection
    provision: Provision
    wheels: list[Entry]
    cached: bool
    findings: list[Finding]


def provide(context: Context, *, repair: bool, absent: Severity) -> Provided:
    """Upstream's cache is written last, once nothing else can refuse."""
    wanted = wanted_in(context)
    selection = select(context, wanted, context.host, fetch=True)
    placement = placement_of(context, selection.build)
    early = overridden(selection.build, placement.variables, context.env)
    context.refuse_errors([*early, *selection.findings, *cautions(context, selection)])
    obtained = _fetch(context, selection.build, placement, repair)
    if wanted.archive:  # Its contents may have told its target only now.
        selection = select(context, wanted, context.host)
        placement = placement_of(context, selection.build)
    build, runtime = replace(selection.build, sha256=obtained.entry.sha256), selection.runtime
    wheels = provisions.fetch_wheels(context, runtime, repair=repair) if runtime else []
    provision = Provision(build, obtained.entry, placement)
    if runtime:
        from xlaprov.store.views import ensure_view

        view = ensure_view(context.store, runtime, [wheel.entry for wheel in wheels])
        provision = replace(provision, runtime=runtime, runtime_folder=view)
    findings = [*selection.findings, *_host_findings(context, provision, absent)]
    findings += [each for step in (obtained, *wheels) for each in step.findings]
    findings += [*cautions(context, selection), *_place(context, provision, obtained, repair)]
    cached = all(step.cached for step in (obtained, *wheels))
    return Provided(selection, provision, [wheel.entry for wheel in wheels], cached, findings)


def _fetch(context: Context, build: Build, placement: Placement, repair: bool) -> Obtained:
    def inspect(binary: Binary) -> None:
        found = ready.overruled(context, ready.binary_conflicts(binary, context.host, None))
        if errors_in(found):
            raise NoMatchingBuild(*found)

    placed = placement.path if placement.is_copy else None
    obtained = provisions.fetch_build(context, build, placed=placed, repair=repair, inspect=inspect)
    context.refuse_errors(provisions.own_file_faults(build, obtained.entry))
    return obtained


def _host_findings(context: Context, provision: Provision, absent: Severity) -> list[Finding]:
    variables = variables_for(provision, context.host, context.env)
    found, _ = ready.readiness(
        context,
        provision.build,
        provision.binary,
        provision.library,
        provision.runtime,
        {**context.env, **variables.values},
        absent=absent,
    )
    found = ready.overruled(context, [*found, *variables.findings])
    if any(each.code not in _LACKS for each in errors_in(found)):
        raise NoMatchingBuild(*found)
    context.refuse_errors(found)
    return found


def _place(
    context: Context, provision: Provision, obtained: Obtained, repair: bool
) -> list[Finding]:
    build, (path, _, is_copy) = provision.build, provision.placement
    if path is None and build.artifact == EXTENSION:
        message = f"xla {build.version} keeps its archives in deps/xla, and there is none here"
        fix = "run `mix deps.get`, then install again in the project"
        return [warning(Code.NOT_INSTALLED, message, fix)]
    if path is None or not is_copy:
        return []
    try:
        return place_archive(provision.entry, path, repair=repair)
    except Refused as refusal:
        if not obtained.cached:
            context.store.remove(obtained.entry)
            context.store.forget(build.key)
        raise Refused(*(provisions.placed_faults(build, path) or refusal.findings)) from None


def _next_step(context: Context, provision: Provision) -> str:
    if not context.mix or provision.build.artifact != EXTENSION:
        return ""
    if provision.runtime or provision.build.own:
        return 'eval "$(xlaprov env)" && mix compile'
    return f"XLA_TARGET={provision.build.target} mix compile"
