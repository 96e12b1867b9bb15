import subprocess
from dataclasses import replace

import pytest

from tests.support.binaries import elf, macho
from tests.support.machines import LIB, Tree
from xlaprov.binary.identify import identify
from xlaprov.checks.libraries import check_libraries
from xlaprov.host.nvidia_tables import cudnn_parts
from xlaprov.model.findings import Severity
from xlaprov.model.host import Fact
from xlaprov.model.needs import Needs
from xlaprov.model.platform import Platform
from xlaprov.model.version import Range, Version

BUILD = "/app/xla_extension/lib/libxla_extension.so"
CUDA = "/usr/local/cuda"
TOOLKIT = ["libcudart.so.12", "libcublas.so.12", "libcufft.so.11", "libcusolver.so.11"]
NEEDS = Needs(cuda=Range.parse(">=12.1, <13"), cudnn=Range.parse(">=9.8, <10"))


@pytest.fixture
def bare(tmp_path):
    return Tree(tmp_path)


@pytest.fixture
def tree(bare):
    """With all that a CUDA 12 build needs."""
    bare.nvidia_driver("570.26")
    for name in TOOLKIT:
        bare.library(f"{CUDA}/lib64/{name}", cached=True)
    install_cudnn(bare, LIB, "9.8.0")
    bare.program(f"{CUDA}/bin/ptxas")
    bare.file(f"{CUDA}/nvvm/libdevice/libdevice.10.bc")
    return bare


def install_cudnn(tree, folder, version):
    tree.library(f"{folder}/libcudnn.so.9", real=f"libcudnn.so.{version}", runpath="$ORIGIN")
    for part in cudnn_parts(9):
        tree.library(f"{folder}/{part}")


def check(tree, content=None, env=None, *, needs=NEEDS, host=None, **options):
    path, env = tree.file(BUILD, content or elf(cuda=12)), env or {}
    options = {"missing": Severity.ERROR, "with_driver": True, "root": tree.root, **options}
    return check_libraries(path, identify(path), needs, host or tree.probe(**env), env, **options)


def verdicts(report):
    return [(each.severity, each.code) for each in report.findings]


def test_a_complete_host(tree):
    report = check(tree)
    assert (report.findings, report.missing) == ((), ())
    assert report.found["libcublas.so.12"] == tree.at(f"{CUDA}/lib64/libcublas.so.12")
    assert report.to_json()["found"]["ptxas"] == str(tree.at(f"{CUDA}/bin/ptxas"))


def test_a_cpu_build_needs_no_cuda(bare):
    report = check(bare, elf(glibc="2.17"), needs=Needs())
    assert (report.findings, list(report.found)) == ((), ["libc.so.6"])


def test_every_gap_of_a_build_that_opens_cuda_later(bare):
    report = check(bare)
    assert report.missing == ("libcuda.so.1", *TOOLKIT[:2], "libcudnn.so.9", *TOOLKIT[2:])
    assert verdicts(report) == [
        ("error", "driver-not-ready"),
        ("error", "cuda-library-missing"),
        ("error", "ptxas-libdevice-missing"),
        ("warning", "cuda-library-missing"),
    ]
    assert {each.severity for each in check(bare, missing=Severity.WARNING).findings} == {"warning"}


def test_a_build_that_links_cuda_misses_what_it_links(bare):
    linked = ("libcuda.so.1", *TOOLKIT[:2], "libcudnn.so.9", "nvshmem_transport_ibrc.so.3")
    assert check(bare, elf(cuda=12, needed=linked)).missing == linked


def test_the_needs_choose_the_cudnn(tree):
    assert check(tree, needs=Needs(cudnn=Range.parse(">=8.9, <9"))).missing == ("libcudnn.so.8",)


def test_an_image_is_not_asked_for_the_driver(tree):
    tree.at(f"{LIB}/libcuda.so.1").unlink()
    content = elf(cuda=12, needed=["libcuda.so.1", "libnvidia-ml.so.1"], imports=["cuInit"])
    assert check(tree, content, with_driver=False).findings == ()
    assert check(tree, content).missing == ("libcuda.so.1", "libnvidia-ml.so.1")


