"""Starts commands and their measuring servers by forking a process that has done their imports.

Importing is most of what a short command costs. A fork is still a process of its own, with its own arguments, folder,
environment and exit code. A test of how a process starts, is interrupted or dies uses `subprocess`, and then nothing
below it is forked from here either. `--cold-starts` turns all this off.

A fork gets its PYTHONPATH, and runs a `sitecustomize` there, after the imports. Only a folder that holds another copy
of an installed module needs a fork server of its own.

Run by path, it stands for `python -m perf_history` in a script. It has no assertions: PYTEST_DONT_REWRITE.
"""

import fcntl
import hashlib
import json
import os
import pkgutil
import re
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

FOLDER_VARIABLE = "PERF_HISTORY_TEST_SOCKETS"
# Modules that a test's measuring servers may find imported, besides those that its project is seen to need.
IMPORTS_VARIABLE = "PERF_HISTORY_TEST_IMPORTS"
# Set for a command whose measuring servers must be its own children.
ALONE_VARIABLE = "PERF_HISTORY_TEST_ALONE"
COMMAND, SERVER = "perf_history", "perf_history.measure.processes.server"
_PYTEST_RUNNER = "perf_history.measure.suites.pytest_.runner"
# They run when imported, or bring in Ray or all of asv.
_NOT_PRELOADED = re.compile(r"\.(__main__|ray_\w+|env|asv_launcher)$")
# Read while Python starts or a library loads, so each setting of them gets a fork server of its own.
_READ_EARLY = re.compile(r"(PYTHON|LANG|LC_|TZ|LD_|MALLOC_|GLIBC_|OMP_|OPENBLAS_|MKL_|ARROW_|TORCH).*")
_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_INTERPRETER = """#!/bin/sh
case "$1 $2 $3" in "-m perf_history "* | "-P -m perf_history") exec {python} -I -S {us} {python} "$@" ;; esac
exec {python} "$@"
"""


class Fork:
    """As much of a `Popen` as its callers need. `descriptors` maps each number in the child to one of ours."""

    def __init__(self, words, imports, descriptors, cwd, env, *, new_session=False):
        self._connection, log = _connect(imports, env)
        self._channel = self._connection.makefile("rw")
        request = {"words": list(map(str, words)), "descriptors": list(descriptors), "cwd": cwd, "env": env}
        try:
            socket.send_fds(self._connection, [b"."], list(descriptors.values()))
            print(json.dumps({**request, "new_session": new_session}, default=str), file=self._channel, flush=True)
            self.pid, self.returncode = int(self._channel.readline()), None
        except (ConnectionError, ValueError):
            raise RuntimeError(f"the fork server failed:\n{log.read_text()}") from None

    def wait(self, timeout=None):
        if self.returncode is None:
            with self._connection, self._channel:
                self._connection.settimeout(timeout)
                try:
                    self.returncode = int(self._channel.readline())
                except TimeoutError:
                    os.kill(self.pid, signal.SIGKILL)
                    raise
        return self.returncode


def start(words, imports, streams, cwd, env, *, new_session=False):
    """Like `subprocess.Popen` for Python with these arguments. `streams` are its input, output and errors."""
    if FOLDER_VARIABLE in env:
        descriptors = dict(enumerate(file.fileno() for file in streams))
        return Fork(words, imports, descriptors, Path(cwd).resolve(), env, new_session=new_session)
    files = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
    return subprocess.Popen([sys.executable, *words], cwd=cwd, env=env, start_new_session=new_session, **files)


def run(words, imports, cwd, env, timeout=600):
    """Like `subprocess.run`, with no input and the output as text."""
    with Path(os.devnull).open() as stdin, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        code = start(words, imports, (stdin, out, err), cwd, env).wait(timeout)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(words, code, out.read(), err.read())


def interpreter():
    """A `python` for scripts."""
    return f"{os.environ[FOLDER_VARIABLE]}/python" if FOLDER_VARIABLE in os.environ else sys.executable


def prepare(imports):
    """What a fork server does before its first fork."""
    for name in imports:
        if name == COMMAND:
            _import_commands()
            fork_measuring_servers()
        elif name == SERVER:
            # Not imported, since it is to run as the main module.
            runpy.run_module(SERVER)
            # asv reads each benchmark's source, and the first reading compiles the tokenizer's patterns.
            import_module("inspect").getsource(import_module("json").loads)
        else:
            import_module(name)


def _import_commands():
    for module in pkgutil.walk_packages(import_module(COMMAND).__path__, f"{COMMAND}."):
        if not _NOT_PRELOADED.search(module.name):
            import_module(module.name)
    # Both import more at their first use: Arrow to make a frame, and typer to read a value.
    import_module("pyarrow.pandas_compat")
    with suppress(import_module("typer").BadParameter):
        import_module("perf_history.cli.main").app(["run", "--rounds", "none"], standalone_mode=False)


