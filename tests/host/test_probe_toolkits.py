import os

import pytest

from tests.support.binaries import elf
from tests.support.machines import LIB, Tree
from xlaprov.host.compilers import compiler_fact
from xlaprov.host.machine import Machine

SITE = "/venv/lib/python3.11/site-packages"


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def versions(host, *keys):
    return [str(getattr(host, key).value) for key in keys]


def test_nothing_installed(tree):
    host = tree.probe()
    keys = ("cuda", "nvcc", "ptxas", "cudnn", "nccl", "nvshmem", "rocm")
    assert all(getattr(host, key).absent for key in keys)


def test_nvidias_packages(tree):
    folder = "/usr/local/cuda-11.2/targets/x86_64-linux/lib"
    tree.library(f"{folder}/libcudart.so.11.0", real="libcudart.so.11.2.152", cached=True)
    tree.library(f"{LIB}/libcudnn.so.8", real="libcudnn.so.8.1.1")
    tree.library(f"{LIB}/libnccl.so.2", real="libnccl.so.2.8.4")
    host = tree.probe()
    assert versions(host, "cuda", "cudnn", "nccl") == ["11.2", "8.1.1", "2.8.4"]
    assert host.cuda.source == str(tree.at(f"{folder}/libcudart.so.11.0"))


def test_debians_alternatives_are_followed_inside_the_root(tree):
    tree.file("/opt/x/libcudnn.so.9.10.2", elf())
    tree.link("/etc/alternatives/libcudnn", "/opt/x/libcudnn.so.9.10.2")
    tree.link(f"{LIB}/libcudnn.so.9", "/etc/alternatives/libcudnn")
    tree.link(f"{LIB}/libnccl.so.2", "libnccl.so.2")
    assert (str(tree.probe().cudnn.value), tree.probe().nccl.absent) == ("9.10.2", True)


def test_toolkits_side_by_side(tree):
    for minor, soname in (("11.8", "11.0"), ("12.4", "12"), ("12.1", "12"), ("13.0", "13")):
        name = f"/usr/local/cuda-{minor}/lib64/libcudart.so.{soname}"
        tree.library(name, real=f"libcudart.so.{minor}.99", cached=minor != "13.0")
    host = tree.probe()
    assert (str(host.cuda.value), list(map(str, host.other_cuda))) == ("12.4", ["11.8"])
    assert str(tree.probe(LD_LIBRARY_PATH="/usr/local/cuda-12.1/lib64").cuda.value) == "12.1"


@pytest.mark.parametrize(
    ("prefix", "env"),
    [
        ("/opt/cuda", {}),
        ("/apps/cuda/12", {"CUDA_HOME": "/apps/cuda/12"}),
        ("/miniforge/envs/x", {"CONDA_PREFIX": "/miniforge/envs/x"}),
    ],
)
def test_a_toolkit_off_the_loaders_path_is_found_and_said_to_be(tree, prefix, env):
    tree.library(f"{prefix}/lib/libcudart.so.12", real="libcudart.so.12.6.77")
    tree.program(f"{prefix}/bin/ptxas")
    host = tree.probe(**env)
    assert str(host.cuda.value) == "12.6"
    assert host.cuda.source.endswith("not on the loader's path")
    assert (host.ptxas.source, host.nvcc.absent) == (str(tree.at(f"{prefix}/bin/ptxas")), True)


def test_pip_wheels(tree):
    for package, folder, name in (
        ("cuda_runtime-13.0.96", "cu13", "libcudart.so.13"),
        ("cudnn_cu13-9.12.0.46", "cudnn", "libcudnn.so.9"),
        ("nvshmem_cu13-3.3.24", "nvshmem", "libnvshmem_host.so.3"),
    ):
        tree.library(f"{SITE}/nvidia/{folder}/lib/{name}")
        tree.file(f"{SITE}/nvidia_{package}.dist-info/METADATA")
    tree.file(f"{SITE}/nvidia_cudnn_frontend-9.99.0.dist-info/METADATA")
    host = tree.probe(VIRTUAL_ENV="/venv")
    assert versions(host, "cuda", "cudnn", "nvshmem") == ["13.0", "9.12.0", "3.3.24"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("include/cuda_runtime_api.h", "#define CUDART_VERSION  11080", "11.8"),
        ("version.json", '{"cuda" : {"name" : "CUDA SDK", "version" : "11.4.3"}}', "11.4"),
        ("version.txt", "CUDA Version 11.0.228", "11.0"),
        ("version.txt", "CUDA Version 10.2.89", "11"),
        ("README", "", "11"),
    ],
)
def test_a_soname_alone_gives_only_the_major(tree, name, text, expected):
    tree.library("/usr/local/cuda/lib64/libcudart.so.11.0", cached=True)
    tree.file(f"/usr/local/cuda/{name}", text)
    assert str(tree.probe().cuda.value) == expected


def test_a_header_counts_only_beside_its_own_library(tree):
    header = "#define CUDNN_MAJOR 8\n#define CUDNN_MINOR 6\n#define CUDNN_PATCHLEVEL 0\n"
    tree.library("/opt/cudnn/lib/libcudnn.so.8", cached=True)
    tree.file("/usr/include/cudnn_version.h", header)
    assert str(tree.probe().cudnn.value) == "8"
    tree.file("/opt/cudnn/include/cudnn_version.h", header)
    assert str(tree.probe().cudnn.value) == "8.6.0"


def test_another_processors_library_does_not_count(tree):
    tree.file(f"{LIB}/libcudart.so.12", elf("aarch64"))
    assert tree.probe().cuda.absent


def test_condas_newer_libstdcxx_counts(tree):
    tree.library("/conda/lib/libstdc++.so.6", exports=["c@GLIBCXX_3.4.33"])
    assert str(tree.probe(CONDA_PREFIX="/conda").glibcxx.value) == "3.4.33"


@pytest.mark.parametrize(
    ("body", "expected"),
    [("echo 'Cuda compilation tools, release 12.5, V12.5.40'", "12.5.40"), ("exit 1", "None")],
)
def test_a_compiler_is_asked_for_its_version(tmp_path, body, expected):
    (tmp_path / "nvcc").write_text(f"#!/bin/sh\n{body}\n")
    (tmp_path / "nvcc").chmod(0o755)
    fact = compiler_fact(Machine(os.environ), "nvcc", [tmp_path])
    assert (str(fact.value), fact.source, fact.absent) == (expected, str(tmp_path / "nvcc"), False)
