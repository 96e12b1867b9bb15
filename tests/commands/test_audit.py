import shutil
from pathlib import Path

import pytest

from tests.support.binaries import elf
from tests.support.mix import Project, mix_lock, unpack
from tests.support.world import A100, GTX_1650, checksum_text, snapshot, stand_in

ERAS = [
    ("0.1.0", "0.1.0", "cuda111"),
    ("0.2.0", "0.1.0", "cuda111"),
    ("0.3.0", "0.2.3", "cuda111"),
    ("0.4.3", "0.4.2", "cuda114"),
    ("0.4.4", "0.5.3", "cuda118"),
    ("0.6.0", "0.7.3", "cuda120"),
    ("0.8.0", "0.9.1", "cuda12"),
    ("0.10.0", "0.11.0", "cuda12"),
]


@pytest.fixture(autouse=True)
def no_described_host(world):
    world.setenv(XLAPROV_HOST=None, XLA_TARGET="cuda12")


@pytest.fixture
def project(world):
    return world.project("0.9.1", "0.10.0", ["cpu", "cuda12"]).compile("cuda12")


@pytest.mark.parametrize("layout", ["plain", "sparse", "embedded", "moved"])
@pytest.mark.parametrize(("xla", "exla", "target"), ERAS)
def test_a_healthy_project_of_every_era_has_no_error(world, xla, exla, target, layout):
    world.setenv(XLA_TARGET=target)
    project = world.project(xla, exla, ["cpu", target], sparse=layout == "sparse")
    project.compile("cpu", "test").compile(target)
    project.compile(target, "prod", embedded=layout == "embedded").release()
    (project.library.parent / "lib").symlink_to(project.library.parent)
    if layout == "moved":
        home = world.home.rename(world.root / "another home")
        world.setenv(HOME=home, XDG_CACHE_HOME=home / ".cache")
        world.monkeypatch.chdir(home / "app")
    before = snapshot(world.root)

    ran = world.ok("audit")

    assert {"tree", "archive", "release"} <= {each["kind"] for each in ran.json["audit"]["checked"]}
    assert not any("its files" in each["reason"] for each in ran.json["audit"]["unchecked"])
    assert ran.json["audit"]["loads"][0]["accelerator"] == "cuda"
    assert snapshot(world.root) == before


def write(path, data):
    path.write_bytes(data)


def replace_archive(project):
    """A new download that checksum.txt vouches for, under a tree that EXLA will keep."""
    write(project.archive("cuda12"), stand_in("cuda12", "0.9.1", payload=b"rebuilt"))
    (project.deps / "xla/checksum.txt").write_text(checksum_text([project.archive("cuda12")]))


def upgrade(project):
    (project.folder / "mix.lock").write_text(mix_lock("0.10.0"))


def dangle(project):
    link = project.priv() / "xla_extension" / "lib"
    link.unlink()
    link.symlink_to("/nowhere/lib")


def stale_copy(project):
    shutil.rmtree(project.folder / "_build")
    project.compile("cpu", "prod", embedded=True).compile("cuda12")


