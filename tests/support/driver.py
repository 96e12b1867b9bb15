"""NVIDIA's real driver libraries, as Debian packages them. They load and answer without a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.real import PIP_ENV, made_once

_PACKAGES = ["libcuda1", "libnvidia-ml1", "libnvidia-ptxjitcompiler1"]


def debian_driver():
    """A folder for LD_LIBRARY_PATH, with libcuda.so.1, libcuda.so and libnvidia-ml.so.1."""
    if sys.platform != "linux" or not shutil.which("apt-get") or not _debian_sources():
        pytest.skip("needs Debian's apt")
    return made_once("debian-driver", _unpack) / "lib"


def _debian_sources():
    """The machine's own Debian archive, as apt is configured to reach it."""
    listed = _run(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    )
    release = Path("/etc/os-release").read_text()
    if "\nID=debian\n" not in release:
        return []
    codename = release.partition("VERSION_CODENAME=")[2].partition("\n")[0]
    return sorted({line for line in listed.splitlines() if line.endswith(f" {codename}")})


def _unpack(folder):
    """With private lists, so that the machine's apt configuration stays as it is."""
    apt = folder / "apt"
    for name in ("lists/partial", "cache", "none"):
        (apt / name).mkdir(parents=True)
    (apt / "sources.list").write_text("".join(f"deb {s} non-free\n" for s in _debian_sources()))
    settings = {
        "Dir::Etc::SourceList": apt / "sources.list",
        "Dir::Etc::SourceParts": apt / "none",
        "Dir::State::Lists": apt / "lists",
        "Dir::Cache": apt / "cache",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    _run(["apt-get", *options, "update"])
    _run(["apt-get", *options, "download", *_PACKAGES], cwd=apt)
    for package in apt.glob("*.deb"):
        _run(["dpkg", "-x", package, apt / "unpacked"])
    current = next(apt.glob("unpacked/usr/lib/*/nvidia/current"))
    os.rename(current, folder / "lib")
    shutil.rmtree(apt)


def _run(command, cwd=None):
    return subprocess.run(
        command, cwd=cwd, env=PIP_ENV, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


_FAKE_DRIVER = """
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static const char *names[] = {"Stand-in A", "Stand-in B"};
static const int majors[] = {7, 12}, minors[] = {5, 0};

int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuInit(unsigned flags) { INIT; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, names[device]); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
  *value = attribute == 75 ? majors[device] : attribute == 76 ? minors[device] : -1;
  return 0;
}

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "570.26"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **device) {
  *device = majors + index;
  return index ? 4 : 0; /* No permission for the second */
}
int nvmlDeviceGetName(const int *device, char *name, unsigned size) {
  strcpy(name, names[device - majors]);
  return 0;
}
int nvmlDeviceGetCudaComputeCapability(const int *device, int *major, int *minor) {
  *major = *device, *minor = minors[device - majors];
  return 0;
}
"""


def compiled(path, source, *options):
    """A shared library made by gcc; mark the test `tools("gcc")`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-o", path, "-x", "c", "-", "-x", "none", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def stand_in_driver(folder, init="return 0"):
    """A libcuda and an NVML with two GPUs, 7.5 and 12.0; `init` is the body of cuInit."""
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        compiled(folder / name, _FAKE_DRIVER.replace("INIT;", f"{init};"), f"-Wl,-soname,{name}")
    return folder
