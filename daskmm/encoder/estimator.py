"""The `TextEncoder` estimator."""

import os
from dataclasses import asdict, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash
from dask.base import compute
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from daskmm.base.outputs import LazyTransformerMixin
from daskmm.base.state import State
from daskmm.encoder import DEFAULT_MODEL, PRECISIONS, files, network, tasks
from daskmm.encoder.precision import with_precision
from daskmm.encoder.tokenizer import TextOptions
from daskmm.errors import InputError
from daskmm.pca.documents import Documents, as_documents

_STATE_VERSION = 3
_FEWEST_TOKENS = 8  # Room for a few words beside the tokenizer's special tokens.
_MOST_TOKENS = 2**17  # A book, which takes the smallest models about a minute.


class _Options(NamedTuple):
    """The estimator's parameters, checked."""

    model: str
    revision: str | None
    max_tokens: int
    prefix: str | None = None
    precision: str = "auto"


class TextEncoder(ClassNamePrefixFeaturesOutMixin, LazyTransformerMixin, BaseEstimator):
    """Texts as sentence embeddings of unit length. It needs ``pip install 'daskmm[encoder]'``.

    It learns nothing from the texts. Fitting finds the model, downloads it if need be, and pins its
    files, so that a fitted or loaded encoder never gives another model's embeddings. Pooling,
    length and prompt are as those files say. HTML is read as its plain text.

    Parameters
    ----------
    model : str or Path, default="Xenova/all-MiniLM-L6-v2"
        A name on the Hugging Face hub, or a folder. Either holds ``tokenizer.json``, and
        ``model.onnx`` or ``onnx/model.onnx``. The default is for English.
    revision : str, optional
        A branch, tag or commit on the hub. By default the one last downloaded, or else the newest.
    max_tokens : int, default=2048
        Longer texts are cut, and a warning counts them. What is more than the model takes at once
        is read in consecutive windows, whose embeddings are averaged.
    prefix : str, optional
        Put before each text, such as the ``"query: "`` that e5 models need. By default it is the
        default prompt in the model's files, if they have one.
    precision : {"auto", "int8", "float32"}, default="auto"
        "int8" multiplies by the weights in 8 bits, which is nearly twice as fast on x86 processors
        with VNNI. It is refused unless trial texts get rows with a mean cosine of 0.995 to
        those in float32. "auto" takes it where it passes that trial and the processor has
        instructions for it, and otherwise float32. A fitted encoder keeps its precision anywhere.

    Attributes
    ----------
    revision_ : str
        The hub's commit, or for a folder a hash of its files.
    precision_ : str
        "int8" or "float32".
    n_components_ : int
        The number of columns.

    Examples
    --------
    >>> from daskmm import TextEncoder
    >>> TextEncoder().fit_transform(["My card is lost", "I cannot find my card"]).shape
    ... # doctest: +SKIP
    (2, 384)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        revision: str | None = None,
        max_tokens: int = 2048,
        prefix: str | None = None,
        precision: str = "auto",
    ) -> None:
        self.model = model
        self.revision = revision
        self.max_tokens = max_tokens
        self.prefix = prefix
        self.precision = precision

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Find the model and pin it. ``X`` and ``y`` are ignored."""
        options = self._checked_options()
        pinned = with_precision(files.pin(options.model, options.revision), options.precision)
        loaded = network.load(pinned)
        prefix = loaded.settings.prompt if options.prefix is None else options.prefix
        _try_full_window(loaded, options, prefix)
        self._adopt(options, pinned, prefix, loaded.width)
        return self

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """`fit`, unless a model is pinned already."""
        if not self.__sklearn_is_fitted__():
            return self.fit()
        if self._checked_options() != self._options:
            raise InputError(
                "model, revision, max_tokens, prefix or precision changed since the first batch, "
                "which would change the embeddings. Set them back, or call fit to start afresh."
            )
        return self

    def transform(self, X: Any) -> Any:
        """A float32 array of shape (n_samples, n_components), lazy for Dask input.

        ``X`` has one text per row: an iterable, a Series, a table of one column, a Zarr array, a
        Dask array, Series or bag, or a Stream. A blank text gives zeros. ``X`` is refused if many
        of its texts are in a script that the model does not know.
        """
        check_is_fitted(self)
        documents = as_documents(X)
        return self._embeddings(documents, lazily=documents.is_dask)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit().transform(X)

    def _transform_lazily(self, texts: list[str]) -> Any:
        """As `transform`, as a Dask array. The texts are checked at once."""
        return self._embeddings(as_documents(texts), lazily=True)

    def _embeddings(self, documents: Documents, lazily: bool) -> Any:
        options = TextOptions(self._options.max_tokens, self._prefix, self._is_current)
        if self._is_current:
            documents = tasks.checked(self._pin, options, documents)
        blocks = tasks.embeddings(self._pin, options, documents)
        if lazily:
            return documents.lazy_array(blocks, self.n_components_, np.empty((0, 0), np.float32))
        return np.vstack(compute(*blocks))

    @property
    def _is_current(self) -> bool:
        """False for an encoder that an earlier release stored: see `files.Pin.version`."""
        return self._pin.version == files.VERSION

    @property
    def _fingerprint(self) -> str:
        """Identifies all that an embedding depends on. Workflows store it beside embeddings."""
        basis = f"{self._pin.digest}:{self._options.max_tokens}"
        if self._pin.smoothing is not None:
            basis = f"int8:{xxhash.xxh3_64_hexdigest(self._pin.smoothing)}:{basis}"
        return f"{basis}:{self._pin.version}:{self._prefix}" if self._is_current else basis

    def _move_to(self, model: str) -> bool:
        """Read the pinned files from ``model`` from now on. False if it holds other files."""
        found = files.pin(model, self._options.revision, self._pin.version)
        if found.digest != self._pin.digest:
            return False
        self.model, found = model, replace(found, smoothing=self._pin.smoothing)
        self._adopt(self._options._replace(model=model), found, self._prefix, self.n_components_)
        return True

    def _checked_options(self) -> _Options:
        if not isinstance(self.model, str | os.PathLike) or not os.fspath(self.model).strip():
            raise InputError(f"model must be a hub name or a folder, not {self.model!r:.60}.")
        for name in "revision", "prefix":
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be text or None, not {getattr(self, name)!r:.60}.")
        if not isinstance(self.max_tokens, Integral) or not (
            _FEWEST_TOKENS <= int(self.max_tokens) <= _MOST_TOKENS
        ):
            raise InputError(
                f"max_tokens must be an integer from {_FEWEST_TOKENS} to {_MOST_TOKENS}, "
                f"not {self.max_tokens!r}."
            )
        if not isinstance(self.precision, str) or self.precision not in PRECISIONS:
            raise InputError(
                f"precision must be auto, int8 or float32, not {self.precision!r:.60}."
            )
        model, max_tokens = os.fspath(self.model), int(self.max_tokens)
        return _Options(model, self.revision, max_tokens, self.prefix, self.precision)

    def _adopt(self, options: _Options, pinned: files.Pin, prefix: str, width: int) -> None:
        self._options, self._pin, self._prefix = options, pinned, prefix
        self.revision_ = pinned.commit or pinned.digest
        self.precision_ = "float32" if pinned.smoothing is None else "int8"
        self.n_components_ = self._n_features_out = width

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_pin")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _to_state(self) -> State:
        meta: dict[str, Any] = {"options": self._checked_options()._asdict()}
        arrays = {}
        if self.__sklearn_is_fitted__():
            pinned = asdict(self._pin)
            if (smoothing := pinned.pop("smoothing")) is not None:
                arrays["smoothing"] = np.frombuffer(smoothing, np.float32)
            meta |= {
                "fitted": list(self._options),
                "pin": pinned,
                "prefix": self._prefix,
                "width": self.n_components_,
            }
        return State(_STATE_VERSION, meta, arrays)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if state.version not in range(1, _STATE_VERSION + 1):
            raise InputError(f"This encoder was saved in layout {state.version}. Upgrade daskmm.")
        encoder, meta = cls(**state.meta["options"]), state.meta
        if "pin" in meta:
            pinned = files.Pin(**{"version": 1} | meta["pin"])
            if "smoothing" in state.arrays:
                pinned = replace(pinned, smoothing=state.arrays["smoothing"].tobytes())
            encoder._adopt(_Options(*meta["fitted"]), pinned, meta.get("prefix", ""), meta["width"])
        return encoder


def _try_full_window(loaded: network.OnnxNetwork, options: _Options, prefix: str) -> None:
    """Refuse now, and not at the first long text, a model that cannot take what it would get."""
    length = min(loaded.settings.window, options.max_tokens)
    if loaded.tokenizer.prefix_length(prefix) > length / 2:
        raise InputError(
            f"The prefix fills over half of the {length} tokens that are read at once. Shorten it."
        )
    try:
        loaded.encode(["a " * length], TextOptions(length, prefix, strips_markup=False))
    except Exception as error:  # ONNX Runtime's errors have no other base.
        raise InputError(
            f"The model {options.model} fails on a text of {length} tokens. If that is too many, "
            f"lower max_seq_length in its sentence_bert_config.json, or max_tokens. {error}"
        ) from error
