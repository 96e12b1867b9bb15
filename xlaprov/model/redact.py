"""Keeping credentials out of output, receipts and locks."""

from __future__ import annotations

import re

# Greedy up to the last @ of the authority, since people paste passwords with a bare @ in them.
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*)\?[^\s'\"]*", re.IGNORECASE)


def redact(text: str) -> str:
    """Drop the user, password and query (where signatures live) of every URL in `text`."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))
