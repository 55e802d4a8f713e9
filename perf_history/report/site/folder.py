"""Replaces a site without a moment in which it is broken, and without touching anything that is not ours.

A site is `index.html` and one folder of its own. A build fills a new folder, swaps the page, and drops the old folder.
"""

import re
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from perf_history import atomic
from perf_history.errors import UserError

PAGE = "index.html"
_SIGNATURE = b'<meta name="generator" content="perf-history">'
_OUR_FOLDER = re.compile(r"site-[0-9a-f]{12}")


def check_replaceable(target: Path) -> None:
    """Hidden files may be there already, as in a fresh checkout of a pages branch."""
    if not target.exists():
        return
    if not target.is_dir():
        raise UserError(f"--out: {target} is a file. Name a folder.")
    names = [path.name for path in target.iterdir()]
    others = sorted(name for name in names if not name.startswith(".") and not _OUR_FOLDER.fullmatch(name))
    if others and not _is_our_page(target / PAGE):
        raise UserError(
            f"--out: {target} holds other files than a perf-history site ({others[0]}), and was left as it is. "
            "Name a new or empty folder."
        )


def replace_site(target: Path, write: Callable[[Path], str]) -> None:
    """`write` fills the folder that it is given, and returns the page."""
    check_replaceable(target)
    target.mkdir(parents=True, exist_ok=True)
    with FileLock(target / ".lock"):
        fresh = target / f"site-{uuid.uuid4().hex[:12]}"
        fresh.mkdir()
        try:
            atomic.write_text(target / PAGE, write(fresh))
        except BaseException:
            shutil.rmtree(fresh, ignore_errors=True)
            raise
        for old in target.iterdir():
            if old != fresh and _OUR_FOLDER.fullmatch(old.name):
                shutil.rmtree(old, ignore_errors=True)


def _is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(1000)
