"""The model of the loader against the real one, through glibc's `ldd -r`."""

import os
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import real
from tests.support.binaries import elf
from tests.support.driver import debian_driver
from tests.support.machines import ld_cache
from xlaprov.host.ld_cache import parse_ld_cache
from xlaprov.host.loader import Loader
from xlaprov.host.machine import Machine
from xlaprov.host.platform import current_platform
from xlaprov.host.search import Search

ARCH = current_platform().arch
FOREIGN = "aarch64" if ARCH == "x86_64" else "x86_64"

needs_ldd = pytest.mark.tools("ldd")
pytestmark = pytest.mark.skipif(current_platform().libc != "gnu", reason="needs glibc")


def by_glibc(path, env):
    listed = subprocess.run(
        ["ldd", "-r", path], env={"PATH": os.environ["PATH"], **env}, capture_output=True, text=True
    )
    text = listed.stdout + listed.stderr
    files = re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", text, re.MULTILINE)
    return {
        "files": {os.path.realpath(name) for name in files if "/ld-linux" not in name},
        "missing": set(re.findall(r"^\t(\S+) => not found", text, re.MULTILINE)),
        "versions": set(re.findall(r"version `(\S+)' not found", text)),
        "symbols": set(re.findall(r"undefined symbol: (\w+)", text)),
    }


def by_us(path, env):
    with Loader(Search(Machine(env), ARCH)) as loader:
        loader.load(path)
        files = [
            each.path for each in loader.loaded[1:] if not each.path.name.startswith("ld-linux")
        ]
        return {
            "files": set(map(os.path.realpath, files)),
            "missing": {each.name for each in loader.missing},
            "versions": {gap.what for gap in loader.version_gaps()},
            "symbols": {gap.what for gap in loader.symbol_gaps()},
        }


def write(path, arch=ARCH, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(elf(arch, **options))
    return path


NAMES = [f"libtest{letter}.so" for letter in "abcd"]
FOLDERS = ["one", "two", "three"]
search_paths = st.lists(st.sampled_from(FOLDERS), min_size=1, max_size=2).map(
    lambda folders: ":".join(f"$ORIGIN/../{folder}" for folder in folders)
)
symbols = st.lists(st.sampled_from(["f", "g", "h"]), max_size=2, unique=True)
libraries = st.fixed_dictionaries(
    {
        "needed": st.lists(st.sampled_from(NAMES), min_size=1, max_size=3),
        "rpath": st.none() | search_paths,
        "runpath": st.none() | st.none() | search_paths,
        "exports": symbols,
        "imports": symbols,
    }
)
copies = st.tuples(st.sampled_from([ARCH, ARCH, ARCH, FOREIGN]), libraries)


@needs_ldd
@given(
    libraries,
    st.dictionaries(
        st.tuples(st.sampled_from(FOLDERS), st.sampled_from(NAMES)), copies, min_size=5
    ),
    st.lists(st.sampled_from(FOLDERS), max_size=2),
)
def test_any_arrangement_of_search_paths(tmp_path, top, files, library_path):
    base = Path(tempfile.mkdtemp(dir=tmp_path))
    for (folder, name), (arch, options) in files.items():
        write(base / folder / name, arch, soname=name, **options)
    path = write(base / "top" / "libtop.so", **top)
    env = {"LD_LIBRARY_PATH": ":".join(str(base / folder) for folder in library_path)}
    assert by_us(path, env) == by_glibc(path, env)


@needs_ldd
@pytest.mark.parametrize(
    ("exports", "versions", "unbound"),
    [
        (["f@V2"], set(), set()),
        (["f@V1", "g@V2"], set(), {"f"}),
        (["f", "g@V2"], set(), set()),
        (["f", "g@V1"], {"V2"}, set()),
    ],
)
def test_symbol_versions(tmp_path, exports, versions, unbound):
    write(tmp_path / "libv.so", soname="libv.so", exports=exports)
    wants = {"imports": ["f@V2"], "version_needs": {"libv.so": ["V2"]}, "weak_imports": ["w"]}
    path = write(tmp_path / "libtop.so", runpath="${ORIGIN}", **wants)
    ours = by_us(path, {})
    assert ours == by_glibc(path, {})
    assert (ours["versions"], ours["symbols"]) == (versions, unbound)


@needs_ldd
def test_a_preloaded_library_stands_in_for_its_soname(tmp_path):
    other = write(tmp_path / "elsewhere" / "other.so", soname="libv.so", exports=["f"])
    path = write(tmp_path / "libtop.so", needed=["libv.so"], imports=["f"])
    env = {"LD_PRELOAD": str(other)}
    assert by_us(path, env) == by_glibc(path, env)
    assert not by_us(path, env)["missing"]


@needs_ldd
def test_an_empty_entry_means_the_current_folder(tmp_path, monkeypatch):
    write(tmp_path / "here" / "libv.so")
    path = write(tmp_path / "libtop.so", needed=["libv.so"])
    monkeypatch.chdir(tmp_path / "here")
    for value, missing in (("/nowhere:", set()), ("", {"libv.so"})):
        env = {"LD_LIBRARY_PATH": value}
        assert by_us(path, env)["missing"] == by_glibc(path, env)["missing"] == missing


@needs_ldd
def test_pythons_own_extension_modules():
    modules = sorted(Path(sysconfig.get_config_var("DESTSHARED") or "/nowhere").glob("_s*.so"))
    if not modules:
        pytest.skip("this Python has its modules built in")
    for path in modules:
        assert by_us(path, {}) == by_glibc(path, {})


@needs_ldd
@pytest.mark.real
def test_the_real_cpu_plugin():
    path = real.library(real.CPU_PLUGIN)
    assert by_us(path, {}) == by_glibc(path, {})


@needs_ldd
@pytest.mark.real
@pytest.mark.heavy
@pytest.mark.parametrize("wheel", [real.LINKED_CUDA12_PLUGIN, "jax-rocm7-pjrt==0.12.0"])
def test_real_gpu_plugins(wheel):
    path = real.library(wheel)
    for env in ({}, {"LD_LIBRARY_PATH": str(debian_driver())}):
        ours, theirs = by_us(path, env), by_glibc(path, env)
        assert (ours["files"], ours["missing"]) == (theirs["files"], theirs["missing"])


@pytest.mark.tools("ldconfig")
def test_this_machines_cache_against_ldconfig():
    listed = subprocess.check_output(["ldconfig", "-p"], text=True).splitlines()
    plain = (re.match(r"\t(\S+) \(.*\) => (.*)", line) for line in listed if "hwcap" not in line)
    ours = parse_ld_cache(Path("/etc/ld.so.cache").read_bytes())
    pairs = [(name, path) for name, paths in ours.items() for path in paths]
    assert pairs == [match.groups() for match in plain if match]


def test_a_cache_with_the_old_table_in_front():
    old = b"ld.so-1.7.0\0" + (1).to_bytes(4, "little") + bytes(12 + 4)
    assert parse_ld_cache(old + ld_cache(["/a/libx.so"])) == {"libx.so": ["/a/libx.so"]}


@given(st.integers(0, 120), st.binary(max_size=8), st.booleans())
def test_a_damaged_cache_is_read_as_far_as_it_goes(offset, noise, cut):
    whole = ld_cache(["/a/libx.so", "/b/libx.so"])
    data = whole[:offset] + noise + (b"" if cut else whole[offset + len(noise) :])
    assert sum(map(len, parse_ld_cache(data).values())) <= len(data) // 24
