"""From the paths that a user gives to the files to read, and the format of each."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from daskmm.errors import InputError
from daskmm.readers.names import counted, fold, listed, natural_order
from daskmm.readers.options import ReadOptions
from daskmm.readers.text import OPENERS, lines, passages

_FORMATS = {
    suffix: name
    for name, suffixes in {
        "delimited": ".csv .tsv .tab .vec",
        "json": ".jsonl .ndjson .json",
        "parquet": ".parquet .pq",
        "spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
        "mtx": ".mtx",
        "npy": ".npy",
        "npz": ".npz",
        "mat": ".mat",
        "arff": ".arff",
        "libsvm": ".libsvm .svm .svmlight",
        "image": ".bmp .gif .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp",
    }.items()
    for suffix in suffixes.split()
}
_TEXT_FORMATS = ("delimited", "json", "arff", "libsvm", "mtx")
_REFUSED = {
    suffix: remedy
    for remedy, suffixes in {
        "an archive. Unpack it first": ".7z .rar .tar .tgz .zip",
        "a pickle, which could run code. Save it as Parquet or .npz": ".joblib .pickle .pkl",
        "in a format that is not read. Save it as Parquet or .npy": ".feather .h5 .hdf5 .nc .pt",
    }.items()
    for suffix in suffixes.split()
}
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_LIBSVM_LINE = re.compile(r"\s*[-+.,\deE]+(\s+(qid|\d+):[^\s:,;]+)+\s*(#|$)")


class Input(NamedTuple):
    """One file or Zarr folder. `within` is the folder given by the user that it was found in."""

    path: Path
    format: str
    within: Path | None = None


def find_inputs(
    paths: Iterable[str | Path], options: ReadOptions, note: Callable[[str], None]
) -> list[Input]:
    """Expand patterns and folders, so that a wrong path is found before any file is read."""
    found: list[Input] = []
    for path in (match for given in paths for match in _matches(given)):
        if any((path / mark).exists() for mark in _ZARR_MARKS):
            found.append(Input(path, "stream" if (path / "head.json").exists() else "zarr"))
        elif path.is_dir():
            found += _in_folder(path, options, note)
        elif path.is_file():
            found.append(Input(path, item_format(path, options) or _format(path, options.encoding)))
        else:
            raise InputError(f"{path} is not a regular file. Save what it gives to a file first.")
    return found


def item_format(path: Path, options: ReadOptions) -> str | None:
    """'image' or 'document', if the file's name and the options say that it is one row."""
    endings = [fold(ending) for entry in options.text for ending in entry.split(",")]
    if (suffix := _suffix(path)) and suffix in endings:
        return "document"
    return "image" if _FORMATS.get(path.suffix.lower()) == "image" else None


def _matches(given: str | Path) -> list[Path]:
    if Path(given).exists():
        return [Path(given)]
    if "://" in str(given):
        raise InputError(f"Inputs are local files and folders. Download {given} first.")
    # Windows shells leave `*`.
    matches = sorted(map(Path, glob.glob(str(given))), key=natural_order)
    if not any(match.exists() for match in matches):
        raise InputError(f"{given} does not exist.")
    return matches


def _suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def _format(path: Path, encoding: str) -> str:
    suffix = _suffix(path)
    if suffix in _REFUSED:
        raise InputError(f"{path} is {_REFUSED[suffix]}.")
    if _FORMATS.get(suffix, "delimited") != "delimited":
        if path.suffix.lower() in OPENERS and _FORMATS[suffix] not in _TEXT_FORMATS:
            raise InputError(f"{path} is compressed. Unpack it first.")
        return _FORMATS[suffix]
    with suppress(OSError, EOFError):  # The reader will meet it again, and name the file.
        for number, line in lines(passages(path, encoding, 10_000)):
            if line.startswith("%%MatrixMarket"):
                return "mtx"
            if suffix not in _FORMATS and _LIBSVM_LINE.match(line):
                return "libsvm"
            if number > 20 or len(line.partition("#")[0].split()) > 1:
                break
    return "delimited"


def _in_folder(folder: Path, options: ReadOptions, note: Callable[[str], None]) -> list[Input]:
    """The files of the folder's most common format. Files in .txt count only if none is known."""
    files, encoding = sorted(_walk(folder, frozenset()), key=natural_order), options.encoding
    formats = [item_format(file, options) or _FORMATS.get(_suffix(file)) for file in files]
    if not any(formats) and (plain := [file for file in files if _suffix(file) == ".txt"]):
        name = _format(plain[0], encoding) if _is_mostly_numbers(plain[0], encoding) else "document"
        formats = [name if _suffix(file) == ".txt" else None for file in files]
    known = sorted({name for name in formats if name})
    if not known:
        raise InputError(f"The folder {folder} holds no images, documents, tables or arrays.")
    chosen = "document" if "document" in known else max(known, key=formats.count)
    others = [file.name for file, name in zip(files, formats, strict=True) if name != chosen]
    if others:
        note(f"{folder}: left out {counted(len(others), 'other file')}: {listed(others)}")
    pairs = zip(files, formats, strict=True)
    return [Input(file, chosen, folder) for file, name in pairs if name == chosen]


def _is_mostly_numbers(path: Path, encoding: str) -> bool:
    _, top = next(passages(path, encoding, 10_000), (1, ""))
    return top.count("\n") > 1 and sum(map(str.isdigit, top)) > sum(map(str.isalpha, top))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, since image sets are often made of them, but not in circles."""
    if folder.resolve() in above:
        return
    for entry in folder.iterdir():
        if entry.name.startswith((".", "~$")) or entry.name in ("__MACOSX", "_SUCCESS"):
            continue
        if entry.is_dir():
            yield from _walk(entry, above | {folder.resolve()})
        elif entry.is_file() or not entry.exists():
            yield entry
