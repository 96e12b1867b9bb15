"""`--dest` folders: making one from a provision, and using one as a provision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from xlaprov.commands.own_archive import BY_DIGEST
from xlaprov.commands.placement import Placement
from xlaprov.commands.provision import Provision
from xlaprov.commands.variables import env_script
from xlaprov.consumers import upstream
from xlaprov.manifest.eras import era_of
from xlaprov.model.build import EXTENSION, Build
from xlaprov.store import dest
from xlaprov.store.entry import Entry


def make_copy(
    folder: Path, source: Provision, wheels: Sequence[Entry], *, unasked: bool, repair: bool
) -> None:
    build = source.build
    if build.own:
        # Upstream only hashes this URL to name its copy. A digest keeps credentials and the
        # builder's paths out, and makes EXLA unpack again when the archive changes.
        build = replace(build, url=f"{BY_DIGEST}{build.sha256}")
    placement = _placement_in(folder, build)
    assert placement.path
    script = env_script(replace(source, build=build, placement=placement))
    archive = str(placement.path.relative_to(folder))
    order = dest.Order(build, source.entry, archive, script, source.runtime, wheels, unasked)
    dest.write_copy(folder, order, repair=repair)


def provision_from(copy: dest.Copy) -> Provision:
    runtime_folder = copy.folder / dest.RUNTIME_FOLDER if copy.runtime else None
    placement = _placement_in(copy.folder, copy.build)
    return Provision(copy.build, copy.entry, placement, copy.runtime, runtime_folder)


def _placement_in(folder: Path, build: Build) -> Placement:
    """The copy is itself a cache of upstream's."""
    if build.artifact != EXTENSION:
        return Placement(folder / build.mirror_path, {})
    variables = {"XLA_TARGET": str(build.target), "XLA_CACHE_DIR": str(folder)}
    era = era_of(build.version)
    base = (
        folder
        / (str(build.version) if era.in_deps else "")
        / era.folder.format(version=build.version)
    )
    if not (build.own and build.url):
        return Placement(base / upstream.DOWNLOAD / build.filename, variables)
    path = base / upstream.EXTERNAL / upstream.external_name(build.url)
    return Placement(path, {**variables, "XLA_ARCHIVE_URL": build.url})
