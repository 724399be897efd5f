"""Image files, each one row of pixel values."""

import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.chunks import Chunk, Request, refuse_options
from daskmm.readers.formats.items import Item, items_chunk, refuse_table_options
from daskmm.readers.limits import IMAGE_PIXELS, ROW_WIDTH, check_width, chunk_rows
from daskmm.readers.messages import Message, Option, OptionError

# Pillow picks a decoder by content, and some of the others start outside programs.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_QUARTER_TURNS = (5, 6, 7, 8)
# Pillow has no such mode. It keeps the high byte of each value, by the byte order it is told.
_DEEP_COLOUR = "RGB;16"
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def read_images(files: Sequence[Item], request: Request) -> Iterator[Chunk]:
    """Rows of grey values, or of red, green and blue if any image has colour."""
    source = str(files[0].path)
    refuse_table_options(files, request, "An image")
    refuse_options(source, request.options, "text")
    size, mode = _common_form(files, request)
    shape = (size[1], size[0], 3) if mode.startswith("RGB") else (size[1], size[0])
    width = int(np.prod(shape))
    remedy = Message(" Scale the images down, as with ", Option("image_size", "64x64"), ".")
    check_width(source, width, ROW_WIDTH, remedy)
    colours = "colour" if mode.startswith("RGB") else "grey"
    request.note(f"Images: {size[0]} x {size[1]} pixels, {colours}")
    for start in range(0, len(files), chunk_rows(width)):
        span = slice(start, start + chunk_rows(width))
        X = np.stack([_pixels(file.path, size, mode) for file in files[span]])
        yield replace(items_chunk(files, span, X), image_shape=shape)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is over the limit of {IMAGE_PIXELS:,} pixels."
    try:
        # Given a path, Pillow maps a raw TIFF into memory, and garbles it if it lies on its side.
        with path.open("rb") as file:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > IMAGE_PIXELS:
                raise InputError(too_large)
            yield image
    except UnidentifiedImageError:
        raise InputError(f"Cannot read the image {path}: its format is not known.") from None
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error


def _common_form(files: Sequence[Item], request: Request) -> tuple[tuple[int, int], str]:
    """The size and Pillow mode to read all images in, from a first look at each."""
    sizes: dict[tuple[int, int], Path] = {}
    modes: dict[str, Path] = {}
    for file in files:
        with _opened(file.path) as image:
            if getattr(image, "is_animated", False) and image.format != "MPO":
                raise InputError(f"{file.path} holds several frames. Save each as its own file.")
            modes.setdefault(_mode(image), file.path)
            turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            turned &= image.format != "TIFF"  # Pillow gives its size upright already.
            sizes.setdefault((image.height, image.width) if turned else image.size, file.path)
            if image.has_transparency_data:
                request.note("Transparent pixels count as white")
    if _DEEP_COLOUR in modes and len(modes) > 1:
        request.note(
            f"Not all images have 16-bit colour as {modes[_DEEP_COLOUR]} has, so 8 are read"
        )
        modes.setdefault("RGB", modes.pop(_DEEP_COLOUR))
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
    if _low_byte_tiles(image):
        return _DEEP_COLOUR
    if image.mode == "P":
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return "L" if (palette == palette[:, :1]).all() else "RGB"
    return "L" if image.mode in ("1", "L", "LA") else "RGB"


def _pixels(path: Path, size: tuple[int, int], mode: str) -> Array:
    if mode == _DEEP_COLOUR:
        return _deep_pixels(path, size)
    with _opened(path) as opened:
        image = ImageOps.exif_transpose(opened)
        if image.has_transparency_data and mode != "F":
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert(mode).resize(size, Image.Resampling.BOX)).ravel()


def _low_byte_tiles(image: Any) -> list[Any]:
    """If an image has 16-bit colour, what makes Pillow decode the other byte of each value."""
    tiles = []
    for tile in image.tile:
        layout, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if not (deep := re.fullmatch(r"(RGB[AX]?;16)([BLN])", str(layout))):
            return []
        other = deep[1] + _OTHER_ORDER[deep[2]]
        tiles.append(tile._replace(args=(other, *others) if others else other))
    return tiles


def _deep_pixels(path: Path, size: tuple[int, int]) -> Array:
    with _opened(path) as high, _opened(path) as low:
        low.tile = _low_byte_tiles(low)  # type: ignore[attr-defined]
        upper, lower = (
            np.asarray(ImageOps.exif_transpose(part), np.float32) for part in (high, low)
        )
    values, white = 256 * upper + lower, 2**16 - 1
    opacity = values[..., 3:] / white if values.shape[2] > 3 else 1
    colours = np.moveaxis(opacity * values[..., :3] + (1 - opacity) * white, -1, 0)
    scaled = [Image.fromarray(plane).resize(size, Image.Resampling.BOX) for plane in colours]
    return np.dstack([np.asarray(plane) for plane in scaled]).ravel()
