"""The user's network settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xlaprov.model.errors import bad_input


@dataclass(frozen=True)
class Network:
    env: Mapping[str, str] = field(repr=False)
    mirrors: tuple[str, ...] = field(default=(), repr=False)
    offline: bool = False
    token: str | None = field(default=None, repr=False)  # For the first mirror only

    @property
    def timeout(self) -> float:
        """Seconds of silence after which a connection is given up."""
        return self._number("XLAPROV_TIMEOUT", default=30, lowest=0.01, highest=86_400)

    @property
    def retries(self) -> int:
        return int(self._number("XLAPROV_RETRIES", default=4, lowest=0, highest=100))

    def _number(self, name: str, *, default: float, lowest: float, highest: float) -> float:
        text = self.env.get(name, "").strip()
        try:
            if lowest <= (number := float(text or default)) <= highest:
                return number
        except ValueError:
            pass
        raise bad_input(
            f"{name}: expected a number from {lowest} to {highest}, found {text!r:.40}",
            f"correct it, or unset it for the default of {default}",
        )
