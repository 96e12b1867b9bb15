"""Text for people. Whatever came from a file or a path is shown, and never obeyed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from xlaprov.model.findings import Finding

# Control characters, and those that reorder or break lines.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# CI runners obey `::name::` at the start of a line, and `##[name]` anywhere in it.
_CI_COMMAND = re.compile(r"(?<=#)#(?=(?:vso)?\[)|^(\s*):(?=:)")
_STYLES = {
    "error": "1;31",
    "warning": "1;33",
    "note": "1;36",
    "good": "1;32",
    "bold": "1",
    "dim": "2",
}


def printable(text: str) -> str:
    escaped = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _CI_COMMAND.sub(lambda match: f"{match[1] or ''}\\{match[0][-1]}", escaped)


def nearby(path: str | Path) -> str:
    """Relative, when it lies in the working folder."""
    try:
        here = Path.cwd()
    except OSError:
        return str(path)
    inside = here != Path("/") and Path(path).is_relative_to(here)
    return str(Path(path).relative_to(here)) if inside else str(path)


def brief(path: str | Path) -> str:
    """As `nearby`, and with ~ for the home folder. Only for people."""
    text, home = nearby(path), os.environ.get("HOME", "").rstrip("/")
    return f"~{text[len(home) :]}" if home and text.startswith(f"{home}/") else text


def count(number: int, noun: str) -> str:
    plural = noun.removesuffix("y") + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number} {noun if number == 1 else plural}"


class Terminal:
    def __init__(self, stream: TextIO, env: Mapping[str, str] = os.environ) -> None:
        self.stream = stream
        self.is_live = stream.isatty() and env.get("TERM") != "dumb"
        self.has_colour = self.is_live and not env.get("NO_COLOR")

    def line(self, text: str = "", style: str = "") -> None:
        print(self._styled(text, style), file=self.stream)

    def fields(self, rows: Iterable[tuple[str, object]]) -> None:
        """Names and values in two columns. A row without a value is left out."""
        self.table([(name, str(value)) for name, value in rows if value], first="dim")

    def table(self, rows: Sequence[Sequence[str]], first: str = "") -> None:
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for head, *rest in cells:
            tail = "".join(f"  {cell:<{n}}" for cell, n in zip(rest, widths[1:], strict=True))
            print(
                f"  {self._painted(head.ljust(widths[0]), first)}{tail}".rstrip(), file=self.stream
            )

    def findings(self, findings: Iterable[Finding]) -> None:
        for each in findings:
            self.finding(each)

    def finding(self, finding: Finding, *extra: tuple[str, str]) -> None:
        label = self._styled(f"{finding.severity}[{finding.code}]", finding.severity.value)
        print(f"{label}: {printable(finding.message)}", file=self.stream)
        where = brief(finding.path) if finding.path else ""
        for name, lines in (("at", [where]), *((n, [text]) for n, text in extra)):
            self._labelled(name, lines)
        self._labelled("fix", finding.fix.split("\n"))

    def _labelled(self, name: str, lines: list[str]) -> None:
        for index, text in enumerate(filter(None, lines)):
            label = f"{'' if index else name + ':':>6}"
            print(f"{self._painted(label, 'dim')} {printable(text)}", file=self.stream)

    def _styled(self, text: str, style: str) -> str:
        return self._painted(printable(text), style)

    def _painted(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if style and self.has_colour else text
