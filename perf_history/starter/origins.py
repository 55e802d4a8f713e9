"""Where a project lies on the web, and where its workflows can install perf-history from."""

import json
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from perf_history.system.errors import UserError
from perf_history.system.git import Repository

_HOSTED = re.compile(r"(?:(?:https?|ssh)://(?:[^/]*@)?|[^/@:]+@)(?P<host>[\w.-]+)(?::\d+(?=/))?[:/](?P<path>[\w./~-]+)")


def commit_url(repository: Repository) -> str | None:
    """For the hosts whose pages we know."""
    hosted = _HOSTED.fullmatch(_origin(repository))
    if hosted and hosted["host"] in ("github.com", "gitlab.com", "gitee.com", "codeberg.org"):
        return f"https://{hosted['host']}/{hosted['path'].strip('/').removesuffix('.git')}/commit/"
    return None


def checked_source(url: str) -> str:
    if not re.fullmatch(r"[a-z+]+://\S+", url):
        raise UserError(
            "--source takes a URL, such as git+https://HOST/PATH@COMMIT or a wheel's. "
            "perf-history is not on PyPI, so a bare name could install somebody else's code."
        )
    if _public(url) != url:
        raise UserError("--source holds a login or a query, and would be committed. Give the URL without them.")
    return url


def own_source() -> str | None:
    """The URL that this copy was installed from, or that its clone came from, pinned to the commit."""
    with suppress(metadata.PackageNotFoundError, ValueError, KeyError, UserError):
        record = json.loads(metadata.distribution("perf-history").read_text("direct_url.json") or "{}")
        url, commit = record["url"], record.get("vcs_info", {}).get("commit_id")
        if url.startswith("file:"):
            return _clone_source(Path(unquote(urlsplit(url).path)), commit or "HEAD")
        return _public(f"git+{url}@{commit}" if commit else url)
    return None


def _clone_source(folder: Path, revision: str) -> str | None:
    # A wheel, or an unpacked copy, may lie in some other project's repository.
    if not (folder / ".git").exists():
        return None
    clone = Repository(folder)
    origin, commit = _origin(clone), clone.resolve(revision).hash
    is_pushed = clone.text("branch", "--remotes", "--contains", commit, "--list", "origin/*")
    if not is_pushed or not (hosted := _HOSTED.fullmatch(origin)):
        return None
    # Runners seldom have an SSH key.
    url = _public(origin) if origin.startswith("http") else f"https://{hosted['host']}/{hosted['path'].lstrip('/')}"
    return f"git+{url}@{commit}"


def _origin(repository: Repository) -> str:
    return repository.text("config", "--default", "", "remote.origin.url").strip()


def _public(url: str) -> str:
    """SSH's user `git` is no secret."""
    return re.sub(r"(?<=://)(?!git@)[^/]*@|\?[^#]*", "", url)