def test_what_a_dependency_lacks_is_named_with_it(tree):
    tree.library(f"{CUDA}/lib64/libcublas.so.12", needed=["libcublasLt.so.12"])
    tree.at(f"{LIB}/libcudnn_cnn.so.9").unlink()
    first, second = check(tree).findings
    assert first.message.endswith("libcublasLt.so.12 (for libcublas.so.12)")
    assert second.message.endswith("libcudnn_cnn.so.9 (for libcudnn.so.9)")


def test_a_library_off_the_path_comes_with_a_fix_that_works(tree):
    tree.library("/opt/my nccl/lib/libnccl.so.2")
    tree.library(f"{LIB}/nvshmem/12/libnvshmem_host.so.3")
    content = elf(cuda=12, needed=["libnccl.so.2", "libnvshmem_host.so.3"])
    (found,) = check(tree, content, {"NCCL_HOME": "/opt/my nccl"}).findings
    script = f'{found.fix}; printf %s "$LD_LIBRARY_PATH"'
    value = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True)
    assert value == f"/opt/my nccl/lib:{LIB}/nvshmem/12"
    assert check(tree, content, {"LD_LIBRARY_PATH": value}).findings == ()


def test_a_conda_program_may_find_its_own_libraries(tree):
    tree.library("/conda/lib/libnccl.so.2")
    report = check(tree, elf(cuda=12, needed=["libnccl.so.2"]), {"CONDA_PREFIX": "/conda"})
    assert verdicts(report) == [("warning", "cuda-library-missing")]


def test_system_libraries_out_of_sight_are_not_called_missing(tmp_path):
    report = check(Tree(tmp_path, glibc=None), elf(glibc="2.27", glibcxx="3.4.22"), needs=Needs())
    assert verdicts(report) == [("note", "not-checked")]


def test_the_provided_runtime_comes_first(tree):
    install_cudnn(tree, "/store/lib", "9.10.2")
    install_cudnn(tree, "/old", "9.1.0")
    tree.program("/store/bin/ptxas")
    tree.file("/store/nvvm/libdevice/libdevice.10.bc")
    provided = {"extra_dirs": [tree.at("/store/lib")], "data_dir": tree.at("/store")}
    report = check(tree, None, {"LD_LIBRARY_PATH": "/old"}, **provided)
    assert report.findings == ()
    for name in ("libcudnn.so.9", "libcudnn_ops.so.9", "ptxas", "libdevice.10.bc"):
        assert report.found[name].is_relative_to(tree.at("/store"))


def test_but_not_before_an_rpath(tree):
    for folder in ("/store/lib", "/app/nvidia"):
        tree.library(f"{folder}/libcublas.so.12")
    content = elf(cuda=12, rpath="$ORIGIN/../../nvidia")
    (found,) = check(tree, content, extra_dirs=[tree.at("/store/lib")]).findings
    assert (found.code, found.path) == (
        "library-shadowing",
        str(tree.at("/app/nvidia/libcublas.so.12")),
    )


def test_an_old_cudnn_ahead_of_the_right_one(tree):
    install_cudnn(tree, "/old", "9.1.0")
    (found,) = check(tree, None, {"LD_LIBRARY_PATH": "/old"}).findings
    assert (found.severity, found.code) == ("error", "library-shadowing")
    assert "this is 9.1.0; it is found through LD_LIBRARY_PATH" in found.message
    assert found.fix.startswith(f"export LD_LIBRARY_PATH={LIB}")


def test_an_old_cudnn_that_only_the_build_reaches(tree):
    tree.at(f"{LIB}/libcudnn.so.9").unlink()
    install_cudnn(tree, "/app/xla_extension/lib", "9.1.0")
    assert verdicts(check(tree, elf(cuda=12, runpath="$ORIGIN"))) == [("error", "cudnn-mismatch")]


