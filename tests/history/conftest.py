import pytest

from tests.support.history import MadeUpHistory


@pytest.fixture
def history(tmp_path):
    """Outside any git repository."""
    return MadeUpHistory(tmp_path / "project")
