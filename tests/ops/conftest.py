import pytest
import torch

from tests.support.headers import precompiled_header  # noqa: F401


@pytest.fixture(autouse=True)
def on_one_thread():
    """Other tests fork this process, and a child hangs if its parent has started OpenMP threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
