import pytest


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def hub(connect, folder):
    return connect(archive=folder)
