"""A Mix project: which build it will load, and whether it will stay on it."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from xlaprov.consumers import exla, upstream
from xlaprov.consumers.mix import MixProject
from xlaprov.layers import priv
from xlaprov.layers.archives import check_archive
from xlaprov.layers.ledger import Load, Move
from xlaprov.layers.nif import nif_faults
from xlaprov.layers.outlook import outlook, script_fix, step_for
from xlaprov.layers.scene import Expectation, Scene
from xlaprov.layers.unpacked import Unpacked, check_unpacked
from xlaprov.model.findings import Code, Finding, error, warning
from xlaprov.store.verify import hash_file


class ProjectCheck:
    def __init__(self, scene: Scene, expected: Expectation, project: MixProject) -> None:
        self.scene, self.expected, self.project = scene, expected, project
        self.checkout = exla.checkout_of(project)
        self.claims: upstream.Provenance | None = None
        self.fix = f"run `{scene.repair_command}`"
        if project.is_script:
            self.fix = script_fix(next(iter(expected.targets), None))

    def run(self) -> None:
        """Everything that a `mix` command in the project would load."""
        tree = None
        if self.checkout and self.checkout.is_compiled:
            tree = check_unpacked(self.scene, self.expected, self.project, self.checkout, self.fix)
            self.claims = tree.claims
            self._settle(self.checkout, tree)
        elif self.checkout:
            self.scene.ledger.skipped(self.checkout.folder, "EXLA has not been compiled yet")
        for app in self._apps():
            self._check_app(app, tree)

    def run_on_archives(self) -> None:
        """xla 0.1 keeps them inside the project."""
        xla = self.project.deps / "xla"
        for archive in upstream.cached_archives(xla):
            check_archive(self.scene, self.expected, archive, xla)

    def run_on_releases(self) -> None:
        for folder in self.project.build_folders():
            for release in filter(exla.is_release, sorted(folder.glob("rel/*"))):
                step = self._step(f"MIX_ENV={shlex.quote(folder.name)} mix release --overwrite")
                # Only EXLA's part: a release that has run may hold data of its own.
                moves = [self._built(each) for each in sorted(release.glob("lib/exla-[0-9]*"))]
                priv.check_release(self.scene, self.expected, release, moves, step)

    def _settle(self, checkout: exla.Checkout, tree: Unpacked) -> None:
        library, claims = checkout.tree / exla.LIBRARY, tree.claims
        if tree.binary:
            version = claims.version or self.expected.version
            load = Load(self.project.folder, library, tree.binary, claims.target, version)
            self.scene.ledger.loads.append(load._replace(chosen=self.expected.is_chosen))
        snapshot, cache = checkout.unpacked_from(), self.scene.upstream_cache
        twins = checkout.cached_nifs(cache, snapshot) if snapshot else []
        products = [
            *map(self._fetched, checkout.products()),
            *map(self._built, self._linked_apps()),
        ]
        if tree.faults:
            moves = [self._fetched(checkout.snapshot), self._fetched(checkout.tree), *products]
            if any(each.code is not Code.CPU_BUILD_INSTALLED for each in tree.faults):
                moves += [Move(twin, cache, cache) for twin in twins]
            self._repairable(tree.faults, moves)
            return
        if self.scene.real(checkout.nif).is_file():
            self._repairable(self._nif_faults(checkout.nif, library), products)
        for twin in twins:
            self._repairable(self._nif_faults(twin, library), [Move(twin, cache, cache)])
        self.scene.ledger.findings += outlook(
            self.scene, self.expected, self.project, tree, checkout.tree
        )

    def _check_app(self, app: Path, tree: Unpacked | None) -> None:
        """One MIX_ENV's `lib/exla`."""
        folder, own = app / "priv", self.checkout.tree if self.checkout else None
        library = priv.reached_library(self.scene, folder)
        if tree and tree.faults and not self._has_copy(app):
            return  # Its links lead to the tree, whose repair takes it along.
        faults = priv.broken_links(self.scene, folder, self.fix, own)
        if library and self._has_copy(app):
            faults += self._copy_faults(library, tree)
        elif library:
            self.scene.ledger.saw("priv", folder, "links to the tree")
        nif = self.scene.real(folder / exla.NIF)
        shared = self.checkout and nif == self.scene.real(self.checkout.nif)
        if library and not faults and nif.is_file() and not shared:
            faults += self._nif_faults(folder / exla.NIF, library)
        self._repairable(faults, [self._built(app)])

    def _copy_faults(self, library: Path, tree: Unpacked | None) -> list[Finding]:
        binary = self.scene.identify(library)
        if isinstance(binary, str):
            return [error(Code.TREE_MODIFIED, binary, self.fix, library)]
        self.scene.ledger.saw("priv", library, f"a copy: {binary.in_words()}")
        if faults := self.expected.check(binary, library, self.fix):
            return faults
        if not (self.checkout and tree and tree.binary):
            load = Load(self.project.folder, library, binary, chosen=self.expected.is_chosen)
            self.scene.ledger.loads.append(load)
            return []
        pair = (library, self.checkout.tree / exla.LIBRARY)
        if tree.faults or len({hash_file(self.scene.real(path)) for path in pair}) == 1:
            return []
        message = f"this copy, {binary.in_words()}, differs from the library in EXLA's tree"
        if self.expected.targets or binary.accelerator in ("cpu", tree.binary.accelerator):
            return [error(Code.STALE_CACHE, message, self.fix, library)]
        # With nothing wanted, a GPU copy beside a CPU tree may well be the one that is right.
        fix = "say which is wanted: `xlaprov install --target T`"
        self.scene.ledger.findings.append(warning(Code.STALE_CACHE, message, fix, library))
        return []

    def _nif_faults(self, nif: Path, library: Path) -> list[Finding]:
        return nif_faults(self.scene, self.expected, nif, library, self.fix)

    def _apps(self) -> list[Path]:
        apps = (folder / "lib" / "exla" for folder in self.project.build_folders())
        return [app for app in apps if os.path.lexists(app)]

    def _linked_apps(self) -> list[Path]:
        """Mix compiles a dependency again when its folder here is gone, and hardly otherwise."""
        return [app for app in self._apps() if not self._has_copy(app)]

    def _has_copy(self, app: Path) -> bool:
        library = priv.reached_library(self.scene, app / "priv")
        own = self.scene.real(self.checkout.tree / exla.LIBRARY) if self.checkout else None
        return library is not None and self.scene.real(library) != own

    def _fetched(self, path: Path) -> Move:
        homes = (self.project.path_dependency("exla"), self.project.deps)
        within = next((h for h in homes if h and path.is_relative_to(h)), self.project.folder)
        return Move(path, within, self.project.folder)

    def _built(self, path: Path) -> Move:
        build_path = self.project.build_path
        within = build_path if build_path and path.is_relative_to(build_path) else None
        return Move(path, within or self.project.build_root, self.project.folder)

    def _repairable(self, faults: list[Finding], moves: list[Move]) -> None:
        if not self.project.is_script:
            self.scene.ledger.repairable(faults, moves, self._step("mix deps.compile exla --force"))
        else:
            # Mix.install trusts a folder that exists, so one with parts missing would be worse.
            self.scene.ledger.findings += faults

    def _step(self, command: str) -> str:
        return step_for(self.scene, self.expected, self.project, self.claims, command)
