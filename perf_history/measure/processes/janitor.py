"""Outlives the commanding process, however that ends, to stop what it had started and remove its checkout.

Run by path, with the standard library alone. It reads `+ID` and `-ID` for each process session to watch or forget,
and `DISMISSAL` when the commanding process has tidied up by itself.
"""

import contextlib
import os
import signal
import sys
import time

DISMISSAL = "done"
_LONGEST_DEATH_S = 30
# A git command of the dead process may go on writing for a moment.
_LAST_WRITES_S = 0.3


def kill_session(session: int) -> None:
    """Returns when they are gone, and so off the card. Workers and compilers have groups of their own."""
    deadline = time.monotonic() + _LONGEST_DEATH_S
    while (members := _living_members(session)) and time.monotonic() < deadline:
        for member in members:
            with contextlib.suppress(OSError):
                os.kill(member, signal.SIGKILL)
        time.sleep(0.005)


def remove_folder(folder: str | os.PathLike[str]) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    # What is left lies in folders that a build has made read-only.
    for parent, _, _ in os.walk(folder):
        with contextlib.suppress(OSError):
            os.chmod(parent, 0o700)  # noqa: PTH101
    shutil.rmtree(folder, ignore_errors=True)


def _living_members(session: int) -> list[int]:
    members = []
    for process in map(int, filter(str.isdecimal, os.listdir("/proc"))):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError):
            if os.getsid(process) == session:
                with open(f"/proc/{process}/stat", "rb") as status:  # noqa: PTH123
                    if status.read().rpartition(b")")[2].split()[0] != b"Z":
                        members.append(process)
    return members


def _tidy_up(folder: str) -> None:
    sessions: set[int] = set()
    for line in sys.stdin:
        if line.strip() == DISMISSAL:
            return
        (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
    for session in sessions:
        kill_session(session)
    remove_folder(folder)
    time.sleep(_LAST_WRITES_S)
    remove_folder(folder)


if __name__ == "__main__":
    # A Ray worker kills its own children as it exits, so a grandchild does the work.
    if os.fork():
        os.wait()
    else:
        _tidy_up(sys.argv[1])
    os._exit(0)
