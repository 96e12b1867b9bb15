"""Where the lock and what is about to be used have come apart."""

from __future__ import annotations

from xlaprov.commands.context import Context
from xlaprov.commands.wanted import Wanted
from xlaprov.consumers.record import TARGET_FILE
from xlaprov.manifest import lock
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.findings import Code, Finding, Severity, error, finding, note
from xlaprov.model.runtime import Runtime
from xlaprov.resolver.refusals import successor


def lock_excludes(context: Context, wanted: Wanted) -> list[Finding]:
    """What `--locked` can refuse before any build is chosen."""
    if not context.locked:
        return []
    if context.lock is None:
        message = f"--locked was given, and there is no {lock.FILENAME}"
        return [error(Code.LOCK_DRIFT, message, "run `xlaprov lock`, and commit the file")]
    if moved := moved_version(context, wanted, Severity.ERROR):
        return moved
    asked = wanted.targets.value if wanted.targets and not wanted.archive else ()
    if any(pin.target in asked or not asked for pin in wanted.pins):
        return []
    kind = asked[0] if asked else wanted.artifact
    message = f"the lock pins no {kind} build for {context.platform}"
    fix = f"xlaprov lock --platform {context.platform}" + (f" --target {asked[0]}" if asked else "")
    if wanted.targets and wanted.targets.source == TARGET_FILE and wanted.pins:
        message += f", which {TARGET_FILE} remembers"
        nearest = successor(wanted.pins, asked[0]) or wanted.pins[0].target
        fix = f"xlaprov install --locked --target {nearest}"
    return [error(Code.LOCK_DRIFT, message, fix, context.lock.path)]


def moved_version(context: Context, wanted: Wanted, severity: Severity) -> list[Finding]:
    pinned = context.lock.xla_version if context.lock and wanted.artifact == EXTENSION else None
    if not (context.lock and pinned):
        return []
    in_mix = context.mix.locked_xla(lenient=True) if context.mix else None
    claims = [(wanted.version.source, wanted.version.value)] if wanted.version else []
    claims += [("mix.lock", in_mix.version)] if in_mix else []
    return [
        finding(
            severity,
            Code.LOCK_DRIFT,
            f"the lock pins xla {pinned}, and {source} says {version}",
            "run `xlaprov lock`, and commit the file",
            context.lock.path,
        )
        for source, version in dict.fromkeys(claims)
        if version != pinned
    ]


def check_drift(
    context: Context, wanted: Wanted, build: Build, runtime: Runtime | None
) -> list[Finding]:
    if context.lock is None:
        return []
    path, pins = context.lock.path, wanted.pins
    pinned = any(pin.sha256 == build.sha256 and pin.version == build.version for pin in pins)
    inherited = wanted.archive.source if wanted.archive else ""
    if pins and not pinned and inherited.startswith("XLA_"):
        message = f"{inherited} names an archive that the lock does not pin"
        return [error(Code.LOCK_DRIFT, message, f"unset {inherited}, or run `xlaprov lock`", path)]
    if moved := moved_version(context, wanted, Severity.WARNING):
        return moved
    fix = f"xlaprov lock --platform {build.platform} --target {build.target}"
    if not pinned:
        same = any(pin.identity == build.identity for pin in pins)
        what = "that digest of" if same and build.sha256 else "this build,"
        message = f"the lock does not pin {what} {build.name} for {build.platform}"
    elif runtime and runtime not in context.lock.runtimes:
        message, fix = f"the lock does not pin {runtime.name}", "xlaprov lock --with-runtime"
    else:
        return []
    return [(error if context.locked else note)(Code.LOCK_DRIFT, message, fix, path)]
