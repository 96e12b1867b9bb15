from pathlib import Path

import httpx
import pytest
import respx

import xlaprov
from tests.support.archives import member, tar_archive
from tests.support.mix import mix_lock
from tests.support.server import serve
from tests.support.world import (
    A100,
    GTX_1650,
    NO_GPU,
    checksum_text,
    hex_package,
    sha256,
    snapshot,
    stand_in,
)

CUDA111 = ("install", "--target", "cuda111")


# Upstream's own XLA.archive_path!/0 returned these paths, at these tags, with no network.
@pytest.mark.parametrize(
    ("version", "target", "path"),
    [
        ("0.2.0", "cuda111", "0.2.0/cache/download/xla_extension-x86_64-linux-cuda111.tar.gz"),
        ("0.4.4", "cuda111", "0.4.4/cache/download/xla_extension-x86_64-linux-gnu-cuda111.tar.gz"),
        ("0.10.0", "cpu", "0.10.0/download/xla_extension-0.10.0-x86_64-linux-gnu-cpu.tar.gz"),
    ],
)
def test_the_archive_lands_where_upstream_reads_it(world, version, target, path):
    published = world.publish(target, version).read_bytes()
    ran = world.ok(
        "install", "--target", target, "--xla-version", version, "--sha256", sha256(published)
    )
    assert ran.json["install"]["archive"] == str(world.upstream / path)
    assert (world.upstream / path).read_bytes() == published
    assert (Path(ran.json["install"]["root"]) / "include/xla/shape.h").is_file()


def test_xla_0_1_keeps_its_archives_inside_the_project(world):
    project = world.project("0.1.0", "0.1.0")
    world.ok(*CUDA111)
    assert (project.deps / "xla/cache/download/xla_extension-x86_64-linux-cuda111.tar.gz").is_file()


def test_xla_cache_dir_moves_upstreams_cache_and_expands_a_tilde(world):
    world.publish("cuda111")
    world.setenv(XLA_CACHE_DIR="~/elsewhere")
    assert (
        world.ok(*CUDA111).json["install"]["archive"].startswith(f"{world.home}/elsewhere/0.4.4/")
    )


def test_a_second_install_needs_no_source(world):
    published = world.publish("cuda111")
    first = world.ok(*CUDA111)
    published.unlink()
    second = world.ok(*CUDA111, "--offline")
    assert (first.json["install"]["cached"], second.json["install"]["cached"]) == (False, True)
    assert second.json["install"]["trust"] == "first-use"
    assert second.codes("warning") == ["unpinned"]


def test_the_first_download_is_held_to(world):
    world.publish("cuda111")
    world.ok(*CUDA111)
    world.ok("cache", "remove", "cuda111")
    next(world.upstream.rglob("*.tar.gz")).unlink()
    world.publish("cuda111", payload=b"replaced")
    ran = world(*CUDA111)
    assert (ran.status, ran.codes()) == (1, ["digest-mismatch"])


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (stand_in("cpu"), "cpu-build-installed"),
        (stand_in("cuda12"), "target-mismatch"),
        (stand_in("cuda111", platform="aarch64-linux-gnu"), "wrong-architecture"),
        (stand_in("cuda111")[:300], "archive-corrupt"),
        (b"<!doctype html><title>Sign in</title>", "archive-corrupt"),
        (tar_archive([member("../escape", b"x")]), "archive-corrupt"),
        (tar_archive([member("xla_extension/README", b"x")]), "archive-corrupt"),
    ],
    ids=["cpu", "cuda12", "arm", "truncated", "html", "escape", "no library"],
)
def test_wrong_contents_are_refused_even_when_the_digest_matches(world, data, code):
    world.publish("cuda111", data=data)
    ran = world(*CUDA111, "--sha256", sha256(data))
    assert (ran.status, ran.codes()) == (1, [code])
    assert not world.upstream.exists()
    assert world.ok("cache", "list").json["cache"]["entries"] == []


def test_a_missing_file_is_exit_4(world):
    with serve(world.mirror) as server:
        ran = world(*CUDA111, "--mirror", server.url)
    assert (ran.status, ran.codes()) == (4, ["download-failed"])


def test_without_a_mirror_the_release_url_is_used(world):
    world.setenv(XLAPROV_MIRROR=None)
    url = (
        "https://github.com/elixir-nx/xla/releases/download/v0.4.4/"
        "xla_extension-x86_64-linux-gnu-cuda111.tar.gz"
    )
    with respx.mock() as mock:
        mock.get(url).mock(httpx.Response(200, content=stand_in("cuda111")))
        assert world.ok(*CUDA111).json["build"]["url"] == url


