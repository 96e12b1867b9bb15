"""The settings that commands share: keyword arguments first, then variables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypedDict, TypeVar

from xlaprov.model.errors import bad_input
from xlaprov.model.progress import Progress

T = TypeVar("T")
PathLike = str | os.PathLike[str]

_UPSTREAM = {
    "target": ("XLA_TARGET",),
    "platform": ("XLA_TARGET_PLATFORM",),
    "archive": ("XLA_ARCHIVE_PATH", "XLA_ARCHIVE_URL"),
}
# A space parts two mirrors only where a new one plainly starts, since a folder may hold spaces.
_SEPARATORS = {"mirror": r"[,\n]|\s+(?=\w+://|/)", "manifest": os.pathsep, "assume": r"\s+(?=\w+=)"}
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class Settings(TypedDict, total=False):
    """Each is the command-line option of the same name. None means that it was not given."""

    target: str | None
    xla_version: str | None
    artifact: str | None
    platform: str | None
    host: PathLike | None
    assume: Sequence[str] | None
    project: PathLike | None
    archive: PathLike | None
    sha256: str | None
    manifest: PathLike | Sequence[PathLike] | None
    mirror: PathLike | Sequence[PathLike] | None
    cache_dir: PathLike | None
    offline: bool | None
    locked: bool | None
    with_runtime: bool | None
    force: bool | None
    strict: bool | None
    env: Mapping[str, str] | None  # In place of os.environ
    progress: Progress | None


@dataclass(frozen=True)
class Given(Generic[T]):
    value: T
    source: str  # The flag, variable or file, for messages


class SettingsReader:
    def __init__(self, settings: Settings) -> None:
        if unknown := settings.keys() - Settings.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.values: Mapping[str, Any] = settings
        env = settings.get("env")
        self.env: Mapping[str, str] = os.environ if env is None else env

    def one(self, name: str, parse: Callable[[str], T]) -> Given[T] | None:
        if self.values.get(name) is not None:
            return parsed(os.fspath(self.values[name]), flag_name(name), parse)
        for variable in (variable_name(name), *_UPSTREAM.get(name, ())):
            if self.env.get(variable, "").strip():
                return parsed(self.env[variable], variable, parse)
        return None

    def value(self, name: str, parse: Callable[[str], T]) -> T | None:
        given = self.one(name, parse)
        return given.value if given else None

    def many(self, name: str) -> list[str]:
        given = self.values.get(name)
        if given is None:
            parts = re.split(_SEPARATORS[name], self.env.get(variable_name(name), ""))
            return [part.strip() for part in parts if part.strip()]
        items = [given] if isinstance(given, (str, os.PathLike)) else given
        return [os.fspath(item) for item in items]

    def switch(self, name: str) -> bool | None:
        if self.values.get(name) is not None:
            return bool(self.values[name])
        return self.value(name, parse_switch)


def parsed(text: str, source: str, parse: Callable[[str], T]) -> Given[T]:
    try:
        return Given(parse(text), source)
    except ValueError as cause:
        verb = "correct" if source.startswith("-") else "correct or unset"
        raise bad_input(f"{source}: {cause}", f"{verb} {source}") from None


def parse_switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in _YES + _NO:
        raise ValueError(f"{text!r} is neither 1 nor 0")
    return word in _YES


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_name(name: str) -> str:
    return "XLAPROV_" + name.upper()
