"""Writing a small file so that a reader sees the old text or the new, and never a part."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from xlaprov.model.errors import bad_input
from xlaprov.store import disk


def write_file(path: Path, data: bytes) -> bool:
    """Whether anything changed. A file that is already right needs no write access."""
    path = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):  # A rename would replace even /dev/null.
        raise bad_input("expected a file to write, found a folder or a device", "name a file", path)
    with contextlib.suppress(OSError):
        if path.stat().st_size == len(data) and path.read_bytes() == data:
            return False
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with disk.local_io(path):
        make_folder(path.parent)
        try:
            with disk.created(draft, disk.Sharing.of(path.parent)) as descriptor:
                with contextlib.suppress(OSError):
                    os.fchmod(descriptor, path.stat().st_mode & 0o777)
                disk.write_all(descriptor, data)
                disk.sync(descriptor)
            draft.replace(path)
        except OSError as cause:
            raise OSError(cause.errno, cause.strerror, str(path)) from None
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
    return True


def make_folder(folder: Path) -> None:
    """It takes after its parent where that is shared with a group."""
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        disk.Sharing.of(folder.parent).within_entry().open_folder(folder)
