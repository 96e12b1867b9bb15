"""Findings as SARIF, JUnit XML and GitHub annotations."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from xlaprov import __version__
from xlaprov.cli.terminal import nearby, printable
from xlaprov.layers.ledger import Checked, Unchecked
from xlaprov.model.findings import Finding, Severity

_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_NOT_XML = re.compile("[\ufffe\uffff]")


def sarif(findings: Sequence[Finding], anchor: Path) -> str:
    """Code scanning shows only files of the repository, so each result points at `anchor`."""
    first_of_code = {each.code: each for each in reversed(findings)}
    rules = [
        {
            "id": code.value,
            "shortDescription": {"text": code.value.replace("-", " ").capitalize()},
            "fullDescription": {"text": f"xlaprov's finding {code}."},
            "help": {"text": _sarif_text(each.fix) or "No action is needed."},
        }
        for code, each in sorted(first_of_code.items())
    ]
    place = nearby(anchor)
    uri = anchor.as_uri() if place.startswith("/") else quote(place, errors="surrogateescape")
    region = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2}
    results = [
        {
            "ruleId": each.code.value,
            "level": each.severity.value,
            "message": {"text": _sarif_text(_paragraph(each))},
            "locations": [
                {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
            ],
            "partialFingerprints": {"primaryLocationLineHash": _fingerprint(each)},
        }
        for each in findings
    ]
    driver = {"name": "xlaprov", "version": __version__, "rules": rules}
    runs = [{"tool": {"driver": driver}, "results": results}]
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": runs}, indent=2)


def junit(
    name: str,
    findings: Sequence[Finding],
    checked: Sequence[Checked] = (),
    unchecked: Sequence[Unchecked] = (),
) -> str:
    suite = ElementTree.Element("testsuite", name=f"xlaprov {name}")

    def case(kind: str, title: str) -> ElementTree.Element:
        return ElementTree.SubElement(
            suite, "testcase", classname=f"xlaprov.{kind}", name=_xml(title)
        )

    for each in findings:
        parent = case(each.code.value, nearby(each.path) if each.path else each.message)
        if each.severity is Severity.ERROR:
            attributes = {"type": each.code.value, "message": _xml(each.message)}
            body = ElementTree.SubElement(parent, "failure", attributes)
        else:
            body = ElementTree.SubElement(parent, "system-out")
        body.text = "\n".join(map(_xml, f"{each.severity}: {_paragraph(each)}".split("\n")))
    faulty = [Path(each.path) for each in findings if each.path and each.severity is Severity.ERROR]
    for kind, path, _ in checked:
        if not any(fault.is_relative_to(path) for fault in faulty):
            case(kind, nearby(path))
    for path, reason in unchecked:
        ElementTree.SubElement(case("not-checked", nearby(path)), "skipped", message=_xml(reason))
    counts = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": "0",
        "skipped": str(len(unchecked)),
    }
    suite.attrib.update(counts)
    suites = ElementTree.Element("testsuites", counts)
    suites.append(suite)
    ElementTree.indent(suites)
    document: bytes = ElementTree.tostring(suites, encoding="us-ascii", xml_declaration=True)
    return document.decode()


def github(findings: Sequence[Finding], anchor: Path) -> str:
    def escaped(text: str) -> str:
        return "%0A".join(printable(line).replace("%", "%25") for line in text.split("\n"))

    file = escaped(printable(nearby(anchor))).replace(":", "%3A").replace(",", "%2C")
    return "".join(
        f"::{'notice' if each.severity is Severity.NOTE else each.severity} "
        f"file={file},line=1,title={each.code}::{escaped(_paragraph(each))}\n"
        for each in findings
    )


def _paragraph(finding: Finding) -> str:
    place = f"{printable(nearby(finding.path))}: " if finding.path else ""
    fix = f"\nFix: {finding.fix}" if finding.fix else ""
    return f"{place}{printable(finding.message)}{fix}"


def _sarif_text(text: str) -> str:
    """In SARIF's plain text, `[a](b)` is a link and `{0}` is a placeholder."""
    plain = "\n".join(map(printable, text.split("\n")))
    return re.sub(r"[\[\]]", r"\\\g<0>", plain).replace("{", "{{").replace("}", "}}")


def _fingerprint(finding: Finding) -> str:
    identity = ascii((finding.code.value, nearby(finding.path or ""), finding.message))
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))
