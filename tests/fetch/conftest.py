import random

import pytest

from tests.support.server import serve
from xlaprov.fetch import download


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """Ranges are small, and back-off is recorded in place of being waited out."""
    recorded = []
    monkeypatch.setattr(download, "RANGE_BYTES", 10_000)
    monkeypatch.setattr(download, "sleep", recorded.append)
    return recorded


@pytest.fixture
def data(tmp_path):
    """The contents of file.tar.gz, which takes ten ranges."""
    contents = random.Random(1).randbytes(95_000)
    (tmp_path / "file.tar.gz").write_bytes(contents)
    return contents


@pytest.fixture
def server(tmp_path, data):
    with serve(tmp_path) as running:
        yield running