def test_a_library_that_the_host_cannot_load_is_refused_before_it_is_stored(world):
    world.publish("cuda111", glibc="2.34")
    ran = world(*CUDA111)
    assert (ran.status, ran.codes()) == (3, ["os-runtime-too-old"])
    assert world.ok("cache", "list").json["cache"]["entries"] == []
    assert "os-runtime-too-old" in world.ok(*CUDA111, "--force").codes("warning")


def test_force_overrules_the_host_and_never_the_contents(world):
    world.on(A100)
    world.publish("cuda111", data=stand_in("cpu"))
    world.setenv(XLAPROV_FORCE=1)
    assert world(*CUDA111).status == 3
    assert world(*CUDA111, "--force").codes() == ["cpu-build-installed"]


def test_an_absent_driver_only_warns(world):
    world.on(NO_GPU)
    world.publish("cuda111")
    assert {"driver-not-ready", "cuda-library-missing"} < {*world.ok(*CUDA111).codes("warning")}
    assert world(*CUDA111, "--strict").status == 1


class TestUpstreamsCache:
    def test_a_vouched_for_archive_is_adopted(self, world):
        project = world.project("0.9.1", "0.10.0", ["cpu"]).compile("cpu")
        next(world.mirror.rglob("*.tar.gz")).unlink()
        ran = world.ok("install", "--target", "cpu")
        assert (ran.json["install"]["cached"], ran.json["install"]["trust"]) == (True, "hex")
        assert ran.json["install"]["archive"] == str(project.archive("cpu"))

    @pytest.mark.parametrize("installed_before", [False, True])
    @pytest.mark.parametrize(
        ("data", "code"),
        [
            (stand_in("cuda111")[:300], "archive-corrupt"),
            (stand_in("cpu"), "cpu-build-installed"),
            (stand_in("cuda111", payload=b"other"), "digest-mismatch"),
        ],
        ids=["truncated", "cpu", "other bytes"],
    )
    def test_a_bad_archive_is_named_and_left_until_repair(
        self, world, data, code, installed_before
    ):
        project = world.project()
        if installed_before:
            world.ok(*CUDA111)
        placed = project.archive("cuda111")
        placed.parent.mkdir(parents=True, exist_ok=True)
        placed.write_bytes(data)
        before = world.ok("cache", "list").json["cache"]["size"]

        ran = world(*CUDA111)
        assert (ran.status, ran.codes()[0]) == (1, code)
        assert ran.finding(code)["path"] == str(placed)
        assert "--repair" in ran.finding(code)["fix"]
        assert placed.read_bytes() == data
        assert world.ok("cache", "list").json["cache"]["size"] == before

        world.ok(*CUDA111, "--repair")
        assert placed.read_bytes() == stand_in("cuda111")


def test_a_damaged_store_entry_is_refused_then_repaired_offline(world):
    published = world.publish("cuda111")
    library = Path(world.ok(*CUDA111).json["install"]["library"])
    good = library.read_bytes()
    library.write_bytes(good[:-1] + b"!")
    published.unlink()
    assert world(*CUDA111).codes() == ["tree-modified"]
    assert world(*CUDA111, "--repair", "--dry-run").json["repair"]["set_aside"]
    assert library.read_bytes() != good
    world.ok(*CUDA111, "--repair")
    assert library.read_bytes() == good


class TestDigests:
    @pytest.fixture
    def package(self, world):
        """xla 0.9.1, whose digests only its Hex package gives."""
        project = world.project("0.9.1", "0.10.0", ["cpu"])
        listing = project.deps / "xla" / "checksum.txt"
        data = hex_package("0.9.1", listing.read_text())
        listing.unlink()
        (project.folder / "mix.lock").write_text(mix_lock("0.9.1", sha256(data)))
        world.on(NO_GPU)
        (world.mirror / "tarballs").mkdir()
        return data

    def test_from_the_fetched_hex_package_and_then_offline(self, world, package):
        (world.mirror / "tarballs/xla-0.9.1.tar").write_bytes(package)
        assert world.ok("resolve").json["build"]["sha256"] is None
        assert world.ok("install").json["install"]["trust"] == "hex"
        world.setenv(XLAPROV_MIRROR=None)
        assert world.ok("install", "--offline").json["install"]["trust"] == "hex"

    def test_from_hexs_own_cache(self, world, package):
        world.setenv(HEX_HOME=None)
        (world.home / ".hex/packages/hexpm").mkdir(parents=True)
        (world.home / ".hex/packages/hexpm/xla-0.9.1.tar").write_bytes(package)
        assert world.ok("install").json["install"]["trust"] == "hex"

    def test_a_hex_package_that_mix_lock_does_not_pin_is_refused(self, world, package):
        (world.mirror / "tarballs/xla-0.9.1.tar").write_bytes(package + bytes(512))
        ran = world("install")
        assert (ran.status, ran.codes()) == (1, ["digest-mismatch"])

    def test_a_release_with_checksums_is_never_installed_without_one(self, world, package):
        assert world("install").status == 4
        assert not world.upstream.exists()

    def test_checksum_txt_outranks_the_manifest_and_the_option_outranks_both(self, world):
        world.project("0.10.0", "0.11.0", ["cpu"])
        assert world.ok("install", "--target", "cpu").json["install"]["trust"] == "hex"
        assert "digest-mismatch" in world("install", "--sha256", "0" * 64).codes()

    def test_a_release_newer_than_the_manifest_installs_from_checksum_txt(self, world):
        world.on(A100)
        project = world.project("0.14.0", "1.2.0", ["cpu", "cuda12", "cuda14"])
        ran = world.ok("install")
        assert ran.json["build"]["target"] == "cuda12"
        assert ran.json["build"]["needs"]["assumed"]
        assert ran.json["install"]["archive"] == str(project.archive("cuda12"))
        assert world("install", "--target", "cuda14").codes() == ["cuda-mismatch"]

    @pytest.mark.parametrize("saved", ["\ufeff{}", "\n\n{}\n\n"])
    def test_files_as_editors_save_them(self, world, saved):
        project = world.project("0.9.1", "0.10.0", ["cpu"])
        text = checksum_text(world.mirror.rglob("*.tar.gz"))
        (project.deps / "xla/checksum.txt").write_text(saved.format(text), newline="\r\n")
        world.ok("lock", "--target", "cpu")
        for path in (project.folder / "mix.lock", project.folder / "xlaprov.lock"):
            path.write_text(saved.format(path.read_text()), newline="\r\n")
        assert world.ok("install", "--locked").json["build"]["version"] == "0.9.1"


