"""The command as `killing.py` runs it, by path. The arguments are a log of steps, a moment in JSON, and its own."""

import json
import os
import resource
import signal
import stat
import sys
import threading
from types import SimpleNamespace

from perf_history.cli.main import main

_STEPS = {"os.rename", "os.remove", "os.rmdir", "os.fsync", "subprocess.Popen", "os.fork"}


def _watch_steps(moment, log):
    pid, taken = os.getpid(), iter(range(sys.maxsize))

    def kill(*_):
        (os.killpg if moment.whole_group else os.kill)(pid, moment.signal_number)

    def on_event(event, details):
        is_write = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(details[0], int)
        subject = (
            ascii(details[1] if event == "subprocess.Popen" else details[:1]) if is_write or event in _STEPS else None
        )
        if subject is None or "__pycache__" in subject or os.getpid() != pid:
            return
        step = next(taken)
        if moment is None or step <= moment.step:
            os.write(log, f"{event} {subject}\n".encode())
        if moment is None or step < moment.step:
            return
        if step > moment.step:
            # The file was too short to tear. The limit must not reach the processes that the command starts.
            if moment.torn_at is not None:
                kill()
        elif moment.torn_at is not None and is_write:
            signal.signal(signal.SIGXFSZ, kill)
            resource.setrlimit(resource.RLIMIT_FSIZE, (moment.torn_at, moment.torn_at))
        elif moment.delay_s:
            threading.Timer(moment.delay_s, kill).start()
        else:
            kill()

    fsync = os.fsync

    def announced_fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            sys.audit("os.fsync", descriptor)
        fsync(descriptor)

    os.fsync = announced_fsync
    sys.addaudithook(on_event)


if __name__ == "__main__":
    log, moment = sys.argv.pop(1), json.loads(sys.argv.pop(1), object_hook=lambda fields: SimpleNamespace(**fields))
    # As on a terminal: what the command has said must not die in a buffer.
    sys.stdout.reconfigure(line_buffering=True)
    _watch_steps(moment, os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    main()
