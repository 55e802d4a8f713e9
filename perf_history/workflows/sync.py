"""`sync`: shares the store through a git branch."""

from perf_history.project.workspace import Workspace
from perf_history.store.parquet import NewerFormatError
from perf_history.store.sync import mirror
from perf_history.store.sync.remote import Remote, check_branch_name
from perf_history.store.sync.sharing import Sharing, SyncResult
from perf_history.system.errors import UserError
from perf_history.system.git import GitError, Repository
from perf_history.system.text import count


def sync_store(project: Workspace, remote_name: str, branch: str, *, fetch_only: bool = False) -> SyncResult:
    check_branch_name(branch)
    store, remote = project.store, Remote.find(remote_name, _home_repository(project))
    store.check_writable()
    result = SyncResult(remote.label, branch)
    try:
        with mirror.opened(store.cache, remote, branch) as copy:
            store.clear_leftovers()
            sharing = Sharing(store, copy, result)
            sharing.fetch()
            if not fetch_only:
                # After fetching, or each wiped runner would push its own copy of a results folder kept in git.
                result.problems += _take_in(project)
                sharing.push()
    except GitError as error:
        stopped = f"The sync with {remote.label} stopped, and nothing is lost. {summary(result)}"
        raise UserError("\n".join([*result.problems, stopped, str(error)])) from None
    if result.commit is None:
        result.notes.append(f"{remote.label} has no branch {branch} yet. The first sync that pushes creates it.")
    return result


def summary(result: SyncResult) -> str:
    return f"Fetched {count(result.fetched, 'file')} and pushed {result.pushed:,} ({result.remote}, {result.branch})."


def _home_repository(project: Workspace) -> Repository | None:
    """Results belong with the configuration, which may measure a clone of somebody else's code."""
    try:
        return Repository.containing(project.settings.folder)
    except GitError:
        return project.repository_if_any()


def _take_in(project: Workspace) -> list[str]:
    try:
        return project.asv_results.pull()
    except NewerFormatError as error:
        return [f"asv's results were not taken in. {error}"]
