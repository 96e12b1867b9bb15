"""Will this environment's JAX use the GPU?"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from xlaprov.checks.examination import Examination
from xlaprov.checks.flags import check_flags
from xlaprov.checks.jax_packages import check_packages, cuda_for
from xlaprov.checks.python_stack import Overrides, Setting, Stack, check_stack
from xlaprov.checks.python_verdict import conclude, cpu_only
from xlaprov.consumers.flags import DATA_DIR_FLAG, flag_value, parse_flags
from xlaprov.consumers.gpu_build import GpuBuild
from xlaprov.consumers.jax import JaxInstall, jax_data_dir, jax_with_cuda
from xlaprov.consumers.python_proof import prove_jax
from xlaprov.model.findings import Code, Finding, Severity, error, finding, note, warning
from xlaprov.model.version import Version

_FIRST_TO_PRELOAD = Version.of(0, 6, 2)
_PLATFORMS = ("cpu", "cuda", "rocm", "gpu", "tpu")
_VARIABLES = (
    "JAX_PLATFORMS",
    "JAX_PLATFORM_NAME",
    "XLA_FLAGS",
    "CUDA_ROOT",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
)


def examine_jax(jax: JaxInstall, setting: Setting, proof_seconds: float | None) -> Examination:
    env, build = setting.env, _favourite(jax, setting)
    libraries = [each for each in (jax.core, *(b.library for b in jax.builds)) if each]
    foreign = _foreign_backends(jax, build, setting)
    platform_faults = list(_check_platforms(jax, build, setting))
    selected = build is not None and _default_platform(env) in ("", "gpu", build.accelerator)
    findings = [*check_packages(jax, setting), *platform_faults]
    findings += check_flags(env, list(dict.fromkeys(each.path for each in libraries)))
    stack = _check_stack(jax, build, setting) if build else None
    if stack:
        # With the CPU chosen on a host that has no GPU, what the GPU would need is no fault.
        findings += stack.findings if selected or setting.host.gpus.value else ()
    elif not foreign:
        findings += _without_gpu_build(jax, setting)
    if foreign:
        message = f"only CUDA and ROCm are examined, and JAX may choose {', '.join(foreign)}"
        findings.append(warning(Code.NOT_CHECKED, message, "see what jax.devices() lists"))
    details: dict[str, object] = {
        "python": setting.python.python,
        "packages": setting.python.versions(r"jax.*|nvidia-.*|libtpu.*"),
        "libraries": {each.path: each.binary and each.binary.in_words() for each in libraries},
        "loads": stack.libraries.to_json() if stack and stack.libraries else None,
        "variables": {name: env[name] for name in _VARIABLES if name in env},
    }
    proof = None
    if proof_seconds is not None and not foreign:
        accelerator = build.accelerator if build else None
        proof = prove_jax(setting.python.python, env, accelerator, proof_seconds)
    can_use_gpu = None if foreign else selected
    return conclude(
        f"JAX {jax.jax.version}", findings, details, can_use_gpu=can_use_gpu, proof=proof
    )


def _favourite(jax: JaxInstall, setting: Setting) -> GpuBuild | None:
    """Of several, the one that is worth keeping on this host."""
    vendors = {gpu.vendor for gpu in setting.host.gpus.value or ()}
    accelerator = "rocm" if vendors == {"amd"} else "cuda"
    major = cuda_for(jax, setting.host)
    return max(
        jax.builds, key=lambda b: (b.accelerator == accelerator, b.cuda == major), default=None
    )


def _foreign_backends(jax: JaxInstall, build: GpuBuild | None, setting: Setting) -> list[str]:
    chosen = _default_platform(setting.env)
    has_runtime = any(name.startswith("libtpu") for name in setting.python.packages)
    if chosen == "tpu" or (not chosen and has_runtime and setting.host.tpu.value):
        return ["a TPU"]
    return [] if build or chosen == "cpu" else list(jax.other_plugins)


def _default_platform(env: Mapping[str, str]) -> str:
    return env.get("JAX_PLATFORM_NAME", "").lower() or env.get("JAX_PLATFORMS", "").split(",")[0]


def _check_platforms(
    jax: JaxInstall, build: GpuBuild | None, setting: Setting
) -> Iterator[Finding]:
    """Every platform that is listed must start, and the first one gets the work."""
    env = setting.env
    listed = env["JAX_PLATFORMS"].split(",") if env.get("JAX_PLATFORMS") else []
    right = f"export JAX_PLATFORMS={build.accelerator},cpu" if build else "unset JAX_PLATFORMS"
    available = {"cpu", *(each.accelerator for each in jax.builds)}
    for name in listed:
        fault = None
        if name == "gpu":
            fault = "gpu, which stands for both cuda and rocm; JAX fails unless both start"
        elif name == "tpu":
            fault = "tpu, and this host has none" if setting.host.tpu.absent else None
        elif name in _PLATFORMS and name not in available:
            fault = f"{name}, and no plugin for it is installed"
        elif name not in _PLATFORMS and not jax.other_plugins:
            fault = f"{name!r}, which is no platform: JAX minds letter case and spaces"
        if fault:
            yield error(Code.GPU_HIDDEN, f"JAX_PLATFORMS lists {fault}", right, "JAX_PLATFORMS")
    if _default_platform(env) == "cpu":
        name = "JAX_PLATFORM_NAME" if env.get("JAX_PLATFORM_NAME") else "JAX_PLATFORMS"
        severity = Severity.ERROR if setting.host.gpus.value else Severity.NOTE
        message = f"{name}={env[name]} sends all work to the CPU, without a word"
        yield finding(severity, Code.GPU_HIDDEN, message, f"unset {name}", name)
    if env.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK") and build:
        name = "JAX_SKIP_CUDA_CONSTRAINTS_CHECK"
        message = "JAX's own check of NVIDIA's libraries is off, so faults show only in use"
        yield note(Code.NOT_CHECKED, message, f"unset {name}", name)


def _without_gpu_build(jax: JaxInstall, setting: Setting) -> Iterator[Finding]:
    host, place = setting.host, jax.core.path if jax.core else None
    gpus = host.gpus.value or ()
    message = f"JAX {jax.jax.version} has no GPU plugin"
    fix = setting.python.pip("install", jax_with_cuda(jax.jax, cuda_for(jax, host)))
    if gpus and all(gpu.vendor == "amd" for gpu in gpus):
        fix = "install JAX's ROCm plugin for this host's ROCm release"
    yield cpu_only(message, fix, host, place)


def _check_stack(jax: JaxInstall, build: GpuBuild, setting: Setting) -> Stack:
    python, findings = setting.python, []
    data_dir = jax_data_dir(python, jax.jax, setting.env) if build.accelerator == "cuda" else None
    if data_dir:
        findings = list(_check_data_dir(data_dir, build, setting.env))
        flags = parse_flags(setting.env.get("XLA_FLAGS", "")).flags
        others = " ".join(str(flag) for flag in flags if flag.name != DATA_DIR_FLAG)
        setting = replace(setting, env={**setting.env, "XLA_FLAGS": others})
    # Its RPATH reaches the wheels beside it. Later plugins also load those further along the path.
    wheel_dirs: list[Path] = []
    if build.package.release >= _FIRST_TO_PRELOAD:
        elsewhere = [each for each in python.folders("nvidia") if each.parent != build.package.site]
        wheel_dirs = [path for folder in elsewhere for path in sorted(folder.glob("*/lib"))]
    stack = check_stack(build, setting, Overrides(wheel_dirs, data_dir))
    findings = [*stack.findings, *findings]
    if build.cuda == 13 and cuda_for(jax, setting.host) == 12:
        findings = [_or_cuda12(each, jax, setting) for each in findings]
    return replace(stack, findings=tuple(findings))


def _or_cuda12(found: Finding, jax: JaxInstall, setting: Setting) -> Finding:
    """Changing the plugin is easier than changing the driver or the GPU."""
    if found.code not in (Code.DRIVER_TOO_OLD, Code.GPU_UNSUPPORTED):
        return found
    remove = setting.python.pip("uninstall", *(name for each in jax.plugins for name in each.names))
    return replace(
        found, fix=f"{remove} && {setting.python.pip('install', jax_with_cuda(jax.jax, 12))}"
    )


def _check_data_dir(data_dir: Path, build: GpuBuild, env: Mapping[str, str]) -> Iterator[Finding]:
    flagged = flag_value(env.get("XLA_FLAGS", ""), DATA_DIR_FLAG)
    if flagged and Path(flagged) != data_dir:
        message = f"--{DATA_DIR_FLAG} has no effect, because JAX replaces it with {data_dir}"
        yield warning(
            Code.BAD_FLAGS, message, f"export CUDA_ROOT={shlex.quote(flagged)}", "XLA_FLAGS"
        )
    if data_dir.name == "cu13" and build.cuda == 12 and (data_dir / "bin/ptxas").exists():
        message = "JAX compiles with these CUDA 13 tools, although its plugin is for CUDA 12"
        fix = f"export CUDA_ROOT={shlex.quote(str(data_dir.with_name('cuda_nvcc')))}"
        yield warning(Code.LIBRARY_SHADOWING, message, fix, data_dir)
