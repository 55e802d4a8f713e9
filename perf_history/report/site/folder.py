"""Replaces a site without a moment in which it is broken, and without touching anything that is not ours.

A site is `index.html`, a feed, a badge, and one folder named for its contents. A build writes them all under a
hidden name, renames them into place with the page last, and drops the old folder.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from perf_history.system import atomic
from perf_history.system.errors import UserError

PAGE, FEED, BADGE = "index.html", "alerts.atom", "badge.svg"
_SIGNATURES = {
    PAGE: b'<meta name="generator" content="perf-history">',
    FEED: b"<generator>perf-history</generator>",
    BADGE: b'data-generator="perf-history"',
}
_ASSETS = re.compile(r"site-[0-9a-f]{12}")
# The name alone is not enough: somebody's `site-202501011200` has it too.
_ASSET_MARKS = ("plotly.min.js", "site.css", "catalog.js")
_SCRATCH = re.compile(r"\.perf-history-[0-9a-f]{32}")
_LOCK = ".perf-history.lock"


def check_replaceable(target: Path) -> None:
    """Hidden files may be there already, as in a fresh checkout of a pages branch."""
    if not target.exists():
        return
    if not target.is_dir():
        raise UserError(f"--out: {target} is a file. Name a folder.")
    # A build beside this one may drop its old folder at any moment.
    paths = [path for path in target.iterdir() if not path.name.startswith(".") and not _is_ours(path)]
    others = sorted(path.name for path in paths if os.path.lexists(path))
    if others and not _is_ours(target / PAGE):
        raise UserError(
            f"--out: {target} holds other files than a perf-history site ({others[0]}), and was left as it is. "
            "Name a new or empty folder."
        )


def replace_site(target: Path, fill: Callable[[Path], None], front: Callable[[str], Mapping[str, str]]) -> list[str]:
    """`fill` fills the folder that it is given; `front` gives the other files, for that folder's final name.

    Returns a warning for each file that was not written because somebody else's has its name.
    """
    check_replaceable(target)
    target.mkdir(parents=True, exist_ok=True)
    with FileLock(target / _LOCK):
        _sweep(target)
        try:
            return _build(target, fill, front)
        except OSError as error:
            raise UserError(
                f"--out: the site could not be written to {target} ({error.strerror or error}). "
                "What was there is still whole."
            ) from error
        finally:
            _sweep(target)


def _build(target: Path, fill: Callable[[Path], None], front: Callable[[str], Mapping[str, str]]) -> list[str]:
    scratch = _scratch_name(target)
    fresh = scratch / "assets"
    fresh.mkdir(parents=True)
    fill(fresh)
    assets = target / f"site-{_digest(fresh)}"
    files = front(assets.name)
    for name, text in files.items():
        atomic.write_text(scratch / name, text)

    if assets.is_dir():
        # The page that is up may be using it. File by file it stays whole, and is mended if it was damaged.
        for path in fresh.iterdir():
            path.replace(assets / path.name)
    else:
        fresh.rename(assets)
    taken = [name for name in files if os.path.lexists(target / name) and not _is_ours(target / name)]
    for name in sorted(files.keys() - taken, key=lambda name: name == PAGE):
        (scratch / name).replace(target / name)
    return [f"{target / name} is not perf-history's, and was left as it is. Move it to get ours." for name in taken]


def _digest(folder: Path) -> str:
    """A name that changes with the contents lets a browser cache them, and never mix two builds."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:12]


def _sweep(target: Path) -> None:
    """Drops the folders that the page does not use, with whatever a killed build left."""
    page = (target / PAGE).read_bytes() if (target / PAGE).is_file() else b""
    for path in list(target.iterdir()):
        if _ASSETS.fullmatch(path.name) and f'"{path.name}/'.encode() not in page and _is_ours(path):
            # Half deleted under its own name, it would no longer be known for ours.
            with suppress(OSError):
                path = path.rename(_scratch_name(target))
        if _SCRATCH.fullmatch(path.name):
            shutil.rmtree(path, ignore_errors=True)


def _scratch_name(target: Path) -> Path:
    return target / f".perf-history-{uuid.uuid4().hex}"


def _is_ours(path: Path) -> bool:
    if _ASSETS.fullmatch(path.name):
        return not path.is_symlink() and all((path / name).is_file() for name in _ASSET_MARKS)
    if path.name not in _SIGNATURES or not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURES[path.name] in file.read(1000)
