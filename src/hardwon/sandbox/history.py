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


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str
    message: str


@dataclass(frozen=True)
class Repository:
    root: Path

    def commits(self, paths: list[str], since: str | None) -> list[Commit]:
        """The newest first, without merges. `since` is a revision or a date."""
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
        try:
            found = self._git(
                "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
            )
        except (Fault, ValueError):
            return None
        return found.decode().strip()

    def changed_files(self, old: str, new: str) -> list[str]:
        return names_in(self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new))

    def files_of(self, commit: str, names: list[str]) -> Change:
        """Those that the commit lacks are deletions."""
        wanted, files = set(names), dict[str, File | None].fromkeys(names)
        for entry in self._git("ls-tree", "-r", "-z", "--full-tree", self.required(commit)).split(b"\0")[:-1]:
            about, _, name = entry.partition(b"\t")
            mode, kind, blob = about.decode().split()
            if kind == "blob" and os.fsdecode(name) in wanted:
                files[os.fsdecode(name)] = File(self._git("cat-file", "blob", blob), cast(Mode, mode))
        return Change(files)

    def check_out(self, commit: str, folder: Path) -> list[str]:
        """Its files alone, through an index of our own."""
        index = folder.with_name(f"index-{secrets.token_hex(4)}")
        whole = "-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "-c", "core.autocrlf=false"
        try:
            git(self.root, *whole, "read-tree", self.required(commit), own=False, index=index)
            git(
                self.root,
                *whole,
                "checkout-index",
                "--all",
                "--force",
                f"--prefix={folder}/",
                own=False,
                index=index,
            )
            names = names_in(git(self.root, "ls-files", "-z", own=False, index=index))
        finally:
            index.unlink(missing_ok=True)
        return [name for name in names if (folder / name).is_symlink() or (folder / name).is_file()]

    def required(self, commit: str) -> str:
        if not (found := self.resolve(commit)):
            raise InputError(
                f"{self.root} has no commit {commit[:40]}. Run it in the cases' repository, fully fetched."
            )
        return found

    def _git(self, *arguments: str) -> bytes:
        return git(self.root, *arguments, own=False)
