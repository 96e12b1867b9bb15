"""Python environments for `doctor` to examine."""

import subprocess
import sys

from tests.support import real


def real_python(name, *requirements):
    """The interpreter of a virtual environment that holds these real packages."""

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        python = str(folder / "bin" / "python")
        real.pip("--python", python, "install", "--no-compile", "--no-cache-dir", *requirements)

    version = "{}.{}".format(*sys.version_info)
    return real.made_once(f"env-{name}-python{version}", install) / "bin" / "python"


def jax_without_nvidia_wheels():
    return real_python("jax-0.6.2-cuda12", "jax==0.6.2", "jax-cuda12-plugin==0.6.2")


def tensorflow_cpu():
    return real_python("tensorflow-cpu-2.19.0", "tensorflow-cpu==2.19.0")
