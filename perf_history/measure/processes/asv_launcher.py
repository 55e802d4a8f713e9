"""Runs one of asv's scripts with the project's imports confined to the commit that the plugin installed."""

import os
import pickle
import runpy
import sys
from pathlib import Path

from perf_history.measure.checkout.isolation import CommitImporter

if __name__ == "__main__":
    code, suite_folder = pickle.loads(Path(sys.argv[1]).read_bytes())
    os.environ.update(code.variables)
    importer = CommitImporter(code, suite_folder)
    importer.install()
    # asv's script takes the entries of PYTHONPATH off the path unless this names them.
    os.environ["ASV_PYTHONPATH"] = os.pathsep.join(map(str, code.roots))
    sys.argv = sys.argv[2:]
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        importer.verify()
