"""Finding the GGUF file for `local` and `local:REPO_OR_FILE`."""

import fcntl
import re
from collections.abc import Callable
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import errors

from hardwon.core.errors import Fault, InputError
from hardwon.core.masking import mask
from hardwon.core.text import one_line
from hardwon.models.local.convert import convert
from hardwon.store.project import user_folder

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

_CONVERTIBLE = re.compile(r"HuggingFaceTB/SmolLM2-[\w.]+-Instruct")
_CHECKPOINT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors"]
_PREFERRED = ("q4_0", "q4_k_m", "q5_k_m", "q8_0")
# The client of the hub's Xet storage raises plain `RuntimeError`.
_HUB_ERRORS = (OSError, RuntimeError, httpx2.HTTPError, errors.EntryNotFoundError, errors.XetDownloadError)

Tell = Callable[[str], None]


def find_weights(name: str, tell: Tell) -> Path:
    """Return the weights for a path, `OWNER/REPO` or `OWNER/REPO/FILE.gguf`. They are downloaded once."""
    name = name or DEFAULT_REPOSITORY
    if (path := Path(name).expanduser()).is_file():
        return path
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+(/.+\.gguf)?", name) or (
        name.endswith(".gguf") and name.count("/") < 2
    ):
        raise InputError(
            f"local:{name} is neither a GGUF file on disk nor a hub repository such as OWNER/REPO."
        )
    cached = user_folder("XDG_CACHE_HOME", ".cache") / "models" / f"{name.replace('/', '--')}.gguf"
    try:
        if not cached.exists():
            cached.parent.mkdir(parents=True, exist_ok=True)
            with cached.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not cached.exists():  # Another process may have been first.
                    _fetch(name, cached, tell)
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise InputError(f"The model hub has no {name} that you may read. Check the name.") from error
    except _HUB_ERRORS as error:
        raise Fault(
            f"Cannot fetch {name} into {cached.parent}: {one_line(mask(str(error)), 400).rstrip('.')}. Check "
            "the network and the disk, and try again. If a proxy blocks the hub's storage, set "
            "HF_HUB_DISABLE_XET=1, or download a GGUF file yourself and name it as local:FILE."
        ) from error
    return cached


def _fetch(name: str, target: Path, tell: Tell) -> None:
    tell(f"Downloading {name} from huggingface.co. This happens once.")
    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    if not _CONVERTIBLE.fullmatch(name):
        partial.symlink_to(_download_gguf(name))
    else:
        try:
            partial.symlink_to(_download_gguf(f"{name}-GGUF"))
        except (*_HUB_ERRORS, InputError):
            checkpoint = huggingface_hub.snapshot_download(name, allow_patterns=_CHECKPOINT_FILES)
            tell("The publisher's GGUF is out of reach, so the weights are being converted (about 30 s).")
            convert(Path(checkpoint), partial)
    partial.replace(target)


def _download_gguf(name: str) -> Path:
    owner, repository, *inner = name.split("/")
    repository = f"{owner}/{repository}"
    file = "/".join(inner) or _choose(repository, huggingface_hub.list_repo_files(repository))
    return Path(huggingface_hub.hf_hub_download(repository, file))


def _choose(repository: str, files: list[str]) -> str:
    whole = [file for file in files if file.endswith(".gguf") and not re.search(r"mmproj|-of-\d+", file)]
    preferred = [file for kind in _PREFERRED for file in whole if file.lower().endswith(f"{kind}.gguf")]
    if preferred or len(whole) == 1:
        return (preferred or whole)[0]
    choice = (
        f"Name one as local:{repository}/FILE: {', '.join(whole[:8])}" if whole else "It has no whole one"
    )
    raise InputError(f"Cannot choose a GGUF file in {repository}. {choice}.")
