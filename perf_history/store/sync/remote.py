"""Where a store is shared, and how git gets there."""

import base64
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from perf_history.system.errors import UserError, suggestion
from perf_history.system.git import GitError, Repository, Setting, run_git, settings_of

# What the remote is called in our own repository, whose commands then need not spell out a URL with a password.
NAME = "perf-history-store"
_TRANSPORT_KEY = re.compile(r"(http|credential|url|ssh|protocol|user)\.|core\.(sshcommand|askpass|gitproxy)$")
_REMOTE_KEYS = ("proxy", "proxyauthmethod", "uploadpack", "receivepack")
_USER_AND_PASSWORD = re.compile(r"(?<=://)\S*@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]+")
_HIDDEN = "***"
# Hiding a shorter word, such as the user `git`, would garble messages and protect nothing.
_SHORTEST_SECRET = 4


@dataclass(frozen=True)
class Remote:
    label: str  # fit to print
    is_folder: bool
    start: Path  # where git runs, since settings such as `ssh -i deploy_key` may name files from there
    # git's settings that reach it, from the project's repository. They may hold credentials.
    settings: tuple[Setting, ...] = field(repr=False)

    @classmethod
    def find(cls, name: str, repository: Repository | None) -> "Remote":
        """`name` is one of the repository's remotes, a URL or a folder."""
        settings = settings_of(repository.root) if repository else []
        urls = [value for key, value in settings if key == f"remote.{name}.url"]
        push_urls = [value for key, value in settings if key == f"remote.{name}.pushurl"]
        if not urls and (not name or (_is_path(name) and not Path(name).expanduser().is_dir())):
            remotes = repository.text("remote").split() if repository else []
            advice = suggestion(name, remotes) if remotes else "Give the URL or the path of a git repository."
            raise UserError(f"{_without_credentials(name)!r} is no git remote, URL or folder. {advice}")
        base = repository.root if repository and urls else Path.cwd()
        url, push_url = (_anchored(given[0], base) for given in (urls or [name], push_urls or urls or [name]))
        ours = [(f"remote.{NAME}.url", url), (f"remote.{NAME}.pushurl", push_url)][: 2 if push_urls else 1]
        for option in _REMOTE_KEYS:
            ours += [(f"remote.{NAME}.{option}", value) for key, value in settings if key == f"remote.{name}.{option}"]
        return cls(
            label=_without_credentials(name),
            is_folder=push_url.startswith(("/", "file://")),
            start=repository.root if repository else Path.cwd(),
            settings=(*((key, value) for key, value in settings if _TRANSPORT_KEY.match(key)), *ours),
        )

    def redacted(self, message: str) -> str:
        """git hides some credentials in its messages, but a server, a proxy or a malformed URL can bring them back."""
        message = _without_credentials(message)
        for secret in sorted(self._secrets(), key=len, reverse=True):
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", _HIDDEN, message)
        return message

    def _secrets(self) -> set[str]:
        logins, words = [], []
        for key, value in self.settings:
            logins += [login.removesuffix("@") for login in _USER_AND_PASSWORD.findall(f"{key} {value}")]
            if key.endswith(".extraheader") and value.strip():
                words.append(value.split()[-1])
                with suppress(ValueError):
                    logins.append(base64.b64decode(words[-1]).decode())
        for login in logins:
            user, _, password = login.partition(":")
            # As HTTP sends it. A token may stand in the user's place, and a password may hold what ends one.
            words.append(base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode())
            words += [password, *re.split(r"[:@/?#]", login)]
        return {form for word in words for form in (word, unquote(word)) if len(form) >= _SHORTEST_SECRET}


def check_branch_name(branch: str) -> None:
    with suppress(GitError):
        if not branch.startswith(("-", "refs/")) and branch != "HEAD":
            run_git(Path(os.sep), "check-ref-format", f"refs/heads/{branch}")
            return
    raise UserError(f"--branch: {branch!r} is not a name for a git branch.")


def _is_path(location: str) -> bool:
    """git's rule: anything else has a colon before its first slash."""
    return not re.match(r"[^/]*:", location)


def _anchored(location: str, base: Path) -> str:
    return str(base / Path(location).expanduser()) if _is_path(location) else location


def _without_credentials(text: str) -> str:
    return _QUERY.sub(rf"\1{_HIDDEN}", _USER_AND_PASSWORD.sub(f"{_HIDDEN}@", text))
