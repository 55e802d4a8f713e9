"""What the garbage collector does after the imports."""

import subprocess
import sys

import pytest

PROGRAM = """
import gc
from perf_history.system.garbage import lasting_objects
gc.set_threshold(500)
with lasting_objects():
    {imported}
print(gc.isenabled(), gc.get_threshold()[0], gc.get_freeze_count() > 0)
"""


@pytest.mark.parametrize(
    ("imported", "after"),
    [("pass", "True 500 True"), ("gc.disable()", "False 500 True"), ("gc.set_threshold(9)", "True 9 True")],
)
def test_collections_go_on_as_the_imported_code_wants_them(imported, after):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM.format(imported=imported)], text=True)
    assert printed.strip() == after
