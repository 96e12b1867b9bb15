"""Stand-ins for xla_extension archives and wheels. None of them is a genuine release."""

import gzip
import io
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path, PurePosixPath

from tests.support import real

LIBRARY = "xla_extension/lib/libxla_extension.so"
HEADERS = "tensorflow-cpu==2.19.0"

_USUAL_FILES = {
    "xla_extension/include/xla/shape.h": b"namespace xla { class Shape; }\n",
    "xla_extension/include/xla/._shape.h": b"\x00\x05\x16\x07 Mac OS X resource fork",
    "xla_extension/include/xla/empty.inc": b"",
    f"xla_extension/include/{'deeply/' * 16}nested.h": b"// The name needs a long header.\n",
}


def member(name, data=b"", *, kind=tarfile.REGTYPE, mode=0o644, target=""):
    """One item for `tar_bytes` or `tar_archive`."""
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname, info.size = kind, mode, target, len(data)
    return info, data


def tar_bytes(members, format=tarfile.GNU_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format) as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def tar_archive(members, format=tarfile.GNU_FORMAT):
    return gzip.compress(tar_bytes(members, format), compresslevel=1, mtime=0)


def extension_archive(library: bytes, *, files: dict[str, bytes] | None = None) -> bytes:
    """As untidy as upstream's: `./` prefixes, locked folders, a `._` file and an internal link.

    `files` adds or replaces members, by their whole path, such as `xla_extension/include/a.h`.
    """
    contents = {**_USUAL_FILES, LIBRARY: library, **(files or {})}
    folders = {str(parent) for name in contents for parent in PurePosixPath(name).parents}
    members = [
        member(f"./{name}", kind=tarfile.DIRTYPE, mode=0o700 if name.endswith("/lib") else 0o555)
        for name in sorted(folders - {"."})
    ]
    members += [
        member(f"./{name}", data, mode=0o555 if name == LIBRARY else 0o444)
        for name, data in contents.items()
    ]
    link = member("./xla_extension/include/alias.h", kind=tarfile.SYMTYPE, target="xla/shape.h")
    return tar_archive([*members, link])


def wheel_archive(files: dict[str, bytes]) -> bytes:
    """Files in a `bin` folder get mode 0744, as ptxas has in NVIDIA's wheels."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o100744 if "/bin/" in f"/{name}" else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def real_shape_archive() -> Path:
    """A real CUDA 12 library with TensorFlow's headers: 117 MB packed, in 8,574 files."""

    def pack(folder):
        root = folder / "xla_extension"
        (root / "lib").mkdir(parents=True)
        shutil.copyfile(real.library(real.LINKED_CUDA12_PLUGIN), folder / LIBRARY)
        with zipfile.ZipFile(real.wheel(HEADERS)) as wheel:
            headers = [name for name in wheel.namelist() if name.startswith("tensorflow/include/")]
            wheel.extractall(folder, headers)
        (folder / "tensorflow/include").rename(root / "include")
        (folder / "tensorflow").rmdir()
        subprocess.run(["tar", "czf", "stand-in.tar.gz", root.name], cwd=folder, check=True)
        shutil.rmtree(root)

    return real.made_once("real-shape-cuda12", pack) / "stand-in.tar.gz"
