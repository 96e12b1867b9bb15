"""From what is wanted to one build with its digest: the first half of most commands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from xlaprov.commands import digests
from xlaprov.commands.context import Context
from xlaprov.commands.drift import check_drift, lock_excludes
from xlaprov.commands.own_archive import own_build
from xlaprov.commands.wanted import Wanted
from xlaprov.consumers import hex
from xlaprov.manifest import lock
from xlaprov.manifest.builds import Release, official_build
from xlaprov.manifest.catalog import Catalog
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.digest import parse_digest
from xlaprov.model.errors import NoMatchingBuild
from xlaprov.model.findings import Finding
from xlaprov.model.host import Host
from xlaprov.model.needs import Needs
from xlaprov.model.runtime import Runtime
from xlaprov.model.version import Version
from xlaprov.resolver.choose import Decision, Request, accept_own, choose


class Selection(NamedTuple):
    wanted: Wanted
    request: Request
    catalog: Catalog
    decision: Decision
    build: Build  # The decision's build, with the digest that it must have
    trust: str
    findings: tuple[Finding, ...]

    @property
    def runtime(self) -> Runtime | None:
        return self.decision.chosen.runtime

    @property
    def reason(self) -> str:
        """Why this target, as a phrase."""
        targets = self.wanted.targets
        if targets and targets.value:
            return f"from {targets.source}"
        return self.decision.reason or "from the archive"


def select(
    context: Context,
    wanted: Wanted,
    host: Host,
    *,
    fetch: bool = False,
    force: bool = False,
    runtimes: Sequence[Runtime] | None = None,
    only: Callable[[Build], bool] | None = None,
) -> Selection:
    """With `fetch`, the Hex package may be downloaded; nothing else ever is."""
    context.refuse_errors(lock_excludes(context, wanted))
    if runtimes is None and wanted.with_runtime:
        runtimes = known_runtimes(context)
    request = Request(
        wanted.version.value if wanted.version else None,
        wanted.targets.value if wanted.targets else (),
        runtimes,
        force or context.force,
    )
    catalog = catalog_for(context, wanted.artifact, request.version, fetch=fetch)
    sha256 = context.read.value("sha256", parse_digest)
    if wanted.archive:
        build, trust = own_build(context, wanted, wanted.archive, catalog, sha256)
        decision = accept_own(build, request, host)
    else:
        offered = _as_locked(catalog.only(only) if only else catalog, wanted)
        decision = _decide(request, offered, host, wanted)
        build, trust = digests.pin(context, decision.chosen.build, sha256=sha256, fetch=fetch)
    drift = check_drift(context, wanted, build, decision.chosen.runtime)
    context.refuse_errors(drift)
    return Selection(wanted, request, catalog, decision, build, trust, (*drift, *decision.findings))


def known_runtimes(context: Context) -> Sequence[Runtime]:
    """The lock's sets outrank the bundled ones of the same name."""
    from xlaprov.manifest.runtimes import bundled_runtimes

    locked = context.lock.runtimes if context.lock else ()
    names = {(runtime.name, runtime.platform) for runtime in locked}
    return [*locked, *(r for r in bundled_runtimes() if (r.name, r.platform) not in names)]


def catalog_for(
    context: Context, artifact: str, version: Version | None, *, fetch: bool = False
) -> Catalog:
    """The manifests, with what the lock and a newer release's checksum.txt add to them."""
    catalog = context.catalog(artifact)
    if artifact == EXTENSION and version and version > max(catalog.releases):
        catalog = catalog.plus(*_newer_release(context, catalog, version, fetch))
    unlisted = [
        pin
        for pin in (context.lock.of(artifact) if context.lock else ())
        if not (known := catalog.find(pin.version, pin.platform, pin.target))
        or (known.public_url, known.filename) != (pin.public_url, pin.filename)
    ]
    return catalog.plus(*map(_release_of, unlisted)) if unlisted else catalog


def _release_of(pin: Build) -> Release:
    build = replace(pin, needs=Needs(assumed=not pin.own))
    return Release(pin.artifact, pin.version, (build,), assumed=True)


def _newer_release(
    context: Context, catalog: Catalog, version: Version, fetch: bool
) -> list[Release]:
    pinned = digests.package_checksum(context, version) is not None
    locked = context.lock is not None and context.lock.xla_version == version
    checksums = digests.checksums_on_disk(context, version) or digests.fetched_checksums(
        context, version, fetch=fetch and pinned and not locked
    )
    if checksums:
        # Their digests come by the usual chain, which says who vouches for them.
        release = hex.release_from(version, checksums)
        return [release._replace(builds=tuple(replace(b, sha256=None) for b in release.builds))]
    if not (pinned or locked or context.read.one("sha256", str)):
        return []
    forecast = tuple(
        replace(official_build(version, build.platform, build.target), needs=Needs(assumed=True))
        for build in catalog.releases[max(catalog.releases)].builds
        if not build.own
    )
    return [Release(EXTENSION, version, forecast, assumed=True)]


def _as_locked(catalog: Catalog, wanted: Wanted) -> Catalog:
    """Each PJRT plugin has a version of its own, so the lock pins one for each target."""
    targets = wanted.targets.value if wanted.targets else ()
    pinned = {pin.identity for pin in wanted.pins if pin.target in targets}
    if wanted.version or not pinned:
        return catalog
    return catalog.only(lambda build: build.identity in pinned)


def _decide(request: Request, catalog: Catalog, host: Host, wanted: Wanted) -> Decision:
    try:
        return choose(request, catalog, host)
    except NoMatchingBuild as refusal:
        source = wanted.targets.source if wanted.targets and wanted.targets.value else "--"
        if source.startswith("--"):
            raise
        first, *others = refusal.findings
        relock = "; `xlaprov lock` changes it" if source == lock.FILENAME else ""
        told = replace(first, fix=f"{first.fix}\nthe target comes from {source}{relock}")
        raise NoMatchingBuild(told, *others) from None
