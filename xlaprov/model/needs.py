"""What a build asks of the machine that runs it."""

from __future__ import annotations

from dataclasses import dataclass

from xlaprov.model.version import Range, Version


@dataclass(frozen=True)
class Needs:
    """A range left out sets no condition."""

    driver: Range | None = None
    cuda: Range | None = None
    cudnn: Range | None = None
    nccl: Range | None = None
    nvshmem: Range | None = None
    rocm: Range | None = None
    compute_capability: Range | None = None
    glibc: Range | None = None
    macos: Range | None = None
    built_with_cuda: Version | None = None
    libraries: tuple[str, ...] = ()  # Exact file names that it is known to link
    assumed: bool = False  # Carried over from another build, so no ground for a refusal