def test_parts_of_two_cudnns(tree):
    tree.library("/stray/libcudnn_ops.so.9")
    report = check(tree, None, {"LD_LIBRARY_PATH": "/stray"})
    assert verdicts(report) == [("warning", "library-shadowing")]


def test_a_stub_ahead_of_the_driver(tree):
    tree.library(f"{CUDA}/lib64/stubs/libcuda.so.1")
    env = {"LD_LIBRARY_PATH": f"{CUDA}/lib64/stubs"}
    assert verdicts(check(tree, None, env)) == [("error", "library-shadowing")]
    assert check(tree, None, env, with_driver=False).findings == ()
    tree.at(f"{LIB}/libcuda.so.1").unlink()
    assert verdicts(check(tree, None, env)) == [("error", "driver-not-ready")]


def test_a_symbol_that_an_old_library_lacks_is_found_even_while_another_is_missing(tree):
    tree.library("/old/libnccl.so.2", exports=["ncclSend"])
    needed, imports = ["libnccl.so.2", "libgone.so"], ["ncclSend", "ncclMemFree", "fromGone"]
    content, env = elf(cuda=12, needed=needed, imports=imports), {"LD_LIBRARY_PATH": "/old"}
    lacks, absent = check(tree, content, env, missing=Severity.WARNING).findings
    assert lacks.message.endswith("needs the symbol ncclMemFree, which this libnccl.so.2 lacks")
    assert (lacks.severity, absent.severity) == ("error", "warning")
    tree.library(f"{LIB}/libnccl.so.2", exports=["ncclSend", "ncclMemFree"])
    assert ("error", "library-shadowing") in verdicts(check(tree, content, env))


def test_a_symbol_that_nothing_provides(tree):
    (found,) = check(tree, elf(cuda=12, imports=["lost"])).findings
    assert found.message.endswith("needs the symbol lost, which no library provides")


def test_a_damaged_library_stops_the_loader(tree):
    tree.file("/bad/libcublas.so.12", "")
    (found,) = check(tree, None, {"LD_LIBRARY_PATH": "/bad"}).findings
    assert (found.severity, found.path) == ("error", str(tree.at("/bad/libcublas.so.12")))


@pytest.mark.parametrize(
    "options",
    [
        {"glibc": "2.35"},
        {"glibcxx": "3.4.32"},
        {"version_needs": {"libstdc++.so.6": ["CXXABI_9.9"]}},
    ],
)
def test_a_system_that_is_too_old_is_reported_once(bare, options):
    assert verdicts(check(bare, elf(**options))) == [("error", "os-runtime-too-old")]


def test_a_dependency_may_need_the_newer_system(tree):
    tree.library(f"{CUDA}/lib64/libcublas.so.12", glibc="2.34")
    (found,) = check(tree).findings
    assert found.code == "os-runtime-too-old"
    assert found.message.startswith("libcublas.so.12 needs the version GLIBC_2.34")


def test_an_executable_stack(bare):
    content = elf(exec_stack=True)
    newer = replace(bare.probe(), glibc=Fact(Version.of(2, 41)))
    assert check(bare, content).findings == ()
    assert verdicts(check(bare, content, host=newer)) == [("error", "exec-stack-refused")]
    allowed = {"GLIBC_TUNABLES": "glibc.malloc.check=0:glibc.rtld.execstack=2"}
    assert check(bare, content, allowed, host=newer).findings == ()
    bare.file("/sys/fs/selinux/enforce", "1")
    bare.file("/sys/fs/selinux/booleans/selinuxuser_execstack", "0 0")
    assert verdicts(check(bare, content)) == [("warning", "exec-stack-refused")]


def test_another_platforms_library_is_not_checked(bare):
    assert verdicts(check(bare, macho())) == [("note", "not-checked")]
    mac = replace(
        bare.probe(), platform=Platform("aarch64", "darwin"), macos=Fact(Version.of(11, 7))
    )
    assert verdicts(check(bare, macho(macos="13.1"), host=mac)) == [("error", "os-runtime-too-old")]
