import pytest

from xlaprov.host import nvidia_tables
from xlaprov.inputs.bundled import bundled_table
from xlaprov.model.host import Fact, Host
from xlaprov.model.platform import Platform
from xlaprov.model.version import Version

V = Version.parse
LINUX = Platform.parse("x86_64")


@pytest.mark.parametrize(
    ("driver", "cuda"),
    [
        ("340.108", "None"),
        ("375.66", "8.0"),
        ("460.91.03", "11.2"),
        ("535.261.03", "12.2"),
        ("572.60", "12.8"),
        ("580", "13.0"),
    ],
)
def test_the_cuda_of_a_driver(driver, cuda):
    assert str(nvidia_tables.driver_cuda(Host(LINUX, driver=Fact(V(driver))))) == cuda


def test_a_jetsons_driver_number_says_nothing():
    host = Host(LINUX, driver=Fact(V("540.4.0")), traits=frozenset({"jetson"}))
    assert nvidia_tables.driver_cuda(host) is None


@pytest.mark.parametrize(
    ("isa", "cuda", "driver"),
    [
        ("6.5", "10.2", "440"),
        ("7.8", "11.8", "520"),
        ("8.7", "12.8", "570"),
        ("9.4", "13.4", "615"),
    ],
)
def test_the_driver_for_ptx(isa, cuda, driver):
    assert nvidia_tables.cuda_for_ptx(V(isa)) == V(cuda)
    assert nvidia_tables.driver_for_cuda(V(cuda)) == V(driver)


def test_a_future_isa_is_unknown():
    assert nvidia_tables.cuda_for_ptx(V("10.0")) is None


@pytest.mark.parametrize("name", ["driver_cuda", "ptx_cuda", "ptxas"])
def test_tables_are_in_order(name):
    keys = list(map(V, bundled_table("nvidia.toml").table(name).data))
    assert keys == sorted(set(keys))
