import pytest

from tests.store.storing import ARCHIVE, NAME
from tests.support.server import serve
from xlaprov.fetch import download
from xlaprov.store.store import Store


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(download, "sleep", lambda seconds: None)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def mirror(tmp_path):
    """A folder that holds the archive."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    (folder / NAME).write_bytes(ARCHIVE)
    return folder


@pytest.fixture
def server(mirror):
    with serve(mirror) as running:
        yield running
