"""What a command works in: the project, the host, the store. Each is read when first asked for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from xlaprov.commands.settings import Settings, SettingsReader
from xlaprov.consumers.mix import MixProject, find_project, project_root
from xlaprov.consumers.record import Record, read_record
from xlaprov.consumers.upstream import upstream_cache, user_cache
from xlaprov.fetch.sources import Network
from xlaprov.host.platform import current_platform
from xlaprov.inputs.text import read_text
from xlaprov.manifest import lock
from xlaprov.manifest.catalog import Catalog
from xlaprov.model.errors import Refused, bad_input
from xlaprov.model.findings import Finding, Severity, errors_in, ranked
from xlaprov.model.host import UNKNOWN, Host
from xlaprov.model.platform import Platform
from xlaprov.model.progress import SILENT
from xlaprov.model.redact import redact
from xlaprov.store.store import Store

LIVE, NONE, IMAGE = "live", "none", "image"


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.read = SettingsReader(settings)
        self.env = self.read.env
        self.progress = settings.get("progress") or SILENT
        self.force = bool(settings.get("force"))  # Never from a variable: it must be typed.
        self.strict = bool(self.read.switch("strict"))
        self.locked = bool(self.read.switch("locked"))
        self._catalogs: dict[str, Catalog] = {}

    def in_project(self, folder: Path) -> Context:
        """The same settings and the same machine, for another project."""
        other = Context({**self.settings, "project": folder})
        other._catalogs = self._catalogs
        if "host" in vars(self):
            other.host = self.host
        return other

    def graded(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return ranked(strictly(findings) if self.strict else findings)

    def refuse_errors(self, findings: Iterable[Finding]) -> None:
        findings = self.graded(findings)
        if errors_in(findings):
            raise Refused(*findings)

    @cached_property
    def project(self) -> Path | None:
        given = self.read.one("project", absolute_path)
        if given is None:
            return find_project(Path.cwd())
        if not given.value.is_dir():
            raise bad_input("there is no such folder", f"correct {given.source}", given.value)
        return project_root(given.value)

    @cached_property
    def mix(self) -> MixProject | None:
        return MixProject.at(self.project, self.env) if self.project else None

    @cached_property
    def record(self) -> Record:
        return read_record(self.project) if self.project else Record()

    @cached_property
    def lock(self) -> lock.Lock | None:
        path = self.project / lock.FILENAME if self.project else None
        return lock.read_lock(path) if path and path.exists() else None

    def catalog(self, artifact: str) -> Catalog:
        if artifact not in self._catalogs:
            manifests = [absolute_path(text) for text in self.read.many("manifest")]
            self._catalogs[artifact] = Catalog.load(artifact, manifests)
        return self._catalogs[artifact]

    @cached_property
    def store(self) -> Store:
        return Store(self.read.value("cache_dir", absolute_path) or self._default_store)

    @property
    def _default_store(self) -> Path:
        return absolute_path(user_cache(self.env) / "xlaprov")

    @cached_property
    def upstream_cache(self) -> Path:
        return upstream_cache(self.env)

    @cached_property
    def network(self) -> Network:
        token = self.env.get("XLAPROV_TOKEN", "").strip()
        if not token and (file := self.env.get("XLAPROV_TOKEN_FILE")):
            token = read_text(absolute_path(file), "token file").strip()
        offline = bool(self.read.switch("offline"))
        return Network(self.env, tuple(self.read.many("mirror")), offline, token or None)

    @cached_property
    def host_kind(self) -> str:
        """LIVE, NONE, IMAGE, or the path of a description."""
        given = self.read.value("host", str)
        if given is None:
            return LIVE if self._asked_platform in (None, current_platform()) else NONE
        word = given.strip().lower()
        return word if word in (NONE, IMAGE) else str(absolute_path(given))

    @property
    def is_here(self) -> bool:
        """Whether the build is to be loaded from this very file system."""
        return self.host_kind in (LIVE, IMAGE) and self.platform == current_platform()

    @cached_property
    def platform(self) -> Platform:
        described = self.host_kind not in (LIVE, NONE, IMAGE) or self.read.many("assume")
        return self.host.platform if described else self._asked_platform or current_platform()

    @cached_property
    def host(self) -> Host:
        host = self._observed_host()
        if assignments := self.read.many("assume"):
            from xlaprov.host.description import assume

            host = assume(host, assignments)
        return host

    @cached_property
    def _asked_platform(self) -> Platform | None:
        return self.read.value("platform", lambda text: Platform.parse(text, current_platform().os))

    def _observed_host(self) -> Host:
        platform = self._asked_platform or current_platform()
        if self.host_kind not in (LIVE, NONE, IMAGE):
            return self._described_host(Path(self.host_kind), platform)
        if self.host_kind == NONE or platform != current_platform():
            return Host(platform)
        from xlaprov.host.probe import probe_host

        host = probe_host(self.env)
        if self.host_kind == LIVE:
            return host
        return replace(
            host, driver=UNKNOWN, driver_cuda=UNKNOWN, gpus=UNKNOWN, tpu=UNKNOWN, problems=()
        )

    def _described_host(self, path: Path, platform: Platform) -> Host:
        from xlaprov.host.description import read_host

        host = read_host(path, platform)
        if self._asked_platform not in (None, host.platform):
            message = f"this host is {host.platform}, and the platform asked for is {platform}"
            raise bad_input(message, "leave out --platform, or XLA_TARGET_PLATFORM", path)
        return host


def absolute_path(text: str | os.PathLike[str]) -> Path:
    text = os.fspath(text)
    if not text or "\0" in text:
        raise bad_input(f"expected a path, found {text!r}", "check for a variable that is not set")
    if re.match(r"[A-Za-z]\w+://", text):
        raise bad_input(
            f"expected a path, found the URL {redact(text)}", "name a file or folder here"
        )
    return Path(os.path.abspath(os.path.expanduser(text)))


def strictly(findings: Iterable[Finding]) -> list[Finding]:
    return [
        each.graded(Severity.ERROR) if each.severity is Severity.WARNING else each
        for each in findings
    ]
