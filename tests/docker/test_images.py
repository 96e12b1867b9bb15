"""The recipes in docker/, built by buildah on a Debian base with real Elixir.

EXLA, the XLA archives and the CUDA toolkit are stand-ins, and `mix deps.get` is replaced.
"""

import os
import shutil
import subprocess

import pytest

from tests.support import real
from tests.support.binaries import elf
from tests.support.mix import real_project, stand_in_exla
from tests.support.nginx import nginx
from tests.support.world import CHECKOUT, sha256, stand_in

pytestmark = [pytest.mark.images, pytest.mark.tools("buildah", "debootstrap", "nginx")]

CUDA_11 = "cudart.so.11.0 cublas.so.11 cublasLt.so.11 cufft.so.10 cusolver.so.11 cusparse.so.11"
CUDNN_8 = [
    "cudnn.so.8",
    *(f"cudnn_{part}_{use}.so.8" for part in ("ops", "cnn", "adv") for use in ("infer", "train")),
]
TOKEN = "hunter2"


def debian(folder):
    packages = "--include=ca-certificates,python3-venv,elixir"
    subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", folder], check=True)
    for unneeded in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(folder / unneeded)


class Buildah:
    def __init__(self, folder):
        self.folder = folder
        self.storage = ["--root", folder / "root", "--runroot", folder / "run"]
        self.storage += ["--storage-driver", "vfs"]
        self.env = {**real.PIP_ENV, "BUILDAH_ISOLATION": "chroot"}
        self.env["TMPDIR"] = str(folder)  # Cache mounts live there.

    def __call__(self, *words, check=True):
        command = ["buildah", *self.storage, *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, env=self.env, check=False, **pipes)
        assert done.returncode == 0 or not check, done.stdout
        return done

    def image(self, name, base, files, *settings):
        container = self("from", "--pull-never", base).stdout.strip()
        self("copy", container, files, "/")
        self("config", *(word for each in settings for word in ("--env", each)), container)
        self("commit", "--rm", container, name)

    def build(self, recipe, context, *options, check=True, **arguments):
        words = [word for key in arguments for word in ("--build-arg", f"{key}={arguments[key]}")]
        return self("build", "--pull-never", "-f", recipe, *words, *options, context, check=check)


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("buildah")
    buildah = Buildah(folder)
    buildah.image("bare", "scratch", real.made_once("debian-with-elixir", debian))

    # The images reach the package index as this machine does.
    trust = folder / "trust"
    trust.mkdir()
    shutil.copy(
        real.PIP_ENV.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt"), trust / "ca.crt"
    )
    index = [f"{key}={value}" for key, value in real.PIP_ENV.items() if key == "PIP_INDEX_URL"]
    stand_in_exla(trust / "stand-in-exla")
    buildah.image(
        "base", "bare", trust, f"PATH={os.defpath}:/usr/local/bin:/sbin", "PIP_CERT=/ca.crt", *index
    )

    toolkit = folder / "cuda" / "usr/local/cuda"
    files = {f"lib64/lib{name}": elf(soname=f"lib{name}") for name in (*CUDA_11.split(), *CUDNN_8)}
    files |= {
        "bin/ptxas": b"#!/bin/sh\necho release 11.2, V11.2.152\n",
        "nvvm/libdevice/libdevice.10.bc": b"BC",
    }
    for name, data in files.items():
        (toolkit / name).parent.mkdir(parents=True, exist_ok=True)
        (toolkit / name).write_bytes(data)
        (toolkit / name).chmod(0o755)
    buildah.image("cuda", "base", folder / "cuda", "LD_LIBRARY_PATH=/usr/local/cuda/lib64")

    buildah.build(CHECKOUT / "docker/xlaprov.Dockerfile", CHECKOUT, "-t", "xlaprov", BASE="base")
    yield buildah
    buildah("rm", "--all")
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def build_app(world, buildah):
    app = world.home / "app"
    real_project(app, 'path: "deps/exla"')
    world.monkeypatch.chdir(app)
    (world.root / "token").write_text(TOKEN)
    guard = f'if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}'

    with nginx(world.mirror, world.root, directives=guard) as server:

        def build(archive, run_base, check=True):
            world.publish("cuda111", data=archive)
            world.ok("lock", "--target", "cuda111", "--sha256", sha256(archive))
            server.log.write_text("")
            done = buildah.build(
                CHECKOUT / "docker/exla.Dockerfile",
                app,
                *("-t", "app", "--secret", f"id=mirror_token,src={world.root}/token"),
                check=check,
                APP="app",
                XLA_TARGET="cuda111",
                XLAPROV_MIRROR=server.url,
                BUILD_BASE="base",
                RUN_BASE=run_base,
                GET_DEPS="mkdir deps && cp -r /stand-in-exla deps/exla",
            )
            return done, server.log.read_text()

        yield build


def test_a_good_build_passes_and_a_rebuild_downloads_nothing(buildah, build_app):
    done, requests = build_app(stand_in("cuda111"), "cuda")
    assert "cuda111.tar.gz" in requests
    assert TOKEN not in done.stdout + buildah("inspect", "--type", "image", "app").stdout

    container = buildah("from", "--pull-never", "app").stdout.strip()
    start = ("gpu-entrypoint", "/app/bin/app", "eval", "IO.puts(6 * 7)")
    refused = buildah("run", "--env", "XLAPROV_ASSUME=gpus=none", container, *start, check=False)
    assert (refused.returncode, "driver-not-ready" in refused.stdout) == (1, True)
    assert buildah("run", "--env", "XLAPROV_HOST=image", container, *start).stdout.endswith("42\n")

    done, requests = build_app(stand_in("cuda111"), "base", check=False)
    assert requests == ""
    assert done.returncode != 0
    assert "error[cuda-library-missing]" in done.stdout


def test_a_cpu_archive_under_a_cuda_name_fails_the_build(build_app):
    done, _ = build_app(stand_in("cpu"), "cuda", check=False)
    assert done.returncode != 0
    assert "error[cpu-build-installed]" in done.stdout
