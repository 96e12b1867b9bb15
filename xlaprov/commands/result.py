"""What every command gives back."""

from __future__ import annotations

from dataclasses import dataclass

from xlaprov.model.findings import Finding, errors_in

SCHEMA = 1


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...]  # The gravest and likeliest first

    @property
    def ok(self) -> bool:
        return not errors_in(self.findings)

    def to_json(self) -> dict[str, object]:
        """The document that `--json` prints."""
        findings = [each.to_json() for each in self.findings]
        return {"schema": SCHEMA, "ok": self.ok, "findings": findings, **self.details()}

    def details(self) -> dict[str, object]:
        return {}
