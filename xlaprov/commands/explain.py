"""`explain`: read a log, and say what went wrong."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from xlaprov.commands.context import LIVE, Context
from xlaprov.commands.result import Result
from xlaprov.commands.settings import PathLike, Settings
from xlaprov.logs.diagnose import diagnose
from xlaprov.logs.explanation import Explanation
from xlaprov.model.errors import bad_input
from xlaprov.store.disk import local_io

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class LogReport(Result):
    explanation: Explanation

    @property
    def ok(self) -> bool:
        """The log was read. Its errors are another program's."""
        return True

    def details(self) -> dict[str, object]:
        return {"explain": self.explanation.to_json()}


def explain(log: PathLike | BinaryIO, **settings: Unpack[Settings]) -> LogReport:
    """A log may come from anywhere, so only a host that is described helps to choose a cause."""
    context = Context(settings)
    described = context.host_kind != LIVE or context.read.many("assume")
    host = context.host if described else None
    if not isinstance(log, (str, os.PathLike)):
        found = diagnose(log, host=host)
        return LogReport(found.findings, found)
    if not os.path.exists(log) or os.path.isdir(log):
        raise bad_input("there is no such log file", "check the path, or pipe the log in", log)
    with local_io(Path(log)), open(log, "rb") as stream:
        found = diagnose(stream, name=os.fspath(log), host=host)
    return LogReport(found.findings, found)
