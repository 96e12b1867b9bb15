"""Read a log, and say what went wrong."""

from __future__ import annotations

from collections.abc import Mapping
from typing import BinaryIO

from xlaprov.logs.cleaning import clean
from xlaprov.logs.explanation import Cause, Explanation
from xlaprov.logs.ranking import rank, setting_of, verdict
from xlaprov.logs.reading import read_pieces
from xlaprov.logs.scanning import scan
from xlaprov.logs.setting import environment_values, host_values
from xlaprov.logs.signatures import bundled_catalogue
from xlaprov.model.host import Host

__all__ = ["Cause", "Explanation", "diagnose"]


def diagnose(
    stream: BinaryIO,
    *,
    name: str = "-",
    host: Host | None = None,
    env: Mapping[str, str] | None = None,
) -> Explanation:
    """`host` and `env` are those of the run that wrote the log; they choose between causes."""
    catalogue = bundled_catalogue()
    seen = scan(map(clean, read_pieces(stream, name)), catalogue.signatures)
    given = {**(host_values(host) if host else {}), **environment_values(env or {})}
    setting = setting_of(seen, given)
    ranked = rank(seen, setting, host.problems if host else (), catalogue.remedies)
    return Explanation(
        name=name,
        verdict=verdict(ranked, seen, setting, catalogue.remedies),
        causes=tuple(each.cause for each in ranked),
        unrecognised=tuple(seen.unrecognised),
    )
