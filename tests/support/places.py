from pathlib import Path

ROOT = Path(__file__).parents[2]
# Other projects' data. It is no part of this repository, and the tests pass without it.
SHARED = ROOT.parent / "shared"
