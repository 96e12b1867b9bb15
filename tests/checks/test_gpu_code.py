from dataclasses import replace

import pytest

from xlaprov.checks.gpu_code import check_gpu_code
from xlaprov.model.binary import Binary
from xlaprov.model.host import Fact, Gpu, Host
from xlaprov.model.platform import Platform
from xlaprov.model.version import Version

V = Version.parse


def build(cubin="", ptx="", isa="8.7"):
    return Binary("linux", "x86_64", "cuda", 12, tuple(cubin.split()), tuple(ptx.split()), V(isa))


def host(*capabilities, driver="580.65.06"):
    gpus = tuple(Gpu("GPU", each and V(each)) for each in capabilities)
    return Host(Platform.parse("x86_64"), driver=Fact(driver and V(driver)), gpus=Fact(gpus))


def verdicts(binary, machine):
    return [(each.severity, each.code) for each in check_gpu_code(binary, machine, "library")]


@pytest.mark.parametrize(
    ("cubin", "ptx", "gpu", "runs"),
    [
        ("8.0", "", "8.9", True),
        ("8.6", "", "8.0", False),
        ("8.0", "", "9.0", False),
        ("", "8.0", "12.0", True),
        ("7.5", "12.0", "6.1", False),
        ("9.0a", "9.0a", "9.0", True),
        ("10.0a", "10.0a", "10.3", False),
        ("10.0f", "", "10.3", True),
        ("", "10.0f", "12.0", False),
        ("", "", "3.5", True),
    ],
)
def test_which_code_runs_where(cubin, ptx, gpu, runs):
    assert verdicts(build(cubin, ptx), host(gpu)) == (
        [] if runs else [("error", "gpu-unsupported")]
    )


def test_only_ptx_asks_more_of_the_driver():
    binary = build("8.0", "8.0", isa="7.8")
    (found,) = check_gpu_code(binary, host("9.0", driver="515.43.04"), None)
    assert (found.code, found.fix) == ("driver-too-old", "install NVIDIA driver 520 or newer")
    assert verdicts(binary, host("9.0", driver="520.61.05")) == []
    assert verdicts(binary, host("8.6", driver="515.43.04")) == []


def test_libcudas_own_word_outranks_the_drivers_number():
    layered = replace(host("9.0", driver="470.57.02"), driver_cuda=Fact(V("12.8")))
    assert verdicts(build("", "8.0"), layered) == []


def test_what_is_unknown_is_no_ground_for_refusal():
    assert verdicts(build("", "8.0"), host("9.0", driver=None)) == []
    assert verdicts(build("7.5"), host(None)) == []


@pytest.mark.parametrize("other", ["7.5", None])
def test_one_gpu_that_may_work_is_enough(other):
    assert verdicts(build("7.5"), host("6.1", "6.1", other)) == [("warning", "gpu-unsupported")]


def test_server_code_on_a_jetson():
    orin = replace(host("8.7"), traits=frozenset({"jetson"}))
    assert verdicts(build("8.0"), orin) == [("warning", "gpu-unsupported")]
    assert verdicts(build("8.7"), orin) == []