class TestOwnArchive:
    @pytest.fixture
    def archive(self, world):
        world.on(NO_GPU)
        path = world.home / "my build.tar.gz"
        path.write_bytes(stand_in("rocm"))
        return path

    def test_its_target_is_read_from_its_contents_and_remembered(self, world, archive):
        world.project("0.9.1", "0.10.0", [])
        assert world.ok("install", "--archive", archive).json["build"]["target"] == "rocm"
        variables = world.ok("env").json["env"]
        assert (variables["XLA_TARGET"], variables["XLA_ARCHIVE_PATH"]) == ("rocm", str(archive))

    def test_before_xla_0_9_it_goes_by_url(self, world, archive):
        world.project("0.8.0", "0.9.2", [])
        placed = Path(world.ok("install", "--archive", archive).json["install"]["archive"])
        assert placed.parent == world.upstream / "0.8.0" / "external"
        variables = world.ok("env").json["env"]
        assert variables["XLA_ARCHIVE_URL"] == archive.as_uri()
        world.setenv(**variables)
        assert world.ok("env").json["env"] == variables

    def test_a_url_is_cached_under_upstreams_hash_and_loses_its_password(self, world, archive):
        world.setenv(XLAPROV_MIRROR=None)
        project = world.project("0.9.1", "0.10.0", [])
        with respx.mock() as mock:
            mock.get("https://builds.example/xla.tar.gz").respond(content=archive.read_bytes())
            ran = world.ok("install", "--archive", "https://ci:hunter2@builds.example/xla.tar.gz")
        name = Path(ran.json["install"]["archive"]).name
        assert name == "xla_extension-wmrzv4bnbozb7ogsjdgc74dzz4.tar.gz"
        assert "hunter2" not in ran.out + ran.err + world.ok("env").out
        assert not any(
            b"hunter2" in bytes(str(each), "utf8") for each in snapshot(world.home).values()
        )
        assert (project.folder / ".xlaprov/target").read_text() == "rocm\n"

    def test_it_passes_the_same_checks(self, world, archive):
        assert world("install", "--archive", archive, "--target", "cuda12").codes() == [
            "target-mismatch"
        ]
        assert world("install", "--archive", archive, "--sha256", "0" * 64).codes() == [
            "digest-mismatch"
        ]
        assert world("install", "--archive", "nowhere.tar.gz").status == 2

    def test_a_mirror_bars_other_hosts(self, world, archive):
        with serve(world.home) as server:
            assert world("install", "--archive", f"{server.url}/my%20build.tar.gz").status == 4
            assert server.requests == []


def test_the_library_raises_what_the_command_reports(world):
    world.publish("cuda111")
    installed = xlaprov.install(target="CUDA111", xla_version="v0.4.4")
    assert installed.binary.cuda == 11
    assert xlaprov.inspect(installed.archive).binary == installed.binary
    world.on(GTX_1650, cuda="12.2")
    with pytest.raises(xlaprov.NoMatchingBuild) as refusal:
        xlaprov.resolve(target="cuda111")
    assert refusal.value.findings[0].code is xlaprov.Code.CUDA_MISMATCH
    with pytest.raises(TypeError, match="taget"):
        xlaprov.install(taget="cpu")
