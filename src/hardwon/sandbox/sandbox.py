"""Where model-written code runs: bubblewrap, a command prefix of the user's, or nothing at all."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hardwon.core.errors import InputError
from hardwon.core.text import one_line
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.mounts import SYSTEM, borrowing, interpreter, outermost, readable
from hardwon.sandbox.process import Finished, run_command

_MAX_MEMORY = 4 * 2**30
_MAX_FILE_SIZE = 2 * 2**30
_MAX_ARGUMENTS_IN_LINE = 100
"""More arguments than these go into a file, since a shell line has a limit."""

# The data limit, unlike that on address space, lets Node, Go and Java reserve what they never use.
_LIMITS = f"ulimit -d {_MAX_MEMORY >> 10} 2>/dev/null; ulimit -f {_MAX_FILE_SIZE >> 9} 2>/dev/null; "
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
_PASSED_VARIABLES = re.compile(
    r"PATH|HOME|USER|LANG|LANGUAGE|LC_\w+|TZ|TERM|CI|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(?:ROOT|VERSION)|PYTHONPATH"
    r"|DJANGO_SETTINGS_MODULE|NODE_(?:PATH|ENV|OPTIONS)|JAVA_HOME|LD_LIBRARY_PATH"
    r"|GO(?:ROOT|PATH|FLAGS|MODCACHE|TOOLCHAIN)|CGO_ENABLED|CARGO_HOME|RUSTUP_(?:HOME|TOOLCHAIN)|RUSTFLAGS"
)
_SECRET = re.compile(r"(?i)key|token|secret|passw|credential|auth|^HARDWON_")
_PRIVATE = (
    "/etc/shadow",
    "/etc/gshadow",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/pip.conf",
    "/etc/environment",
)
_BUILD_CACHE = "/tmp/.build-cache"
_TOOL_SETTINGS = {
    # A cold build of Go's standard library, or of a crate's dependencies, takes longer than most tests.
    "GOCACHE": f"{_BUILD_CACHE}/go",
    "CARGO_BUILD_BUILD_DIR": f"{_BUILD_CACHE}/cargo/{{workspace-path-hash}}",
    # With these, a missing dependency is reported at once, and not after minutes of retries.
    "GOPROXY": "off",
    "CARGO_NET_OFFLINE": "true",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))
_NO_SANDBOX = "Or give --sandbox a command prefix, or `none` to run model-written code with your own rights."
_INSIDE_CODEX = "This command runs inside Codex's sandbox. Ask the user for approval to run it outside."
_ON_MACOS = (
    "The default sandbox, bubblewrap, exists only on Linux. On macOS, give --sandbox a command prefix, "
    "such as `docker run --rm -i --network none -v {dir}:{dir} IMAGE`, or `none` to run model-written code "
    "with your own rights. docs/reference/runs.md has recipes for Docker and for sandbox-exec."
)
_UNDER_APPARMOR = (
    "AppArmor denies it user namespaces, as it does by default on Ubuntu 24.04. To allow them to bubblewrap "
    "alone, run `sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo systemctl reload apparmor`."
)
_IN_A_CONTAINER = "This is a container that does not allow user namespaces. Run Hardwon outside it."


@dataclass(frozen=True)
class Sandbox:
    """Runs model-written code without the user's keys and, in bubblewrap, without their files and network."""

    kind: str
    """`bubblewrap`, `none`, or a command prefix in which `{dir}` stands for the work copy."""
    mounts: Sequence[Path] = ()
    """Further paths that bubblewrap shows, read-only."""
    hidden: Sequence[Path] = ()
    """Paths that stay hidden even if they lie inside a mounted one."""
    variables: Sequence[str] = ()
    """The names of further environment variables that the code gets, even if they look like secrets."""

    @classmethod
    def choose(
        cls,
        kind: str | None,
        mounts: Sequence[str] = (),
        hidden: Sequence[Path] = (),
        variables: Sequence[str] = (),
    ) -> "Sandbox":
        """Return the sandbox that `--sandbox` names. Raises `InputError` if it cannot start."""
        kind = "bubblewrap" if (kind := (kind or "").strip()) in ("", "bwrap", "auto") else kind
        if kind == "bubblewrap":
            _require_bubblewrap()
        elif kind != "none" and not shutil.which(kind.split()[0]):
            raise InputError(
                f"--sandbox is bubblewrap, none or a command prefix, and {kind!r} is no command."
            )
        elif kind != "none":
            _require_prefix(kind)
        paths = [Path(mount).expanduser().absolute() for mount in mounts]
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"--mount {missing[0]} does not exist.")
        for name in variables:
            _require_variable(name)
        return cls(kind, paths, [path.resolve() for path in hidden], variables)

    @property
    def mounts_the_original(self) -> bool:
        """Whether a copy appears at the project's own path, with the borrowed folders mounted in it."""
        return self.kind == "bubblewrap"

    @property
    def is_prefix(self) -> bool:
        """Whether it is the user's command prefix, which may lead into a container."""
        return self.kind not in ("bubblewrap", "none")

    def for_project(self, root: Path, borrowed: Sequence[str], check: str) -> "Sandbox":
        """Return this sandbox with the tools mounted that a project and its check need."""
        needed = readable(root, borrowed, check) if self.mounts_the_original else []
        return replace(self, mounts=outermost([*needed, *self.mounts]))

    async def run(self, command: str, copy: Copy, *, timeout: float, stdin: str = "") -> Finished:
        """Run a shell command in a work copy."""
        line, environment = self.command_line(command, copy)
        finished = await run_command(line, stdin, timeout=timeout, cwd=copy.cwd, env=environment)
        if self.kind == "bubblewrap" and finished.stderr.startswith("bwrap: ") and not finished.stdout:
            stderr = f"The sandbox could not start. {finished.stderr}"
            return replace(finished, stderr=stderr, sandbox_failed=True)
        return finished

    def command_line(self, command: str, copy: Copy) -> tuple[str, Mapping[str, str]]:
        """Return the shell line and the environment that run `command` in a copy.

        In bubblewrap the copy appears at the project's own path, so editable installs run the copy's code.
        """
        if self.kind != "bubblewrap":
            return self._prefixed(copy.rewrite_paths(command), copy.path, copy.cwd, copy.environment())
        root = copy.original.root
        arguments = ["--bind", str(copy.cache), _BUILD_CACHE, "--bind", str(copy.path), str(root)]
        folders = [root / name for name in copy.original.borrowed]
        borrowed = [word for folder in folders for word in (*borrowing(folder), *self._hiding_in(folder))]
        for name, value in _TOOL_SETTINGS.items():
            arguments += [] if name in self.variables else ["--setenv", name, value]
        if len(borrowed) < _MAX_ARGUMENTS_IN_LINE:
            return self._in_bubblewrap(command, [*arguments, *borrowed], root / copy.within)
        if not (listed := copy.path.with_name(".mounts")).exists():  # Another command may be reading it.
            listed.write_bytes(b"".join(os.fsencode(word) + b"\0" for word in borrowed))
        line, environment = self._in_bubblewrap(command, [*arguments, "--args", "9"], root / copy.within)
        return f"{line} 9<{shlex.quote(str(listed))}", environment

    def command_in(self, folder: Path, command: str) -> tuple[str, Mapping[str, str]]:
        """Return the shell line and the environment for code that needs only `folder` and our Python."""
        if self.kind != "bubblewrap":
            return self._prefixed(command, folder, folder, _passed_variables())
        python = interpreter()
        # The project may lie in a folder of the system, such as /usr/src/app.
        around = [] if any(path.is_relative_to(Path.cwd()) for path in map(Path, SYSTEM)) else [Path.cwd()]
        shown = replace(self, mounts=outermost([*python, *self.mounts]))
        return shown._in_bubblewrap(command, ["--bind", str(folder), str(folder)], folder, around)

    def _hiding_in(self, folder: Path) -> list[str]:
        """Return the arguments that cover the hidden paths inside a mounted folder."""
        real, arguments = folder.resolve(), []
        for path in outermost(path for path in self.hidden if path.is_relative_to(real) and path.exists()):
            shown = str(folder / path.relative_to(real))
            arguments += ["--tmpfs", shown] if path.is_dir() else ["--ro-bind", os.devnull, shown]
        return arguments

    def _prefixed(
        self, command: str, folder: Path, cwd: Path, variables: Mapping[str, str]
    ) -> tuple[str, Mapping[str, str]]:
        prefix = "" if self.kind == "none" else self.kind.replace("{dir}", shlex.quote(str(folder)))
        script = f"cd {shlex.quote(str(cwd))} || exit; {_LIMITS}{command}"
        environment = {name: value for name, value in variables.items() if not _SECRET.search(name)}
        return f"{prefix} sh -c {shlex.quote(script)}", environment | self._named(variables)

    def _in_bubblewrap(
        self, command: str, writable: Sequence[str], cwd: Path, emptied: Sequence[Path] = ()
    ) -> tuple[str, Mapping[str, str]]:
        arguments = ["bwrap", *_ISOLATION, *_system_mounts(), "--tmpfs", "/tmp"]
        for folder in outermost({Path.home(), *emptied} - {Path("/")}):
            arguments += ["--tmpfs", str(folder)]
        for path in self.mounts:
            # Behind a link, a hidden path has a second name.
            covers = self._hiding_in(path) if path != path.resolve() else []
            arguments += ["--ro-bind-try", str(path), str(path), *covers]
        for path in [*map(Path, _PRIVATE), *self.hidden]:
            shown = any(path.is_relative_to(folder) for folder in [*map(Path, SYSTEM), *self.mounts])
            if shown and os.access(path, os.R_OK):
                arguments += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
        arguments += [*writable, "--remount-ro", "/", "--chdir", str(cwd), "/bin/sh", "-c", _LIMITS + command]
        return f"exec {shlex.join(arguments)}", _passed_variables() | self._named(os.environ)

    def _named(self, rewritten: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that the user passes in, with their values from `rewritten` if it has them."""
        return {name: rewritten.get(name, os.environ.get(name, "")) for name in self.variables}


def _passed_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _PASSED_VARIABLES.fullmatch(name)}


def _system_mounts() -> list[str]:
    arguments = ["--proc", "/proc", "--dev", "/dev"]
    for path in map(Path, SYSTEM):
        option, source = ("--symlink", path.readlink()) if path.is_symlink() else ("--ro-bind-try", path)
        arguments += [option, str(source), str(path)]
    return arguments


def _require_variable(name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name):
        # A value may be a secret, so it is not repeated.
        raise InputError(
            "--env takes the name of a variable, without a value: `NAME=VALUE hardwon ... --env NAME`."
        )
    if name not in os.environ:
        raise InputError(f"--env {name} names a variable that is not set. Export it first.")


def _require_prefix(prefix: str) -> None:
    with tempfile.TemporaryDirectory(prefix="hardwon-") as folder:
        line = f"{prefix.replace('{dir}', shlex.quote(folder))} sh -c 'echo started'"
        probe = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if b"started" not in probe.stdout:
        reason = one_line(probe.stderr.decode(errors="replace"), 300) or f"status {probe.returncode}"
        raise InputError(f"The sandbox `{prefix}` cannot start a shell ({reason}).")


def _require_bubblewrap() -> None:
    if sys.platform == "darwin":
        raise InputError(_ON_MACOS)
    if not shutil.which("bwrap"):
        raise InputError(f"The sandbox needs bubblewrap: install the package of that name. {_NO_SANDBOX}")
    probe = subprocess.run(
        ["bwrap", *_ISOLATION, *_system_mounts(), "/bin/sh", "-c", ":"], capture_output=True, check=False
    )
    if probe.returncode:
        reason = one_line(probe.stderr.decode(errors="replace"), 300)
        raise InputError(f"bubblewrap cannot start here ({reason}). {_remedy()}")


def _remedy() -> str:
    """Return what the user can do on this system if bubblewrap is installed and cannot start."""
    if any(name.startswith("CODEX_SANDBOX") for name in os.environ):
        return _INSIDE_CODEX
    # A container sees its host's AppArmor switch, and cannot load a profile.
    if any(file.exists() for file in _CONTAINER_MARKS):
        return f"{_IN_A_CONTAINER} {_NO_SANDBOX}"
    with contextlib.suppress(OSError):
        if _APPARMOR_SWITCH.read_text().strip() == "1":
            return f"{_UNDER_APPARMOR} {_NO_SANDBOX}"
    return f"It needs user namespaces. {_NO_SANDBOX}"
