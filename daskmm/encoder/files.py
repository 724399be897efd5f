"""Finding a model's files: in a folder, in the hub's cache, or on the hub."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import xxhash

from daskmm.errors import InputError
from daskmm.progress import announce

TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_WANTED = [TOKENIZER, POOLING, *_NETWORKS, *(f"{name}_data" for name in _NETWORKS)]
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")


@dataclass(frozen=True)
class Pin:
    """One model for good: a folder or a hub name, the hub's commit, and a hash of the files."""

    source: str
    commit: str | None
    digest: str


def pin(model: str, revision: str | None) -> Pin:
    """Settle which files `model` means. The hub is asked only if its cache lacks them."""
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise InputError(f"Sentence embeddings need {missing[0]}: pip install 'daskmm[encoder]'")
    folder = Path(model).expanduser()
    if folder.is_dir() or not _HUB_NAME.fullmatch(model):
        if revision is not None:
            raise InputError(f"revision is for a model on the hub, and {model} is a folder.")
        return Pin(os.path.abspath(folder), None, _digest(_complete(folder, model)))
    folder = _from_hub(model, revision)
    return Pin(model, folder.name, _digest(folder))


def folder_of(pinned: Pin) -> Path:
    """The pinned files on this machine, downloaded if need be."""
    found = pin(pinned.source, pinned.commit)
    if found.digest != pinned.digest:
        raise InputError(
            f"The files of the model {pinned.source} have changed since it was first used, and "
            "embeddings of two models cannot be mixed. Restore them, or start afresh: fit again, "
            "or run the workflow with --rebuild."
        )
    return Path(found.source) if found.commit is None else _from_hub(found.source, found.commit)


def network_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)


def _from_hub(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download

    def fetch(cached: bool) -> Path:
        path = snapshot_download(
            name, revision=revision, allow_patterns=_WANTED, local_files_only=cached
        )
        return _complete(Path(path), name)

    with suppress(OSError, ValueError):
        return fetch(cached=True)
    announce(f"downloading {name}, once")
    try:
        return fetch(cached=False)
    except errors.RevisionNotFoundError:
        raise InputError(f"The model {name} has no revision {revision!r}.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(
            f"{name} is neither a folder nor a model on the Hugging Face hub. "
            "If it is private, set HF_TOKEN."
        ) from None
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise InputError(
            f"The model {name} is not on this machine, and could not be downloaded. Check its "
            "name and the connection. To work offline, fetch it on another machine with `hf "
            f"download {name} {TOKENIZER} {_NETWORKS[0]} --local-dir encoder`, copy that folder "
            "here, and give its path as the model."
        ) from error


def _complete(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"There is no folder {name}, and that is not the name of a hub model.")
    if network_in(folder) is None:
        raise InputError(
            f"The model {name} has neither {' nor '.join(_NETWORKS)}. Choose one in ONNX form."
        )
    if not (folder / TOKENIZER).is_file():
        raise InputError(f"The model {name} has no {TOKENIZER}.")
    return folder


def _digest(folder: Path) -> str:
    digest = xxhash.xxh3_128()
    for path in (folder / name for name in _WANTED if (folder / name).is_file()):
        with path.open("rb") as file:
            while piece := file.read(2**22):
                digest.update(piece)
    return digest.hexdigest()
