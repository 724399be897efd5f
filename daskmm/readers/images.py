"""Image files, each one row of pixel values."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.chunks import Chunk, Request, refuse_options
from daskmm.readers.limits import IMAGE_PIXELS, ROW_WIDTH, check_width, chunk_rows
from daskmm.readers.messages import Message, Option, OptionError

# Pillow picks a decoder by content, and some of the others start outside programs.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_QUARTER_TURNS = (5, 6, 7, 8)


@dataclass(frozen=True)
class ImageFile:
    """A file, the id that its row gets, and its sub-folder."""

    path: Path
    id: str
    label: str = ""


def read_images(files: Sequence[ImageFile], request: Request) -> Iterator[Chunk]:
    """Rows of grey values, or of red, green and blue if any image has colour."""
    source, options = str(files[0].path), request.options
    refuse_options(source, options, "columns", "exclude", "text", "time")
    if options.label not in (None, "label") or options.id not in (None, "file"):
        raise InputError("An image's id is its file and its label is its sub-folder; name neither.")
    size, mode = _common_form(files, request)
    shape = (size[1], size[0], 3) if mode == "RGB" else (size[1], size[0])
    width = int(np.prod(shape))
    remedy = Message(" Scale the images down, as with ", Option("image_size", "64x64"), ".")
    check_width(source, width, ROW_WIDTH, remedy)
    colours = "colour" if mode == "RGB" else "grey"
    request.note(f"Images: {size[0]} x {size[1]} pixels, {colours}")
    labelled = any(file.label for file in files)
    for start in range(0, len(files), chunk_rows(width)):
        part = files[start : start + chunk_rows(width)]
        yield Chunk(
            source=source,
            X=np.stack([_pixels(file.path, size, mode) for file in part]),
            locate=lambda row, column, part=part: str(part[row].path),  # type: ignore[misc]
            ids=np.array([file.id for file in part], object),
            id_name="file",
            labels=np.array([file.label for file in part], object) if labelled else None,
            image_shape=shape,
            from_images=True,
        )


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is over the limit of {IMAGE_PIXELS:,} pixels."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(path, formats=_FORMATS)
        with image:
            if image.width * image.height > IMAGE_PIXELS:
                raise InputError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error


def _common_form(files: Sequence[ImageFile], request: Request) -> tuple[tuple[int, int], str]:
    """The size and Pillow mode to read all images in, from a first look at each."""
    sizes: dict[tuple[int, int], Path] = {}
    modes: dict[str, Path] = {}
    for file in files:
        with _opened(file.path) as image:
            if getattr(image, "is_animated", False) and image.format != "MPO":
                raise InputError(f"{file.path} holds several frames. Save each as its own file.")
            turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            sizes.setdefault((image.height, image.width) if turned else image.size, file.path)
            modes.setdefault(_mode(image), file.path)
            if image.has_transparency_data:
                request.note("Transparent pixels count as white")
    if "F" in modes and len(modes) > 1:
        other = next(path for mode, path in modes.items() if mode != "F")
        raise InputError(f"{modes['F']} has more than 8 bits a pixel, but {other} does not.")
    if len(sizes) > 1 and not request.options.image_size:
        (one, first), (another, second), *_ = sizes.items()
        raise OptionError(
            f"{first} is {one[0]} x {one[1]} pixels, but {second} is {another[0]} x {another[1]}. "
            "Scale all images to one size, as with ",
            Option("image_size", "64x64"),
            ".",
        )
    size = request.options.pixels if request.options.image_size else next(iter(sizes))
    grey_among_colour = "L" in modes and request.width == 3 * size[0] * size[1]
    return size, "RGB" if "RGB" in modes or grey_among_colour else next(iter(modes))


def _mode(image: Image.Image) -> str:
    if image.mode[0] in "IF":
        return "F"
    if image.mode == "P":
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return "L" if (palette == palette[:, :1]).all() else "RGB"
    return "L" if image.mode in ("1", "L", "LA") else "RGB"


def _pixels(path: Path, size: tuple[int, int], mode: str) -> Array:
    with _opened(path) as opened:
        image = ImageOps.exif_transpose(opened)
        if image.has_transparency_data and mode != "F":
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert(mode).resize(size, Image.Resampling.BOX)).ravel()
