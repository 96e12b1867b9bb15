import subprocess
from dataclasses import replace

import pytest

from tests.support.machines import Tree
from xlaprov.checks.ptxas import check_ptxas
from xlaprov.host.machine import Machine
from xlaprov.model.binary import Binary
from xlaprov.model.findings import Severity
from xlaprov.model.host import Fact, Gpu
from xlaprov.model.needs import Needs
from xlaprov.model.version import Version

V = Version.parse
SERIAL = "--xla_gpu_force_compilation_parallelism=1"


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def toolkit(tree, root):
    tree.program(f"{root}/bin/ptxas")
    tree.file(f"{root}/nvvm/libdevice/libdevice.10.bc")


def check(tree, cuda=12, host=None, data_dir=None, **env):
    binary, machine = Binary("linux", "x86_64", "cuda", cuda), Machine(env, tree.root)
    library = tree.file("/site/plugins/cuda/plugin.so")
    return check_ptxas(
        library, binary, Needs(), host or tree.probe(), machine, data_dir, Severity.ERROR
    )


@pytest.mark.parametrize("root", ["/usr/local/cuda", "/site/nvidia/cuda_nvcc", "/site/nvidia/cu13"])
def test_where_xla_looks_unaided(tree, root):
    toolkit(tree, root)
    found, findings = check(tree)
    assert (found["ptxas"], findings) == (tree.at(f"{root}/bin/ptxas"), [])


@pytest.mark.parametrize(("cuda", "expected"), [(11, "/tools"), (12, "/data")])
def test_old_builds_take_ptxas_from_path_first(tree, cuda, expected):
    toolkit(tree, "/tools")
    toolkit(tree, "/data")
    env = {"PATH": "/tools/bin", "XLA_FLAGS": "--xla_gpu_cuda_data_dir=/data"}
    found, _ = check(tree, cuda, data_dir=tree.at("/data"), **env)
    assert found["ptxas"] == tree.at(f"{expected}/bin/ptxas")


def test_an_empty_libdevice_folder_ends_the_search(tree):
    toolkit(tree, "/usr/local/cuda")
    tree.at("/data/nvvm/libdevice").mkdir(parents=True)
    found, (finding,) = check(tree, XLA_FLAGS="--xla_gpu_cuda_data_dir=/data")
    assert (list(found), finding.code) == (["ptxas"], "ptxas-libdevice-missing")


def test_a_toolkit_elsewhere_comes_with_a_fix_that_works(tree):
    toolkit(tree, "/my cuda")
    _, (finding,) = check(tree, CUDA_HOME="/my cuda")
    script = f'{finding.fix}; printf %s "$XLA_FLAGS"'
    flags = subprocess.check_output(["/bin/sh", "-c", script], env={"XLA_FLAGS": SERIAL}, text=True)
    assert (finding.severity, flags.startswith(f"{SERIAL} ")) == ("warning", True)
    assert check(tree, XLA_FLAGS=flags)[1] == []


@pytest.mark.parametrize(
    ("cuda", "ptxas", "driver", "gpu", "flags", "expected"),
    [
        (12, "12.2.140", "535.54.03", "8.6", "", []),
        (12, "12.9.86", "535.54.03", "8.6", "", ["note"]),
        (12, "13.0.88", "535.54.03", "8.6", "", ["error"]),
        (13, "13.0.88", "535.54.03", "8.6", "", []),
        (11, "11.8.89", "460.91.03", "7.5", "", ["warning"]),
        (11, "11.8.89", "460.91.03", "7.5", SERIAL, []),
        (12, "12.4.99", "570.26", "12.0", "", ["warning"]),
        (12, "13.0.88", "580.65.06", "6.1", "", ["warning"]),
    ],
)
def test_ptxas_against_driver_and_gpu(tree, cuda, ptxas, driver, gpu, flags, expected):
    toolkit(tree, "/usr/local/cuda")
    probed = tree.probe()
    host = replace(
        probed,
        ptxas=replace(probed.ptxas, value=V(ptxas)),
        driver=Fact(V(driver)),
        gpus=Fact((Gpu("GPU", V(gpu)),)),
    )
    _, findings = check(tree, cuda, host, XLA_FLAGS=flags)
    assert [each.severity for each in findings if each.code == "ptxas-mismatch"] == expected
