"""What is ahead for a tree that is sound today, and the command that would build it anew."""

from __future__ import annotations

import shlex
from pathlib import Path

from xlaprov.consumers import upstream
from xlaprov.consumers.mix import GUARD, MixProject
from xlaprov.consumers.record import TARGET_FILE
from xlaprov.layers.scene import Expectation, Scene
from xlaprov.layers.unpacked import Unpacked
from xlaprov.manifest.eras import era_of
from xlaprov.model.findings import Code, Finding, warning
from xlaprov.model.target import CPU, Target

_OVERRIDES = ("XLA_BUILD", "XLA_ARCHIVE_URL", "XLA_ARCHIVE_PATH")


def outlook(
    scene: Scene, expected: Expectation, project: MixProject, tree: Unpacked, path: Path
) -> list[Finding]:
    if tree.binary and tree.binary.accelerator != "cpu":
        threat = None if project.is_script else _threat(scene, expected, project, tree)
        return [warning(Code.TARGET_UNSET, *threat, path)] if threat else []
    gpu = _cached_gpu_target(scene, expected, project, tree.claims)
    if expected.targets or tree.claims.target not in (None, CPU) or gpu is None:
        return []
    message = f"this is the CPU build, and the {gpu} archive of its version is cached too"
    fix = f"for the GPU: xlaprov install --target {gpu} --repair"
    return [
        warning(
            Code.CPU_BUILD_INSTALLED, message, script_fix(gpu) if project.is_script else fix, path
        )
    ]


def script_fix(target: Target | None) -> str:
    setting = f'system_env: %{{"XLA_TARGET" => "{target or "cuda12"}"}}'
    return f"give Mix.install `{setting}`; it ignores the shell's"


def step_for(
    scene: Scene,
    expected: Expectation,
    project: MixProject,
    claims: upstream.Provenance | None,
    command: str,
) -> str:
    """`command`, with whatever makes it take the wanted build, or else the one that was there."""
    target = expected.targets[0] if expected.targets else claims and claims.target
    was_built = claims is not None and claims.kind == upstream.BUILD
    if not expected.official:
        command = f'xlaprov install && eval "$(xlaprov env)" && {command}'
    elif claims and was_built and not (expected.entry or expected.digests):
        command = f"XLA_BUILD=true XLA_TARGET={target or CPU} {command}"
    elif target and target.name == "cuda":
        # A config names no CUDA version. Left to `auto`, a machine without a GPU would take cpu.
        named = (
            _cached_gpu_target(scene, expected, project, claims) or expected.widest_cuda or target
        )
        command = f"xlaprov install --target {named} && XLA_TARGET={named} {command}"
    elif target:
        command = f"XLA_TARGET={target} {command}"
    here = Path.cwd().is_relative_to(project.folder)
    return command if here else f"cd {shlex.quote(str(project.folder))} && {command}"


def _threat(
    scene: Scene, expected: Expectation, project: MixProject, tree: Unpacked
) -> tuple[str, str] | None:
    """Why the next compile would replace this GPU tree, and what to do about it."""
    env, target = scene.env, tree.claims.target
    if any(env.get(name) or project.values_put(name) for name in _OVERRIDES):
        return None
    if tree.claims.kind in (upstream.BUILD, upstream.EXTERNAL) or not (
        target and expected.official
    ):
        message = "nothing selects your own archive, so the next compile of EXLA would replace it"
        return message, "compile under `xlaprov run`, or set what `xlaprov env` prints in mix.exs"
    values = project.values_put("XLA_TARGET")
    if values and None not in values and str(target) not in values:
        message = f"the project sets XLA_TARGET to {values[0]}, so its next compile would take that"
        return message, f"replace that line with:\n{GUARD}"
    version = tree.claims.version or expected.version
    inferred = version and target in era_of(version).inferred_targets
    if env.get("XLA_TARGET") not in (None, "", "cpu") or project.sets_target():
        return None
    if inferred and "XLA_TARGET" not in env and scene.nvcc_target() == target:
        return None
    message = "nothing sets XLA_TARGET, so the next compile of EXLA would put the CPU build here"
    recorded = (project.folder / TARGET_FILE).is_file()
    first = "" if recorded else f"run `xlaprov install --target {target}`, and "
    return message, f"{first}put this at the top of mix.exs:\n{GUARD}"


def _cached_gpu_target(
    scene: Scene, expected: Expectation, project: MixProject, claims: upstream.Provenance | None
) -> Target | None:
    version = expected.version or (claims and claims.version)
    folder = version and upstream.version_folder(version, scene.upstream_cache, project.deps)
    archives = upstream.cached_archives(folder) if folder else []
    targets = (upstream.provenance(path).target for path in archives)
    return next((target for target in targets if target and target.is_gpu), None)