def fork_measuring_servers():
    """For the rest of this process."""
    from perf_history.measure.processes import scratch

    scratch.subprocess = SimpleNamespace(**{**vars(subprocess), "Popen": _start_process})


def pytest_addoption(parser):
    parser.addoption("--cold-starts", action="store_true", help="start every command in a new interpreter")


def pytest_configure(config):
    # The workers of xdist share the servers of the process that started them.
    if not hasattr(config, "workerinput"):
        os.environ.pop(FOLDER_VARIABLE, None)
        if not config.option.cold_starts:
            _open_folder(config)
    if FOLDER_VARIABLE in os.environ:
        fork_measuring_servers()


def _open_folder(config):
    # Not under pytest's own folder: a socket's path is limited to 107 bytes.
    folder = tempfile.TemporaryDirectory(prefix="forks-", dir="/tmp", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    os.environ[FOLDER_VARIABLE] = folder.name
    installed = pkgutil.iter_modules(entry for entry in sys.path if Path(entry).resolve() != config.rootpath)
    Path(folder.name, "installed").write_text(" ".join([COMMAND, *(module.name for module in installed)]))
    Path(interpreter()).write_text(_INTERPRETER.format(python=shlex.quote(sys.executable), us=shlex.quote(__file__)))
    Path(interpreter()).chmod(0o755)


def _start_process(command, **options):
    env = options["env"] if SERVER in command and command[0] == sys.executable else {}
    if FOLDER_VARIABLE not in env or ALONE_VARIABLE in env:
        return subprocess.Popen(command, **options)
    with Path(os.devnull).open() as stdin:
        streams = [
            one if isinstance(one, int) else one.fileno() for one in (stdin, options["stdout"], options["stderr"])
        ]
        descriptors = {**dict(enumerate(streams)), **{number: number for number in options["pass_fds"]}}
        imports, new_session = _server_imports(env), options["start_new_session"]
        return Fork(command[1:], imports, descriptors, options["cwd"], env, new_session=new_session)


def _server_imports(env):
    """Each makes a process dearer to fork. With a backend such as torch_npu, torch must not be forked."""
    project, imports = Path(env["ASV_CONF_DIR"]), [SERVER]
    if any(b'"pytest"' in path.read_bytes() for path in project.glob("*.conf.json")):
        imports += [_PYTEST_RUNNER, "numpy.random"]
    sources = project.glob("*/*.py")
    uses_torch = any(re.search(rb"^\s*import torch$", path.read_bytes(), re.MULTILINE) for path in sources)
    # A torch.py hides the real one, unless that is loaded already.
    if uses_torch and env.get(_AUTOLOAD) == "0" and not (project / "torch.py").exists():
        imports += ["torch", "numpy.random"]
    return [*imports, *env.get(IMPORTS_VARIABLE, "").split()]


def _connect(imports, env):
    """To the fork server with these imports and variables, which is started if there is none. Gives its log too."""
    folder = Path(env[FOLDER_VARIABLE])
    own = {
        "PYTHONPATH": _kept(env.get("PYTHONPATH", ""), lambda entry: _holds_any(entry, folder / "installed")),
        "LD_LIBRARY_PATH": _kept(env.get("LD_LIBRARY_PATH", ""), os.path.isdir),
    }
    env = {name: value for name, value in {**env, **own, _AUTOLOAD: "0"}.items() if value and name != "TMPDIR"}
    lasting = sorted(item for item in env.items() if _READ_EARLY.fullmatch(item[0]))
    address = folder / hashlib.sha256(ascii((imports, lasting)).encode()).hexdigest()[:16]
    connection = socket.socket(socket.AF_UNIX)
    with ExitStack() as stack:
        fcntl.flock(stack.enter_context(address.with_name("lock").open("w")), fcntl.LOCK_EX)
        if connection.connect_ex(str(address)):
            address.unlink(missing_ok=True)
            listener = stack.enter_context(socket.create_server(str(address), family=socket.AF_UNIX))
            script = Path(__file__).with_name("fork_server.py")
            # Through a shell that leaves it behind, since it may outlive this process.
            subprocess.run(
                ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", script, str(listener.fileno()), *imports],
                pass_fds=[listener.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=stack.enter_context(address.with_suffix(".log").open("w")),
                cwd="/",
                env=env,
            )
            connection.connect(str(address))
    return connection, address.with_suffix(".log")


def _kept(search_path, matters):
    return os.pathsep.join(entry for entry in search_path.split(os.pathsep) if entry.startswith("/") and matters(entry))


def _holds_any(folder, listing):
    names = {path.name.removesuffix(".py") for path in Path(folder).glob("*")}
    return not names.isdisjoint(listing.read_text().split())


if __name__ == "__main__":
    # Without `site`, which would double the time, Python does not know its virtual environment.
    sys.executable, *words = sys.argv[1:]
    sys.exit(start(words, [COMMAND], (sys.stdin, sys.stdout, sys.stderr), Path.cwd(), dict(os.environ)).wait())
