"""Does the imports once, and then forks a process that acts as a new `python` for each request.

Run by path. `warm.py` starts it and makes the requests.
"""

import atexit
import fcntl
import gc
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_IDLE_S = 600


def serve(listener):
    """Returns in each child, with its connection. Ends when it has been idle for long, or its socket is removed."""
    address, last_use = Path(listener.getsockname()), time.monotonic()
    listener.settimeout(1)
    is_listed, waiting = True, {}

    def report_ends(*_):
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with suppress(KeyError, OSError), waiting.pop(ended[0]) as asker:
                    asker.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, report_ends)
    while True:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            if not waiting and not (is_listed and address.exists()):
                os._exit(0)
            if not waiting and time.monotonic() - last_use > _IDLE_S:
                # Whoever has connected by now is still served.
                address.unlink()
                is_listed = False
            continue
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        else:
            waiting[child], last_use = connection, time.monotonic()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        if child == 0:
            for inherited in (listener, *waiting.values()):
                inherited.close()
            return connection


def start(connection):
    """Takes on the requested streams, folder and variables. Returns the interpreter's arguments."""
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 16)
    with connection, connection.makefile("rw") as channel:
        request = json.loads(channel.readline())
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
    return request["words"]


def run(words, own_entries):
    """Like the interpreter, but without taking the modules apart at the end. `own_entries` are from our PYTHONPATH."""
    sys.orig_argv = [sys.executable, *words]
    is_safe = words[0] == "-P"
    first, *rest = words[is_safe:]
    entries, here = search_path(), [] if is_safe else [str(Path.cwd() if first[0] == "-" else Path(first).parent)]
    added = pkgutil.iter_modules(entry for entry in [*here, *entries] if entry not in own_entries)
    # A new interpreter would not have imported what we did.
    if any(one.name in sys.modules and not _is_imported(one) for one in added):
        os.execv(sys.executable, sys.orig_argv)
    sys.path[:] = dict.fromkeys([*entries, *(entry for entry in sys.path if entry not in own_entries)])
    sys.argv, code = [first, *rest], 0
    try:
        if any(Path(entry, "sitecustomize.py").exists() for entry in entries):
            import_module("sitecustomize")
        sys.path[:0] = here
        if first == "-c":
            exec(sys.argv.pop(1), {"__name__": "__main__"})
        elif first == "-m":
            runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(first, run_name="__main__")
    except SystemExit as end:
        code = int(end.code or 0)
    except BaseException:
        traceback.print_exc()
        code = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def search_path():
    return [str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _is_imported(found):
    """Whether the package of this name that we have is the one that was found."""
    return list(getattr(sys.modules[found.name], "__path__", ())) == [f"{found.module_finder.path}/{found.name}"]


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
    # As in the tests' own process. What is imported lives to the end, and most forks end before they have much garbage.
    gc.set_threshold(50_000)
    runpy.run_path(str(Path(__file__).with_name("warm.py")))["prepare"](sys.argv[2:])
    # Or each child's first collection would touch, and so copy, every imported object.
    gc.freeze()
    own_entries = search_path()
    run(start(serve(socket.socket(fileno=int(sys.argv[1])))), own_entries)
