"""A real, throwaway git repository, and the real commands run inside it."""

import json
import os
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.framework import warm


def run_module(module, *arguments, cwd, env=None):
    return warm.run(["-m", module, *map(str, arguments)], [module], cwd, {**os.environ, **(env or {})})


class ScratchRepository:
    def __init__(self, root: Path):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    @property
    def store(self):
        return self.root / ".perf-history" / "store"

    def git(self, *arguments, env=None):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        done = subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Writes each file: text is dedented, a dict becomes JSON, and None deletes."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(content) if isinstance(content, dict) else textwrap.dedent(content))

    def commit(self, message, files=None, date=None):
        self.write(files or {})
        self.git("add", "-A")
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else None
        self.git("commit", "-q", "--allow-empty", "-m", message, env=dates)
        return self.git("rev-parse", "HEAD")

    def perf_history(self, *arguments, exit_code=0, env=None):
        return self._run("perf_history", arguments, exit_code, env)

    def at_once(self, *commands, env=None):
        with ThreadPoolExecutor(len(commands)) as pool:
            return list(pool.map(lambda arguments: self.perf_history(*arguments, env=env), commands))

    def json(self, *arguments, exit_code=0, env=None):
        return json.loads(self.perf_history(*arguments, "--json", exit_code=exit_code, env=env).stdout)

    def asv(self, *arguments, exit_code=0, env=None):
        return self._run("asv", arguments, exit_code, env)

    def _run(self, module, arguments, exit_code, env):
        done = run_module(module, *arguments, cwd=self.root, env=env)
        assert done.returncode == exit_code, f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done
