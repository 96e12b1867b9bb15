"""`resolve`: what `install` would pick, and why each alternative lost. No network, no writes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from xlaprov.commands import digests
from xlaprov.commands.context import Context
from xlaprov.commands.readiness import forecast_gaps
from xlaprov.commands.result import Result
from xlaprov.commands.selection import Selection, select
from xlaprov.commands.settings import Settings
from xlaprov.commands.wanted import wanted_in
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.findings import Code, Finding, Severity, warning
from xlaprov.model.runtime import Runtime
from xlaprov.resolver.choose import Loser, losers

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Resolution(Result):
    build: Build
    reason: str  # Why this target
    trust: str  # Who vouches, or will vouch, for the digest
    runtime: Runtime | None
    alternatives: tuple[Loser, ...]

    def details(self) -> dict[str, object]:
        alternatives = [
            {"version": str(build.version), "target": str(build.target), "reason": reason}
            for build, reason in self.alternatives
        ]
        return {
            "build": self.build.to_json(),
            "resolve": {"reason": self.reason, "trust": self.trust, "alternatives": alternatives},
            **({"runtime": self.runtime.to_json()} if self.runtime else {}),
        }


def resolve(**settings: Unpack[Settings]) -> Resolution:
    """Raises NoMatchingBuild, naming every obstacle, when nothing fits."""
    context = Context(settings)
    selection = select(context, wanted_in(context), context.host)
    lacking = forecast_gaps(context, selection.decision.chosen, Severity.WARNING)
    return Resolution(
        context.graded([*selection.findings, *lacking, *cautions(context, selection)]),
        selection.build,
        selection.reason,
        selection.trust,
        selection.runtime,
        tuple(losers(selection.decision, selection.request, selection.catalog, context.host)),
    )


def cautions(context: Context, selection: Selection) -> list[Finding]:
    """What is allowed about a selection, and may still not be what the user had in mind."""
    build, wanted = selection.build, selection.wanted
    found = []
    if selection.trust == digests.FIRST_USE:
        if build.own:
            message, fix = "nothing vouches for the digest of this archive", "pass --sha256, or run"
        else:
            message = f"upstream published no digest for {build.name}; its first download sets one"
            fix = "run"
        found.append(warning(Code.UNPINNED, message, f"{fix} `xlaprov lock`, and commit the lock"))
    found += unintended_cpu(context, build) if wanted.unasked else []
    if wanted.with_runtime and build.target.accelerator == "rocm":
        message = "--with-runtime provides CUDA alone; ROCm must be installed on the host"
        found.append(warning(Code.CUDA_LIBRARY_MISSING, message, "install ROCm from AMD"))
    return found


def unintended_cpu(context: Context, build: Build) -> list[Finding]:
    """For a build whose target nobody named."""
    if build.target.name != "cpu":
        return []
    if build.own and context.host.gpus.value:
        message = "this archive is a CPU build, and this host has a GPU"
        return [warning(Code.CPU_BUILD_INSTALLED, message, "pass --target cpu if that is meant")]
    if context.lock and context.host.gpus.value and build.platform.os == "linux":
        message = "this host has a GPU, and the lock took cpu on a machine that had none"
        fix = "pin a GPU build with `xlaprov lock --target auto`; or lock --target cpu by name"
        return [warning(Code.CPU_BUILD_INSTALLED, message, fix, context.lock.path)]
    may_ask = context.mix and build.artifact == EXTENSION and build.platform.os == "linux"
    if context.mix and may_ask and (asked := context.mix.configured_target()):
        message = f"this file asks for {asked[0]}, and the target is cpu for want of a GPU here"
        fix = "name the target: --target cuda12, say, or --target cpu"
        return [warning(Code.CPU_BUILD_INSTALLED, message, fix, asked[1])]
    return []
