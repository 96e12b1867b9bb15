"""Finding the installed build, without fetching or writing anything."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from xlaprov.commands import digests
from xlaprov.commands.context import Context
from xlaprov.commands.placement import overridden, placement_of
from xlaprov.commands.provision import (
    Provision,
    content_faults,
    item_of,
    own_file_faults,
    placed_faults,
    wheel_item,
)
from xlaprov.commands.selection import Selection, known_runtimes, select
from xlaprov.commands.wanted import Wanted
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.errors import NoMatchingBuild, Refused
from xlaprov.model.findings import Code, Finding, error, warning
from xlaprov.model.host import Host
from xlaprov.model.runtime import Runtime
from xlaprov.store.export import check_copy
from xlaprov.store.obtain import look_up


class Located(NamedTuple):
    selection: Selection
    provision: Provision
    findings: list[Finding]


def locate(context: Context, wanted: Wanted, host: Host, *, force: bool = False) -> Located:
    """Raises Refused if the build is not installed, or no longer as it was verified."""
    selection = _select_installed(context, wanted, host, force)
    build = replace(selection.build, sha256=_digest(context, selection.build))
    found = look_up(
        context.store, item_of(build), build.sha256, lambda binary: content_faults(build, binary)
    )
    if found is None:
        raise Refused(_not_installed(context, build, f"{build.name} for {build.platform}"))
    provision = Provision(build, found.entry, placement_of(context, build))
    if runtime := selection.runtime:
        provision = _with_runtime(context, provision, runtime)
    findings = overridden(build, provision.placement.variables, context.env)
    findings += own_file_faults(build, found.entry) + _check_placed(provision)
    context.refuse_errors(findings)
    return Located(selection, provision, [*selection.findings, *findings])


def _select_installed(context: Context, wanted: Wanted, host: Host, force: bool) -> Selection:
    """Where the version or the runtime is a matter of choice, one that is here comes first."""

    def is_here(build: Build) -> bool:
        if build.platform != host.platform:
            return False
        digest = _digest(context, digests.pin(context, build, fetch=False).build)
        return digest is not None and context.store.folder_of(digest).exists()

    # Outside a project nothing remembers --with-runtime, so the runtime's presence stands for it.
    implied = wanted.with_runtime is None and context.project is None
    runtimes = _installed_runtimes(context) if wanted.with_runtime or implied else []
    guessing = wanted.version is None and not context.read.one("sha256", str)
    only = is_here if guessing else None
    for sets in ([runtimes] if runtimes else []) + ([None] if only else []):
        with suppress(NoMatchingBuild):
            selection = select(context, wanted, host, force=force, runtimes=sets, only=only)
            if sets is None or selection.runtime or not selection.build.target.cuda:
                return selection
    return select(context, wanted, host, force=force)


def _installed_runtimes(context: Context) -> Sequence[Runtime]:
    if not context.store.runtimes.is_dir():
        return []
    from xlaprov.store.views import view_folder

    return [each for each in known_runtimes(context) if view_folder(context.store, each).is_dir()]


def _digest(context: Context, build: Build) -> str | None:
    return build.sha256 or context.store.recorded(build.key)


def _with_runtime(context: Context, provision: Provision, runtime: Runtime) -> Provision:
    from xlaprov.store.views import is_whole, view_folder

    found = [look_up(context.store, wheel_item(w), w.sha256, None) for w in runtime.wheels]
    wheels, folder = [each.entry for each in found if each], view_folder(context.store, runtime)
    if len(wheels) < len(found) or not is_whole(folder, wheels):
        what = f"the runtime ({runtime.in_words()})"
        raise Refused(_not_installed(context, provision.build, what, " --with-runtime"))
    return replace(provision, runtime=runtime, runtime_folder=folder)


def _check_placed(provision: Provision) -> list[Finding]:
    path, _, is_copy = provision.placement
    if path is None or not is_copy or check_copy(provision.entry, path):
        return []
    if os.path.lexists(path):
        return placed_faults(provision.build, path)
    message = "upstream's cache has lost the archive, so a compile of EXLA would fetch it unchecked"
    return [warning(Code.NOT_INSTALLED, message, "run `xlaprov install`", path)]


def _not_installed(context: Context, build: Build, what: str, extra: str = "") -> Finding:
    flags = "" if build.artifact == EXTENSION else f" --artifact {build.artifact}"
    flags += f" --xla-version {build.version}" if context.read.one("xla_version", str) else ""
    fix = f"run `xlaprov install{flags} --target {build.target}{extra}`"
    return error(Code.NOT_INSTALLED, f"{what} is not installed", fix, context.store.root)
