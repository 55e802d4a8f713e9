"""Finds the configuration, the store and the repository that a command works on."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from perf_history.settings import Settings, find_config, read_settings, settings_from_mapping
from perf_history.store.folder import Store
from perf_history.system.errors import UserError
from perf_history.system.git import Repository


@dataclass(frozen=True)
class Workspace:
    settings: Settings  # asv's and our defaults when there is no configuration
    store: Store
    # False for a bare `--store`: the asv results around the current folder may belong to another store.
    takes_in_asv_results: bool

    @classmethod
    def open(
        cls, config: Path | None, store: Path | None, *, measures: bool = False, needs_store: bool = True
    ) -> "Workspace":
        path = config or find_config(Path.cwd())
        if path is not None:
            settings = read_settings(path)
        elif not measures and (store is not None or not needs_store):
            settings = settings_from_mapping({}, Path.cwd() / "asv.conf.json")
        else:
            other_way = "" if measures else ", or a store with --store"
            raise UserError(f"No asv.conf.json in {Path.cwd()} or above it. Name one with --config{other_way}.")
        takes_in = needs_store and (measures or config is not None or store is None)
        return cls(settings, Store(store.resolve() if store else settings.store), takes_in)

    def with_limits(self, threshold: float | None, min_delta_us: float | None) -> "Workspace":
        """This project with the limits given on the command line."""
        limits = self.settings.limits.with_defaults(threshold, min_delta_us)
        return replace(self, settings=replace(self.settings, limits=limits))

    def repository(self) -> Repository:
        """The repository that `repo` names. A URL must name the one that holds the configuration, or its twin."""
        local = self.settings.folder / self.settings.repo
        if local.is_dir():
            return Repository.containing(local)
        around = Repository.containing(self.settings.folder)
        # By the last name alone, which a fork shares.
        names = map(_last_name, [around.root.name, *around.text("remote", "--verbose").split()[1::3]])
        if _last_name(self.settings.repo) not in names:
            raise UserError(
                f"{self.settings.path}: `repo` is {self.settings.repo}, which is neither a folder nor the repository "
                "around this file. Clone it, and set `repo` to the clone's path."
            )
        return around

    def repository_if_any(self) -> Repository | None:
        try:
            return self.repository()
        except UserError:
            return None

    def branch_tip(self, repository: Repository) -> str:
        """The first of asv's `branches`, or its remote twin in a CI clone, or else HEAD."""
        branch = self.settings.branch
        names = [branch, f"origin/{branch}"] if branch else []
        return next((name for name in names if repository.find(name)), "HEAD")


def _last_name(location: str) -> str:
    return re.split("[/:]", location.rstrip("/"))[-1].removesuffix(".git").lower()
