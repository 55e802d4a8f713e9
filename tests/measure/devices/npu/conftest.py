import pytest

from perf_history.measure import devices
from perf_history.measure.devices.npu import device as npu
from tests.framework import warm
from tests.measure.devices.npu.host import DOUBLE, AscendHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    """This process and its children see the stand-in host. Only children may import its torch_npu."""
    host = AscendHost(tmp_path / "host")
    for name in ("ASCEND_RT_VISIBLE_DEVICES", "PERF_HISTORY_DEVICE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in host.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(host.root / "site")
    npu._first_inventory.cache_clear()
    yield host
    devices._open.cache_clear()
    npu._first_inventory.cache_clear()


@pytest.fixture
def torch_preloaded(host, monkeypatch):
    """Spares each measuring process its own import of torch. Each still loads the double for itself."""
    monkeypatch.setenv("PYTHONPATH", str(DOUBLE.with_name("preload")), prepend=":")
    # Torch imports this part as well, at its first call into a Python backend.
    monkeypatch.setenv(warm.IMPORTS_VARIABLE, "torch.distributed.tensor")
