"""The digest that a build must have, and who vouches for it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from xlaprov import limits
from xlaprov.commands.context import Context
from xlaprov.consumers import hex
from xlaprov.inputs.text import read_text
from xlaprov.manifest.eras import era_of
from xlaprov.model.build import EXTENSION, Build
from xlaprov.model.errors import FetchError, LocalIOError, Refused
from xlaprov.model.findings import Code, error, note
from xlaprov.model.version import Version

OPTION, LOCK, HEX, MANIFEST, FIRST_USE = "option", "lock", "hex", "manifest", "first-use"


class Pinned(NamedTuple):
    build: Build  # Its sha256 is None until the first download
    trust: str


def pin(context: Context, build: Build, *, sha256: str | None = None, fetch: bool) -> Pinned:
    """`sha256` is the option's. With `fetch`, a published digest is got or the build is refused."""
    if sha256:
        return _pinned(build, sha256, OPTION)
    for locked in context.lock.builds if context.lock else ():
        if locked.identity == build.identity and locked.public_url == build.public_url:
            return _pinned(build, locked.sha256, LOCK)
    published = has_checksums(build)
    if published and (digest := checksums_on_disk(context, build.version).get(build.filename)):
        return _pinned(build, digest, HEX)
    if build.sha256:
        return Pinned(build, MANIFEST)
    if not published:
        return _pinned(build, context.store.recorded(build.key), FIRST_USE)
    checksums = fetched_checksums(context, build.version, fetch=fetch)
    if fetch and build.filename not in checksums:
        message = f"the checksum.txt of xla {build.version} does not list {build.filename}"
        fix = "choose a build that it lists, or pass --sha256 with a digest that you trust"
        raise Refused(error(Code.UNPINNED, message, fix))
    return _pinned(build, checksums.get(build.filename), HEX)


def has_checksums(build: Build) -> bool:
    return build.artifact == EXTENSION and not build.own and era_of(build.version).has_checksums


def checksums_on_disk(context: Context, version: Version) -> dict[str, str]:
    """From `deps/xla`, or else from Hex's own cache."""
    path = context.mix.deps / "xla" / "checksum.txt" if context.mix else None
    if path and path.is_file():
        checksums = hex.parse_checksums(read_text(path, "checksum file"), path)
        if any(f"-{version}-" in filename for filename in checksums):
            return checksums
    path = hex.cached_package(version, context.env)
    data = _vouched_for(path, context, version)
    return hex.read_package(data, path).checksums if data else {}


def fetched_checksums(context: Context, version: Version, *, fetch: bool) -> dict[str, str]:
    path = _stored_package(context, version)
    data = hex_package(context, version) if fetch else _vouched_for(path, context, version)
    return hex.read_package(data, path).checksums if data else {}


def hex_package(context: Context, version: Version) -> bytes:
    """The Hex package, checked against its pinned checksum, and kept for offline use."""
    from xlaprov.fetch.small import fetch_bytes
    from xlaprov.fetch.sources import sources_for
    from xlaprov.store.plain import write_file

    stored = _stored_package(context, version)
    for path in (stored, hex.cached_package(version, context.env)):
        if data := _vouched_for(path, context, version):
            return data
    checksum = package_checksum(context, version)
    if checksum is None:
        message = f"nothing here vouches for the digests of xla {version}"
        fix = "run `mix deps.get` in the project, or pass --sha256 with a digest that you trust"
        raise Refused(error(Code.UNPINNED, message, fix))
    url = hex.package_url(version, context.env)
    sources = sources_for(context.network, hex.package_path(version), url=url)
    try:
        data = fetch_bytes(sources, sha256=checksum, limit=limits.HEX_PACKAGE_BYTES)
    except FetchError as failure:
        message = f"the digests of xla {version} are in its Hex package, which could not be fetched"
        fix = "run `mix deps.get` in the project, or pass --sha256"
        raise FetchError(*failure.findings, note(Code.UNPINNED, message, fix)) from None
    with suppress(LocalIOError):  # A shared store may be read-only.
        context.store.prepare()
        write_file(stored, data)
    return data


def package_checksum(context: Context, version: Version) -> str | None:
    locked = context.mix.locked_xla(lenient=True) if context.mix else None
    if locked and locked.version == version and locked.hex_sha256:
        return locked.hex_sha256
    release = context.catalog(EXTENSION).releases.get(version)
    return release.hex_sha256 if release else None


def _stored_package(context: Context, version: Version) -> Path:
    return context.store.packages / f"xla-{version}.tar"


def _vouched_for(path: Path, context: Context, version: Version) -> bytes | None:
    """A copy that does not match the pinned checksum is passed over, as Hex passes it over."""
    if not os.access(path, os.R_OK) or not path.is_file():
        return None
    import hashlib

    with path.open("rb") as file:
        data = file.read(limits.HEX_PACKAGE_BYTES)
    return data if hashlib.sha256(data).hexdigest() == package_checksum(context, version) else None


def _pinned(build: Build, sha256: str | None, trust: str) -> Pinned:
    size = build.size if sha256 == build.sha256 else None
    return Pinned(replace(build, sha256=sha256, size=size), trust)
