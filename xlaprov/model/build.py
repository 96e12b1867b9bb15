"""One precompiled XLA: what it is called, where it is, and what it needs."""

from __future__ import annotations

from dataclasses import dataclass, field

from xlaprov.model.needs import Needs
from xlaprov.model.platform import Platform
from xlaprov.model.redact import redact
from xlaprov.model.target import Target
from xlaprov.model.version import Version

EXTENSION = "extension"
PJRT = "pjrt"

EXTENSION_LIBRARY = "xla_extension/lib/libxla_extension.so"
LIBRARY_PATTERNS = {EXTENSION: EXTENSION_LIBRARY, PJRT: "*/xla_*.so"}


def parse_artifact(text: str) -> str:
    artifact = text.strip().lower()
    if artifact not in LIBRARY_PATTERNS:
        raise ValueError(f"{text!r} is neither extension nor pjrt")
    return artifact


@dataclass(frozen=True)
class Build:
    artifact: str
    version: Version
    platform: Platform
    target: Target
    filename: str
    url: str | None = field(default=None, repr=False)  # Or a path. None: pip fetches it by name
    sha256: str | None = None
    size: int | None = None
    needs: Needs = field(default_factory=Needs)
    own: bool = False  # Somebody's own build, which upstream would not fetch by itself

    @property
    def identity(self) -> tuple[str, Version, Platform, Target]:
        return self.artifact, self.version, self.platform, self.target

    @property
    def name(self) -> str:
        return f"{'xla' if self.artifact == EXTENSION else 'PJRT'} {self.version} {self.target}"

    @property
    def mirror_path(self) -> str:
        folder = f"v{self.version}" if self.artifact == EXTENSION else "wheels"
        return f"{folder}/{self.filename}"

    @property
    def public_url(self) -> str | None:
        return redact(self.url) if self.url else None

    @property
    def key(self) -> str:
        """What a first download is recorded under. Old releases share their file names."""
        return (self.public_url if self.own else None) or self.mirror_path

    def to_json(self) -> dict[str, object]:
        return {
            "artifact": self.artifact,
            "version": str(self.version),
            "platform": str(self.platform),
            "target": str(self.target),
            "filename": self.filename,
            "url": self.public_url,
            "sha256": self.sha256,
            "own": self.own,
            "needs": self.needs.to_json(),
        }
