import gc
import os
import signal

import pytest
from hypothesis import settings

from tests.support.history import MadeUpHistory
from tests.support.repository import ScratchRepository

pytest_plugins = ["tests.framework.plugins"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# The idle threads of OpenBLAS and OpenMP spin for a while in every command that a test starts.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# torch, TileLang and JAX are a million objects that live to the end. Python would look them over again and again.
gc.set_threshold(50_000)

# A shell starts background jobs with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def own_device_locks(tmp_path_factory, monkeypatch):
    """Tests that run side by side should not queue for the machine's one processor lock."""
    monkeypatch.setenv("PERF_HISTORY_LOCK_DIR", str(tmp_path_factory.mktemp("locks")))


@pytest.fixture
def repository(tmp_path):
    return ScratchRepository(tmp_path / "project")


@pytest.fixture
def history(tmp_path):
    """Outside any git repository."""
    return MadeUpHistory(tmp_path / "project")
