"""Printing a result in the format that was asked for."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xlaprov.cli import views
from xlaprov.cli.table import COMMANDS, Command
from xlaprov.cli.terminal import Terminal, nearby
from xlaprov.commands.result import Result
from xlaprov.consumers.mix import find_project
from xlaprov.manifest import lock
from xlaprov.model.redact import redact

# For these the findings are the result. The others put theirs on stderr.
_REPORTS = ("audit", "doctor", "explain", "inspect")
_NOT_REPEATED = ("json", "format", "repair", "dry_run", "strict", "prove")


class Output:
    def __init__(self, command: str, format: str, arguments: Mapping[str, Any]) -> None:
        self.command, self.format, self.arguments = command, format, arguments
        self.out, self.err = Terminal(sys.stdout), Terminal(sys.stderr)

    @classmethod
    def for_command(cls, command: Command, arguments: Mapping[str, Any]) -> Output:
        format = "json" if arguments.get("json") else arguments.get("format") or "text"
        return cls(command.name, format, arguments)

    @classmethod
    def guessed_from(cls, argv: Sequence[str]) -> Output:
        """For a command line that turns out not to parse, and must still answer in JSON."""
        own = " ".join(argv).partition(" -- ")[0].replace("--format ", "--format=").split()
        typed = "--json" in own or "--format=json" in own
        inherited = os.environ.get("XLAPROV_JSON", "").lower() in ("1", "true", "yes", "on")
        return cls("", "json" if typed or inherited else "text", {})

    def result(self, result: Result) -> None:
        result = self._with_typed_options(result)
        if self._as_data(result):
            return
        is_report = self.command in _REPORTS or type(result).__name__ == "Audit"
        views.show(result, self.out, self.out if is_report else self.err)

    def failure(self, result: Result) -> None:
        result = self._with_typed_options(result)
        if not self._as_data(result) or self.format != "json":
            self.err.findings(result.findings)

    def _with_typed_options(self, result: Result) -> Result:
        """A repair must be given the options that led to the finding, or it will not see it."""
        findings = result.findings
        for command in (each for each in COMMANDS if each.name in ("install", "audit")):
            plain = f"`xlaprov {command.name} --repair`"
            words = shlex.join(_typed_words(command, self.arguments))
            whole = f"`{f'xlaprov {command.name} --repair {words}'.strip()}`"
            findings = tuple(replace(each, fix=each.fix.replace(plain, whole)) for each in findings)
        return replace(result, findings=findings)

    def _as_data(self, result: Result) -> bool:
        """Whether that was all there is to print."""
        if self.format == "json":
            near = (replace(each, path=each.path and nearby(each.path)) for each in result.findings)
            print(json.dumps(replace(result, findings=tuple(near)).to_json(), indent=2))
            return True
        if self.command not in ("audit", "doctor") or self.format == "text":
            return False
        from xlaprov.cli import ci_formats

        if self.format == "sarif":
            print(ci_formats.sarif(result.findings, self._anchor()))
        elif self.format == "junit":
            checked, unchecked = getattr(result, "checked", ()), getattr(result, "unchecked", ())
            print(ci_formats.junit(self.command, result.findings, checked, unchecked))
        else:
            sys.stdout.write(ci_formats.github(result.findings, self._anchor()))
            views.summary(result, self.err)
        return True

    def _anchor(self) -> Path:
        """A committed file, for the formats that must point at one."""
        folder = (
            find_project(Path(os.path.abspath(self.arguments.get("project") or "."))) or Path.cwd()
        )
        files = [folder / name for name in (lock.FILENAME, "mix.lock", "mix.exs")]
        return next((file for file in files if file.exists()), files[0])


def _typed_words(command: Command, arguments: Mapping[str, Any]) -> Iterator[str]:
    for option in command.options:
        value = arguments.get(option.name)
        if value is None or option.name in _NOT_REPEATED:
            continue
        if option.value is None:
            yield from [option.flag] if value is not bool(option.turns_off) else []
            continue
        for each in value if isinstance(value, list) else [value]:
            yield from [redact(each)] if option.is_positional else [option.flag, redact(each)]
