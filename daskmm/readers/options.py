"""What a user can say about how files are to be read."""

import io
from dataclasses import dataclass
from typing import Literal

from daskmm.readers.limits import ROW_WIDTH
from daskmm.readers.messages import Option, OptionError


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """One field per reading option of the commands; `None` leaves the matter to the file."""

    label: str | None = None
    id: str | None = None
    time: str | None = None
    text: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: Literal["error", "drop", "impute"] = "error"
    transpose: bool = False
    sheet: str | None = None
    header: bool | None = None
    skip_lines: int = 0
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    time_format: str | None = None
    array: str | None = None
    zero_based: bool = False
    image_size: str | None = None

    def __post_init__(self) -> None:
        if self.missing not in ("error", "drop", "impute"):
            raise OptionError(
                Option("missing"), f" takes error, drop or impute, not {self.missing!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise OptionError(
                Option("decimal"), f" takes a point or a comma, not {self.decimal!r}."
            )
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise OptionError(
                Option("separator"), f" takes one character, tab or space, not {self.separator!r}."
            )
        if self.skip_lines < 0:
            raise OptionError(Option("skip_lines"), " cannot be negative.")
        for name in ("columns", "exclude", "categorical"):
            if self.text and getattr(self, name):
                raise OptionError(
                    "Rows are text or numbers: ", Option("text"), " excludes ", Option(name), "."
                )
        if self.image_size and not 0 < self.pixels[0] * self.pixels[1] <= ROW_WIDTH:
            raise OptionError(
                Option("image_size"), f" must come to between 1 and {ROW_WIDTH:,} pixels."
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise OptionError(
                Option("encoding"), f": {self.encoding!r} is not a text encoding."
            ) from None

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` stands for."""
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)

    @property
    def pixels(self) -> tuple[int, int]:
        """The width and height in `image_size`."""
        width, _, height = (self.image_size or "").lower().partition("x")
        if not (width.isdecimal() and height.isdecimal()):
            raise OptionError(
                Option("image_size"), f" is written like 64x48, not {self.image_size!r}."
            )
        return int(width), int(height)

    def image_shape(self, width: int | None) -> tuple[int, ...]:
        """The shape of the picture in a row of `width` values, which has `image_size`."""
        across, down = self.pixels
        shapes = {down * across: (down, across), down * across * 3: (down, across, 3)}
        if width is None or width not in shapes:
            raise OptionError(
                Option("image_size"),
                f": images of {self.image_size} have {down * across:,} values, or three times "
                f"that in colour, but the rows have {width or 'none'}.",
            )
        return shapes[width]

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that were named for some use other than as measurements."""
        roles = (name for name in (self.label, self.id, self.time) if name is not None)
        return (*roles, *self.text, *self.exclude, *self.keep, *self.categorical)
