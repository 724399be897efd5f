"""The `TextEncoder` estimator."""

import os
from dataclasses import asdict
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from daskmm.encoder import DEFAULT_MODEL, files, network, tasks
from daskmm.errors import InputError
from daskmm.outputs import LazyTransformerMixin
from daskmm.pca.documents import as_documents
from daskmm.state import State

_STATE_VERSION = 1
_FEWEST_TOKENS = 8  # Room for a few words beside the tokenizer's own marks.
_MOST_TOKENS = 8192  # The most that encoders take. Attention needs memory by the square.


class TextEncoder(ClassNamePrefixFeaturesOutMixin, LazyTransformerMixin, BaseEstimator):
    """Texts as sentence embeddings of unit length. It needs ``pip install 'daskmm[encoder]'``.

    It learns nothing from the texts. Fitting finds the model, downloads it if need be, and pins its
    files, so that a fitted or loaded encoder never gives another model's embeddings.

    Parameters
    ----------
    model : str or Path, default="Xenova/all-MiniLM-L6-v2"
        A name on the Hugging Face hub, or a folder. Either holds ``tokenizer.json``, and
        ``model.onnx`` or ``onnx/model.onnx``. The default is for English.
    revision : str, optional
        A branch, tag or commit on the hub. By default the one last downloaded, or else the newest.
    max_tokens : int, default=256
        Longer texts are cut.

    Attributes
    ----------
    revision_ : str
        The hub's commit, or for a folder a hash of its files.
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
        max_tokens: int = 256,
    ) -> None:
        self.model = model
        self.revision = revision
        self.max_tokens = max_tokens

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Find the model and pin it. ``X`` and ``y`` are ignored."""
        model, revision, max_tokens = options = self._checked_options()
        pinned = files.pin(model, revision)
        loaded = network.load(pinned)
        try:
            loaded.embed(np.array(loaded.tokens(["a " * max_tokens], max_tokens)))
        except Exception as error:  # ONNX Runtime's errors have no other base.
            raise InputError(
                f"The model {model} cannot take max_tokens={max_tokens}. Choose fewer."
            ) from error
        self._adopt(options, pinned, loaded.width)
        return self

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """`fit`, unless a model is pinned already."""
        if not self.__sklearn_is_fitted__():
            return self.fit()
        if self._checked_options() != self._options:
            raise InputError(
                "model, revision or max_tokens changed since the first batch, which would change "
                "the embeddings. Set them back, or call fit to start afresh."
            )
        return self

    def transform(self, X: Any) -> Any:
        """A float32 array of shape (n_samples, n_components_), lazy for Dask input.

        ``X`` has one text per row: an iterable, a Series, a table of one column, a Zarr array, a
        Dask array, Series or bag, or a Stream. A blank text gives zeros.
        """
        check_is_fitted(self)
        return tasks.encoded(self._pin, self._options[2], self.n_components_, as_documents(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit().transform(X)

    def _checked_options(self) -> tuple[str, str | None, int]:
        if not isinstance(self.model, str | os.PathLike) or not os.fspath(self.model).strip():
            raise InputError(f"model must be a hub name or a folder, not {self.model!r:.60}.")
        if not isinstance(self.revision, str | None):
            raise InputError(f"revision must be text or None, not {self.revision!r:.60}.")
        if not isinstance(self.max_tokens, Integral) or not (
            _FEWEST_TOKENS <= int(self.max_tokens) <= _MOST_TOKENS
        ):
            raise InputError(
                f"max_tokens must be an integer from {_FEWEST_TOKENS} to {_MOST_TOKENS}, "
                f"not {self.max_tokens!r}."
            )
        return os.fspath(self.model), self.revision, int(self.max_tokens)

    def _adopt(self, options: tuple[str, str | None, int], pinned: files.Pin, width: int) -> None:
        self._options, self._pin, self.revision_ = options, pinned, pinned.commit or pinned.digest
        self.n_components_ = self._n_features_out = width

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_pin")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _to_state(self) -> State:
        names = ("model", "revision", "max_tokens")
        meta: dict[str, Any] = {"options": dict(zip(names, self._checked_options(), strict=True))}
        if self.__sklearn_is_fitted__():
            meta |= {"fitted": self._options, "pin": asdict(self._pin), "width": self.n_components_}
        return State(_STATE_VERSION, meta, {})

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if state.version != _STATE_VERSION:
            raise InputError(f"This encoder was saved in layout {state.version}. Upgrade daskmm.")
        encoder, meta = cls(**state.meta["options"]), state.meta
        if "pin" in meta:
            encoder._adopt(tuple(meta["fitted"]), files.Pin(**meta["pin"]), meta["width"])
        return encoder
