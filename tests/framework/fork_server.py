"""Does the imports once, and then forks a process that acts as `python -m MODULE` for each request.

Run by path. `warm.py` starts it and makes the requests.
"""

import atexit
import fcntl
import gc
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

_IDLE_S = 60


def serve(listener):
    """Returns in each child, with its connection. Ends when it has been idle for long, or its socket is removed."""
    address, last_use = Path(listener.getsockname()), time.monotonic()
    listener.settimeout(1)
    is_listed = True
    while True:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            if not is_listed or not address.exists():
                os._exit(0)
            if time.monotonic() - last_use > _IDLE_S:
                # Whoever has connected by now is still served.
                address.unlink()
                is_listed = False
            continue
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        last_use = time.monotonic()


def start(connection):
    """Returns in the requested process. Its parent stays behind, to report how it ends."""
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 16)
    with connection, connection.makefile("rw") as channel:
        request = json.loads(channel.readline())
        if child := os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=channel, flush=True)
            os._exit(0)
        if request["new_session"]:
            os.setsid()
        print(os.getpid(), file=channel, flush=True)
    _renumber(descriptors, request["descriptors"])
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        # Each remembers what kind of file it was opened on.
        old = getattr(sys, name)
        new = os.fdopen(number, old.mode, 1, old.encoding, old.errors, closefd=False)
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    sys.path[:0] = request["path"]
    sys.argv = request["argv"]


def run(module):
    """Like the interpreter, but without taking the modules apart at the end."""
    code = 0
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as end:
        code = int(end.code or 0)
    except BaseException:
        traceback.print_exc()
        code = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _renumber(descriptors, numbers):
    out_of_the_way = [fcntl.fcntl(one, fcntl.F_DUPFD, max(numbers) + 1) for one in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, number in zip(out_of_the_way, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)


if __name__ == "__main__":
    # The shell that started this process has made it ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    runpy.run_path(str(Path(__file__).with_name("warm.py")))["prepare"](sys.argv[2])
    # Or each child's first collection would touch, and so copy, every imported object.
    gc.freeze()
    start(serve(socket.socket(fileno=int(sys.argv[1]))))
    run(sys.argv[0])
