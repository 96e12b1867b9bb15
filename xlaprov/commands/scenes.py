"""Setting up an examination of caches and projects from a command's context."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from xlaprov.commands import digests
from xlaprov.commands.context import IMAGE, LIVE, Context
from xlaprov.commands.provision import Provision
from xlaprov.commands.wanted import wanted_in
from xlaprov.consumers.exla import release_target
from xlaprov.consumers.mix import MixProject, script_folders
from xlaprov.host.platform import current_glibc, current_glibcxx, current_platform
from xlaprov.layers.ledger import Ledger
from xlaprov.layers.project import ProjectCheck
from xlaprov.layers.scene import Expectation, Scene, Vouched
from xlaprov.manifest.builds import official_build
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.digest import parse_digest
from xlaprov.model.errors import Refused
from xlaprov.model.findings import Code, Severity, warning
from xlaprov.model.host import Fact, Host
from xlaprov.model.platform import Platform
from xlaprov.model.target import Target
from xlaprov.model.version import Version


def scene_of(
    context: Context, command: str, *, env: Mapping[str, str] | None = None, thorough: bool = True
) -> Scene:
    return Scene(
        context.store,
        context.upstream_cache,
        context.env if env is None else env,
        _system(context),
        f"xlaprov {command} --repair",
        partial(_nvcc_target, context),
        thorough,
    )


def check_project(context: Context, scene: Scene, provision: Provision, because: str) -> None:
    """The project's tree against a build that has just been verified."""
    build = provision.build
    expected = Expectation(
        build.platform,
        (build.target,),
        because,
        build.version,
        entry=provision.entry,
        official=not build.own,
    )
    if not (context.mix and build.artifact == EXTENSION):
        return
    if locked := other_version(context, build):
        message = f"mix.lock says xla {locked}, so the project will not load {build.name}"
        fix = "leave out --xla-version, or update xla in the project"
        scene.ledger.findings.append(warning(Code.LOCK_DRIFT, message, fix, context.mix.lockfile))
        scene = replace(scene, compares=False)
        expected = Expectation(build.platform, (Target(build.target.accelerator),), because, locked)
    if build.target.is_gpu or not locked:
        ProjectCheck(scene, expected, context.mix).run()


def other_version(context: Context, build: Build) -> Version | None:
    """The xla that the project compiles with, where that is not the build's."""
    locked = context.mix.locked_xla(lenient=True) if context.mix else None
    return locked.version if locked and locked.version != build.version else None


def expectation_of(context: Context) -> Expectation:
    """What is wanted, with no look at the host: an audit may run far from the GPU."""
    wanted = wanted_in(context)
    targets: tuple[Target, ...] = ()
    because = ""
    if wanted.targets and wanted.targets.value and not _is_of_a_plugin(context, wanted.artifact):
        targets, because = wanted.targets.value, f"from {wanted.targets.source}"
    elif (
        context.mix
        and context.platform.os == "linux"
        and (asked := context.mix.configured_target())
    ):
        targets, because = (asked[0],), f"from {asked[1].relative_to(context.mix.folder)}"
    version = wanted.version.value if wanted.version else None
    option = context.read.value("sha256", parse_digest)
    pins = [
        pin
        for pin in wanted.pins
        if (pin.artifact, pin.version) == (EXTENSION, version) and pin.target in targets
    ]
    own = context.record.archive if wanted.archive else None
    pinned = [option] if option else [own.sha256] if own else [pin.sha256 or "" for pin in pins]

    def digest_of(of: Version, platform: Platform, target: Target) -> Vouched | None:
        is_wanted = (of, platform) == (version or of, context.platform) and target in targets
        build = context.catalog(EXTENSION).find(of, platform, target)
        build = build if build and not build.own else official_build(of, platform, target)
        with suppress(Refused):
            found = digests.pin(context, build, sha256=option if is_wanted else None, fetch=False)
            return Vouched(found.build.sha256, found.trust) if found.build.sha256 else None
        return None

    release = context.catalog(EXTENSION).releases.get(version) if version else None
    cuda = [build.target for build in (release.builds if release else ()) if build.target.cuda]
    return Expectation(
        context.platform,
        targets,
        because,
        version,
        frozenset(() if wanted.archive and not (option or own) else pinned),
        official=not (wanted.archive or any(pin.own for pin in pins)),
        widest_cuda=min(cuda, key=lambda target: target.toolkit, default=None),
        unasked=wanted.unasked and wanted.targets is not None,
        digest_of=digest_of,
    )


def for_release(expected: Expectation, release: Path) -> Expectation:
    """With nothing else wanted, a release is held to its own configuration."""
    asked = None if expected.targets else release_target(release)
    if asked is None:
        return expected
    return replace(expected, targets=(asked[0],), because=f"from {asked[1].relative_to(release)}")


def check_scripts(context: Context, scene: Scene, expected: Expectation) -> None:
    """`Mix.install` folders outlive the scripts that made them, so their faults only warn."""
    for folder in script_folders(context.env):
        own = replace(scene, ledger=Ledger())
        if project := MixProject.at(folder, {}):
            any_version = replace(expected, version=None, digests=frozenset())
            ProjectCheck(own, any_version, project).run()
        scene.ledger.findings += [each.at_most(Severity.WARNING) for each in own.ledger.findings]
        scene.ledger.checked += own.ledger.checked
        scene.ledger.unchecked += own.ledger.unchecked


def _is_of_a_plugin(context: Context, artifact: str) -> bool:
    """A lock that pins only plugins says nothing of what EXLA should load."""
    return artifact != EXTENSION and context.read.one("target", str) is None


def _system(context: Context) -> Host:
    if (
        context.host_kind not in (LIVE, IMAGE)
        or context.read.many("assume")
        or "host" in vars(context)
    ):
        return context.host
    if context.platform != current_platform():
        return Host(context.platform)
    glibcxx = current_glibcxx(context.env)
    return Host(context.platform, glibc=Fact(current_glibc()), glibcxx=Fact(glibcxx))


def _nvcc_target(context: Context) -> Target | None:
    """What upstream infers when XLA_TARGET is not set."""
    from xlaprov.host.compilers import compiler_fact, path_folders
    from xlaprov.host.machine import Machine

    machine = Machine(context.env)
    nvcc = compiler_fact(machine, "nvcc", path_folders(machine)).value
    return Target(f"cuda{nvcc.major}") if nvcc else None
