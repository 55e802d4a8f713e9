"""See `__init__.py`."""

import json

import pytest

from tests.released.containment import keys_of, losses
from tests.released.observers import OBSERVERS
from tests.released.project import RECORDS, RecordedProject

SURFACES = sorted(RECORDS.glob("*/surface/*.json"))


@pytest.mark.parametrize("surface", SURFACES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_nothing_that_was_released_is_lost(surface, tmp_path):
    seen = OBSERVERS[surface.stem](RecordedProject.unpack(surface.parents[1], tmp_path))
    lost = list(losses(json.loads(surface.read_text()), seen))
    assert not lost, "\n".join(lost)


def test_the_first_release_is_on_record():
    assert sum(path.parents[1].name == "0.1.0" for path in SURFACES) == 13


@pytest.mark.parametrize(
    ("recorded", "seen", "lost"),
    [
        ({"a": [1]}, {"a": [2, 1], "b": 0}, []),
        ({"a": {"b": 1}}, {"a": {}}, ["/a/b is gone"]),
        ({"a": [1, 2]}, {"a": [2]}, ["/a has lost 1"]),
        ({"a": 1}, {"a": 3}, ["/a was 1 and is 3"]),
        ({"f": {"required": ["x"]}}, {"f": {"required": []}}, []),
        ({"f": {"required": []}}, {"f": {"required": ["x"]}}, ["/f now requires x"]),
        (keys_of([{"a": None}]), keys_of([{"b": None}]), ["/[].a is gone"]),
        (keys_of({"a": 1}), keys_of({"a": "1"}), ["/.a has lost 'number'"]),
    ],
)
def test_a_surface_may_grow_and_not_shrink(recorded, seen, lost):
    assert list(losses(recorded, seen)) == lost
