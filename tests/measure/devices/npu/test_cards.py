"""Finding, choosing and describing Ascend cards, which needs no torch."""

import pytest

from perf_history.measure.devices.npu.device import NpuDevice
from perf_history.measure.devices.npu.npu_smi import Chip, parse_inventory
from tests.measure.devices.npu.host import Card, smi_table

TWO_CHIPS_A_CARD = """
| npu-smi 25.3.rc1                 Version: 25.3.rc1                                             |
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip  Phy-ID              | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 3     Ascend910           | OK            | 160.5       31                0    / 0             |
| 0     6                   | 0000:9D:00.0  | 0           0    / 0          3100 / 65536         |
+------------------------------------------------------------------------------------------------+
| 3     Ascend910           | Warning       | -           32                0    / 0             |
| 1     7                   | NA            | 87          0    / 0          57000/ 65536         |
+===========================+===============+====================================================+
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
| 3       1                 | 600           | python3                  | 12000                   |
"""


def test_the_table_of_a_950():
    inventory = parse_inventory(smi_table([Card(2, "Alarm", busy=100, processes=2), Card(5)]))
    assert inventory.driver == "25.7.rc1.6"
    assert inventory.chips == [
        Chip(2, 0, "Ascend950PR", "Alarm", "0000:12:00.0", 203.3, 56, 100, 2),
        Chip(5, 0, "Ascend950PR", "OK", "0000:15:00.0", 203.3, 56, 0, 0),
    ]


@pytest.mark.parametrize("newline", ["\n", " \r\n"])
def test_the_table_of_a_910_with_hidden_readings(newline):
    assert parse_inventory(TWO_CHIPS_A_CARD.replace("\n", newline)).chips == [
        Chip(3, 0, "Ascend910", "OK", "0000:9D:00.0", 160.5, 31, 0, 0),
        Chip(3, 1, "Ascend910", "Warning", None, None, 32, 87, 1),
    ]


def test_a_card_is_described(host):
    host.show(Card(4, processes=2))
    device = NpuDevice()
    assert device.model().startswith("Ascend950PR_9579")
    assert device.toolchain() == {"driver": "25.7.rc1.6", "toolkit": "9.2.0"}
    assert device.conditions() == {"health": "OK", "power_w": 203.3, "temperature_c": 56, "other_processes": 2}
    assert "ASCEND_RT_VISIBLE_DEVICES" not in device.environment()


def test_cards_are_chosen_among_the_visible_by_the_runtimes_numbers(host, monkeypatch):
    """In a container npu-smi shows the host's ids, and the runtime counts from 0."""
    host.show(Card(1), Card(2, "Critical"), Card(4), Card(7, "Alarm"))
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,2,3,9")
    device = NpuDevice()
    chosen = [(card.identity(), card.environment()["ASCEND_RT_VISIBLE_DEVICES"]) for card in (device, *device.cards())]
    assert chosen == [("ascend-0000:14:00.0", "2"), ("ascend-0000:14:00.0", "2"), ("ascend-0000:17:00.0", "3")]


def test_only_another_process_at_work_counts_as_other_use(host, monkeypatch):
    monkeypatch.setattr("perf_history.measure.devices.npu.device._READING_LASTS_S", 0)
    device = NpuDevice()
    for idle in (Card(0, processes=1), Card(0, busy=90)):
        host.show(idle, Card(1, busy=90, processes=1))
        assert device.other_use() is None
    host.show(Card(0, busy=90, processes=1))
    assert "90% busy" in device.other_use()
    host.program("npu-smi", "exit 1")
    assert (device.other_use(), device.conditions()) == (None, {})


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("ASCEND_HOME_PATH", "", "CANN's environment is not set; run `source"),
        ("ASCEND_HOME_PATH", "/absent", "/absent, which is no folder"),
        ("PATH", "/absent", "msprof, which the profiler needs"),
        ("PROFILING_MODE", "dynamic", "PROFILING_MODE is set"),
        *(("ASCEND_RT_VISIBLE_DEVICES", value, "hides every card") for value in ("", "4")),
        *(("ASCEND_RT_VISIBLE_DEVICES", value, "ascending") for value in ("1,0", "0, 1", "0,0", "-1", "0,", "²")),
    ],
)
def test_a_wrong_variable_is_named(host, monkeypatch, name, value, advice):
    assert NpuDevice.absence() is None
    monkeypatch.setenv(name, value)
    assert advice in NpuDevice.absence()


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda host: host.install_torch_npu("2.1.0.post3"), "needs torch 2.1, and"),
        (lambda host: host.show(Card(3, "Critical")), "npu-smi info -t health -i 3"),
        (lambda host: host.program("npu-smi", "echo dcmi failed; exit 9"), "(exit code 9); it printed: dcmi failed"),
    ],
)
def test_a_broken_host_is_explained(host, spoil, advice):
    spoil(host)
    assert advice in NpuDevice.absence()