FAULTS = {
    "swapped for the CPU build": ("cpu-build-installed", lambda p: p.compile("cpu", "test")),
    "another CUDA": ("target-mismatch", lambda p: write(p.library, elf(cuda=11))),
    "another processor": (
        "wrong-architecture",
        lambda p: write(p.library, elf("aarch64", cuda=12)),
    ),
    "another version": ("stale-cache", upgrade),
    "archive replaced": ("stale-cache", replace_archive),
    "edited header": ("tree-modified", lambda p: write(p.tree / "include/xla/shape.h", b"")),
    "missing header": ("tree-modified", lambda p: (p.tree / "include/xla/shape.h").unlink()),
    "cut library": ("tree-modified", lambda p: write(p.library, p.library.read_bytes()[:40])),
    "tree deleted": ("tree-modified", lambda p: shutil.rmtree(p.tree)),
    "cut archive": ("archive-corrupt", lambda p: write(p.archive("cuda12"), b"\x1f\x8b\x08")),
    "other archive": ("digest-mismatch", lambda p: write(p.archive("cuda12"), stand_in("cuda12"))),
    "cpu archive": ("cpu-build-installed", lambda p: write(p.archive("cuda12"), stand_in("cpu"))),
    "foreign NIF": ("wrong-architecture", lambda p: write(p.nif, elf("aarch64"))),
    "NIF too new": ("os-runtime-too-old", lambda p: write(p.nif, elf(glibcxx="3.4.99"))),
    "NIF of another XLA": ("stale-cache", lambda p: write(p.nif, elf(imports=["_ZN3xla4GoneEv"]))),
    "foreign cached NIF": (
        "wrong-architecture",
        lambda p: write(p.cached_nif("cuda12"), elf("aarch64")),
    ),
    "stale cached NIF": (
        "stale-cache",
        lambda p: write(p.cached_nif("cuda12"), elf(imports=["_ZNK3xla4GoneEv"])),
    ),
    "dangling link": ("release-packaging", dangle),
    "CPU copy in priv": ("cpu-build-installed", stale_copy),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_and_repaired(world, project, fault):
    code, plant = FAULTS[fault]
    plant(project)
    before = snapshot(world.home)

    found = world("audit")
    assert (found.status, found.codes()[0]) == (1, code)
    planned = world("audit", "--repair", "--dry-run").json["repair"]["set_aside"]
    assert snapshot(world.home) == before

    repaired = world.ok("audit", "--repair").json["repair"]
    assert [each["path"] for each in repaired["set_aside"]] == [each["path"] for each in planned]
    assert repaired["next_steps"]
    assert {*before.values()} <= {*snapshot(world.home).values()}
    assert world.ok("audit", "--repair").json["repair"]["set_aside"] == []

    if fault != "another version":
        project.compile("cuda12")
        assert world.ok("audit", "--strict").json["audit"]["loads"][0]["cuda"] == 12


def test_weak_and_foreign_symbols_are_not_the_extensions_to_supply(world, project):
    write(
        project.nif, elf(imports=["enif_free", "_ZNSt6thread4joinEv"], weak_imports=["_ZN3xla1WEv"])
    )
    world.ok("audit", "--strict")


def test_a_repair_never_follows_a_link_out_of_the_project(world, project):
    project.compile("cpu", "test")
    outside = project.tree.parent.rename(world.root / "outside")
    project.tree.parent.symlink_to(outside)
    before = snapshot(outside)
    ran = world("audit", "--repair")
    assert (ran.status, snapshot(outside)) == (1, before)
    assert "link" in ran.finding("cpu-build-installed")["fix"]


def test_a_source_build_is_reported_and_kept(world):
    built = world.upstream / "0.9.1/build/xla_extension-0.9.1-x86_64-linux-gnu-cuda.tar.gz"
    built.parent.mkdir(parents=True)
    built.write_bytes(stand_in("cpu"))
    assert world("audit", "--repair").codes() == ["cpu-build-installed"]
    assert built.exists()


def test_a_tree_that_nix_links_in_is_judged_by_its_contents(world, project):
    store = project.tree.rename(world.root / "nix-store")
    project.tree.symlink_to(store)
    project.snapshot.write_text(str(store))
    assert world.ok("audit").json["audit"]["unchecked"]


def test_umbrellas_and_moved_deps_and_builds(world):
    deps, build = world.root / "deps", world.root / "build"
    project = world.project("0.9.1", "0.10.0", ["cpu"], deps=deps, build=build).compile("cpu")
    (project.folder / "mix.exs").write_text('[apps_path: "apps"]')
    child = project.folder / "apps" / "web"
    child.mkdir(parents=True)
    (child / "mix.exs").write_text('[lockfile: "../../mix.lock"]')
    world.monkeypatch.chdir(child)
    world.setenv(MIX_DEPS_PATH=deps, MIX_BUILD_PATH=build)
    assert world("audit").codes() == ["cpu-build-installed"]
    world.ok("audit", "--repair")
    assert not project.tree.exists()
    assert not project.priv().exists()


class TestWhatIsWanted:
    @pytest.fixture
    def project(self, world):
        world.setenv(XLA_TARGET=None)
        return world.project("0.9.1", "0.10.0", ["cpu", "cuda12"]).compile("cpu")

    def test_nothing(self, world, project):
        world.ok("audit", "--strict")

    def test_nothing_but_a_gpu_archive_lies_beside(self, world, project):
        shutil.copy(next(world.mirror.rglob("*cuda12*")), project.archive("cuda12"))
        assert world.ok("audit").codes("warning") == ["cpu-build-installed"]
        world.ok("audit", "--target", "cpu", "--strict")

    @pytest.mark.parametrize(
        ("config", "status"),
        [
            ("config :exla, default_client: :cuda", 1),
            ("config :nx, default_backend: {EXLA.Backend, client: :cuda}", 1),
            ("config :exla, :clients, default: [platform: :host], cuda: [platform: :cuda]", 1),
            ("# config :exla, default_client: :cuda", 0),
            ("config :exla, preferred_clients: [:cuda, :host]", 0),
            ("config :exla, clients: [cuda: [platform: :cuda], rocm: [platform: :rocm]]", 0),
        ],
    )
    def test_a_config(self, world, project, config, status):
        (project.folder / "config").mkdir()
        (project.folder / "config" / "config.exs").write_text(f"import Config\n{config}\n")
        assert world("audit").status == status

    def test_the_gpu_target_of_the_lock(self, world, project):
        world.ok("lock", "--target", "cpu", "--target", "cuda12")
        assert world("audit").codes() == ["cpu-build-installed"]
        world.ok("audit", "--target", "cpu")


class TestPaths:
    def test_one_that_does_not_exist(self, world):
        assert world("audit", "nowhere").status == 2

    def test_one_with_nothing_to_check(self, world):
        assert world.ok("audit", world.home).codes("warning") == ["not-checked"]
        assert world("audit", world.home, "--strict").status == 1

    def test_a_cache_of_several_targets_and_versions(self, world):
        for xla, exla, target in ERAS[1:-1]:
            world.project(xla, exla, ["cpu", target], name=xla).compile("cpu").compile(
                target, "prod"
            )
        world.monkeypatch.chdir(world.home)
        checked = world.ok("audit", world.upstream, "--strict").json["audit"]["checked"]
        assert sum(each["kind"] == "archive" for each in checked) == 12

    def test_a_release_with_nothing_else(self, world, project):
        release = project.compile("cpu", "prod").release().rename(world.root / "app")
        shutil.rmtree(world.home)
        world.monkeypatch.chdir(world.root)
        assert world("audit", release).codes() == ["cpu-build-installed"]
        world.ok("audit", release, "--target", "cpu")
        shutil.rmtree(next(release.rglob("xla_extension")))
        assert world("audit", release, "--target", "cpu").codes() == ["release-packaging"]

    def test_a_release_is_held_to_its_own_config(self, world, project):
        release = project.compile("cpu", "prod").release().rename(world.root / "app")
        world.setenv(XLA_TARGET=None)
        world.ok("audit", release)
        (release / "releases/1.0.0/sys.config").write_text("[{exla,[{default_client,cuda}]}].")
        assert world("audit", release).codes() == ["cpu-build-installed"]

    def test_an_images_root_with_absolute_links_of_its_own(self, world):
        world.setenv(XLA_TARGET="cuda111")
        project = world.project("0.3.0", "0.4.0").compile("cuda111")
        root = world.root / "rootfs"
        for name in ("etc", "usr", "proc"):
            (root / name).mkdir(parents=True)
        world.monkeypatch.chdir(world.root)
        shutil.move(world.home, root / world.home.relative_to("/"))
        ran = world.ok("audit", root)
        assert "release-packaging" not in ran.codes("warning")
        write(root / project.library.relative_to("/"), elf())
        assert world("audit", root).codes() == ["cpu-build-installed"]

    def test_a_tree_of_xla_rs(self, world):
        archive = world.publish("cuda111")
        unpack(archive, world.home / "crate")
        tree = world.home / "crate" / "xla_extension"
        world.setenv(XLA_EXTENSION_DIR=tree)
        assert world("audit").codes() == ["target-mismatch"]
        world.setenv(XLA_TARGET="cuda111")
        world.ok("install", "--host", "none")
        world.ok("audit")
        write(tree / "include/xla/shape.h", b"")
        assert world("audit", "crate").codes() == ["tree-modified"]

    def test_the_store(self, world):
        world.publish("cuda111")
        root = world.ok("install", "--target", "cuda111", "--host", "none").json["install"]["root"]
        write(Path(root, "include/xla/shape.h"), b"")
        assert world("audit", world.store).codes() == ["tree-modified"]
        world.ok("audit", "--repair")
        assert not Path(root).exists()


def test_a_script_on_another_target_warns_outside_a_project(world):
    world.publish("cpu")
    folder = world.home / ".cache/mix/installs/elixir-1.18.4-erts-15.2" / ("0" * 32)
    Project(world, folder, "0.4.4", "0.5.3").compile("cpu")
    (folder / "mix.exs").unlink()
    ran = world.ok("audit")
    assert "cpu-build-installed" in ran.codes("warning")
    assert "system_env:" in ran.finding("cpu-build-installed")["fix"]


def test_the_host_is_judged_only_when_it_is_given(world, project):
    world.ok("audit", "--strict")
    world.on(A100)
    world.ok("audit", "--strict")
    world.on(GTX_1650)
    assert {"driver-too-old", "cuda-mismatch", "cudnn-mismatch"} == {*world("audit").codes()}


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("--sha256", "0" * 64), "digest-mismatch"),
        (("--target", "cuda13"), "target-mismatch"),
        (("--platform", "arm64"), "wrong-architecture"),
    ],
)
def test_an_archive_that_is_named_is_held_to_the_options(world, words, code):
    archive = world.publish("cuda120", "0.6.0").rename(world.home / "mine.tar.gz")
    world.ok("audit", archive)
    assert world("audit", archive, *words).codes() == [code]


def test_another_versions_archive_is_not_the_wanted_build(world):
    project = world.project("0.9.1", "0.10.0", ["cuda12"])
    world.ok("install", "--host", "none")
    world.ok("audit", "--strict")
    upgrade(project)
    assert world.ok("audit").codes("warning") == ["not-installed"]
