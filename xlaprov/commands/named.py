"""Builds named outright, for other machines, as `lock` and `mirror` take them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeVar

from xlaprov.commands import digests
from xlaprov.commands.context import Context
from xlaprov.commands.provision import fetch_build
from xlaprov.commands.selection import catalog_for, known_runtimes
from xlaprov.commands.settings import flag_name, parsed
from xlaprov.model.build import Build
from xlaprov.model.errors import NoMatchingBuild
from xlaprov.model.findings import Finding
from xlaprov.model.host import Host
from xlaprov.model.platform import Platform
from xlaprov.model.runtime import Runtime
from xlaprov.model.target import Target
from xlaprov.model.version import Version
from xlaprov.resolver.choose import Request, choose
from xlaprov.resolver.fit import fit, suitable_runtimes

T = TypeVar("T")


def each_of(name: str, texts: str | Sequence[str] | None, parse: Callable[[str], T]) -> list[T]:
    """A repeated option, whose values may also be joined by commas."""
    texts = [texts] if isinstance(texts, str) else texts or ()
    words = (word for text in texts for word in text.split(","))
    return list(dict.fromkeys(parsed(word, flag_name(name), parse).value for word in words))


def build_named(
    context: Context, artifact: str, version: Version | None, platform: Platform, target: Target
) -> Build:
    catalog = catalog_for(context, artifact, version, fetch=True)
    return choose(Request(version, (target,)), catalog, Host(platform)).chosen.build


def builds_named(
    context: Context,
    artifact: str,
    versions: Sequence[Version | None],
    platforms: Sequence[Platform],
    targets: Sequence[Target],
) -> list[Build]:
    """Every combination that exists. Each version, platform and target must be part of one."""
    builds: list[Build] = []
    refusals: dict[tuple[Version | None, Platform, Target], tuple[Finding, ...]] = {}
    for parts in product(versions, platforms, targets):
        try:
            builds.append(build_named(context, artifact, *parts))
        except NoMatchingBuild as refusal:
            refusals[parts] = refusal.findings
    served = {None, *(part for build in builds for part in build.identity)}
    if unmet := [each for parts in refusals if not served >= {*parts} for each in refusals[parts]]:
        raise NoMatchingBuild(*unmet)
    return builds


def with_digest(context: Context, build: Build, sha256: str | None = None) -> digests.Pinned:
    """Where no digest is published, the archive is fetched to learn it."""
    build, trust = digests.pin(context, build, sha256=sha256, fetch=True)
    if build.sha256 is None:
        build = replace(build, sha256=fetch_build(context, build).entry.sha256)
    return digests.Pinned(build, trust)


def runtimes_for(context: Context, builds: Sequence[Build]) -> list[Runtime]:
    """Every set that one of the builds may take, since their GPUs are not known here."""
    known, needed = known_runtimes(context), set()
    for build in builds:
        if build.target.accelerator == "cuda":
            if obstacles := fit(build, Host(build.platform), known).obstacles:
                raise NoMatchingBuild(*obstacles)
            needed.update(suitable_runtimes(build, known))
    return [runtime for runtime in known if runtime in needed]
