"""Reading the user's git history. Nothing here writes to their repository."""

import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from hardwon.core.errors import Fault, InputError
from hardwon.sandbox.change import Change, File, Mode
from hardwon.sandbox.git import git, names_in

_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ][\d:+Z-]+)?|yesterday|(?:\d+|last)[ .](?:hour|day|week|month|year)s?(?:[ .]ago)?"
)
_VERBATIM = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.autocrlf=false")


@dataclass(frozen=True)
class Commit:
    """A commit that has exactly one parent."""

    id: str
    parent: str
    message: str


@dataclass(frozen=True)
class Repository:
    """The user's git repository."""

    root: Path

    def commits(self, paths: list[str], since: str | None) -> list[Commit]:
        """Return the commits to `paths` since a revision or a date, newest first and without merges."""
        start = since and self.resolve(since)
        if since and not start and not _DATE.fullmatch(since):
            raise InputError(
                f"--since {since!r} is no revision, and no date such as 2026-01-31 or '3 months ago'."
            )
        limits = [f"{start}..HEAD"] if start else ["HEAD", *([f"--since={since}"] if since else [])]
        log = self._git(
            "log", "-z", "--no-merges", "--no-show-signature", "--format=%H %P%n%B", *limits, "--", *paths
        )
        entries = (
            re.match(r"(?s)(\w+) (\w+)\n(.*)", entry) for entry in log.decode(errors="replace").split("\0")
        )
        return [Commit(entry[1], entry[2], entry[3].strip()) for entry in entries if entry]

    def resolve(self, revision: str) -> str | None:
        """Return the id of the commit that a revision names, or None."""
        try:
            found = self._git(
                "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
            )
        except (Fault, ValueError):
            return None
        return found.decode().strip()

    def changed_files(self, old: str, new: str) -> list[str]:
        """Return the files that differ between two commits."""
        return names_in(self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new))

    def files_of(self, commit: str, names: list[str]) -> Change:
        """Return these files as a commit has them. Those that it lacks become deletions."""
        wanted, files = set(names), dict[str, File | None].fromkeys(names)
        for entry in self._git("ls-tree", "-r", "-z", "--full-tree", self.required(commit)).split(b"\0")[:-1]:
            about, _, name = entry.partition(b"\t")
            mode, kind, blob = about.decode().split()
            if kind == "blob" and os.fsdecode(name) in wanted:
                files[os.fsdecode(name)] = File(self._git("cat-file", "blob", blob), cast(Mode, mode))
        return Change(files)

    def check_out(self, commit: str, folder: Path) -> list[str]:
        """Write a commit's files into `folder`, and return their names. The user's index is not touched."""
        index = folder.with_name(f"index-{secrets.token_hex(4)}")
        try:
            self._git(*_VERBATIM, "read-tree", self.required(commit), index=index)
            self._git(*_VERBATIM, "checkout-index", "--all", "--force", f"--prefix={folder}/", index=index)
            names = names_in(self._git("ls-files", "-z", index=index))
        finally:
            index.unlink(missing_ok=True)
        return [name for name in names if (folder / name).is_symlink() or (folder / name).is_file()]

    def required(self, commit: str) -> str:
        """Return the id of a commit. Raises `InputError` if the repository does not have it."""
        if not (found := self.resolve(commit)):
            raise InputError(
                f"{self.root} has no commit {commit[:40]}. Run it in the cases' repository, fully fetched."
            )
        return found

    def _git(self, *arguments: str, index: Path | None = None) -> bytes:
        return git(self.root, *arguments, user_config=True, index=index)
