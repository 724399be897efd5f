"""The TextVectorizer estimator."""

from collections.abc import Collection
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import snowballstemmer
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.utils.validation import check_is_fitted

from daskmm.base.arrays import Array
from daskmm.base.inputs import require_rows
from daskmm.base.state import State
from daskmm.base.validation import require_memory
from daskmm.errors import InputError
from daskmm.parallel.locks import changes, reads
from daskmm.parallel.workers import explaining_losses
from daskmm.pca import documents
from daskmm.pca.documents import as_documents
from daskmm.pca.words import (
    Hasher,
    WordTally,
    combine,
    inverse_frequencies,
    ltc_weights,
    narrowed,
    split_words,
    subtract,
)

_STATE_VERSION = 2
_READING = "pairs", "strips_markup", "skips_codes"  # The rules of a `Hasher` that no option sets.


class TextVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Texts as sparse rows of ltc weights, with hashed columns, so that new words need no refit.

    Words are runs of letters in lower case, or in Chinese and Japanese, pairs of characters. Stop
    words go, and the rest are stemmed and hashed. HTML is read as its plain text, and codes such
    as ``9f3ab2`` are left out. A weight is (1 + ln tf) · ln(N / df), and each row is scaled to unit
    length.

    Parameters
    ----------
    n_features : int, default=262144
        The number of columns. Unrelated words share one more often when there are few.
    stemmer : str or None, default="porter"
        A Snowball algorithm, such as ``"german"``, or None to leave words whole. False and
        ``"none"`` say the same in a workflow's file, which has no None.
    stop_words : "english", list of str or None, default="english"
        The words to leave out. ``"english"`` is scikit-learn's list.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        ln(N / df). A word not yet seen counts as seen once.
    n_samples_seen_ : int

    Examples
    --------
    >>> from daskmm import CIPCA, TextVectorizer
    >>> text = TextVectorizer()
    >>> rows = text.fit_transform(["Oil rose 3%", "Oil rose again", "Wheat", "More wheat"])
    >>> text.top_words(CIPCA(n_components=1).fit(rows), n_words=1)
    [['wheat']]
    """

    def __init__(
        self,
        n_features: int = 2**18,
        *,
        stemmer: str | None = "porter",
        stop_words: Collection[str] | None = "english",
    ) -> None:
        self.n_features = n_features
        self.stemmer = stemmer
        self.stop_words = stop_words

    @explaining_losses()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Count document frequencies in ``X`` alone. ``y`` is ignored.

        ``X`` has one text per row: an iterable, a Series, a table of one column, a Zarr array, a
        Dask array, Series or bag, or a Stream.
        """
        hasher = self._new_hasher()
        self._adopt(hasher, documents.tally(hasher, as_documents(X)))
        return self

    @explaining_losses()
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Count more texts, or none. A refused batch changes nothing. ``y`` is ignored."""
        new_hasher = self._new_hasher()
        hasher = getattr(self, "_hasher", new_hasher)
        if hasher != replace(new_hasher, **{name: getattr(hasher, name) for name in _READING}):
            raise InputError(
                "n_features, stemmer or stop_words changed since the first batch, which would move "
                "words to other columns. Set them back, or call fit to start afresh."
            )
        new = documents.tally(hasher, as_documents(X))
        if new.n_texts:
            self._adopt(hasher, combine(getattr(self, "_tally", WordTally.empty()), new))
        return self

    @reads
    def transform(self, X: Any) -> Any:
        """A CSR array of shape (n_samples, n_features), or for Dask input a lazy array of them."""
        check_is_fitted(self)
        return documents.weigh(self._hasher, self.idf_, X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`. Only Dask input is read twice."""
        hasher, texts = self._new_hasher(), as_documents(X)
        if texts.is_dask:
            return self.fit(X).transform(X)
        counts, tally = documents.count(hasher, texts)
        self._adopt(hasher, tally)
        return ltc_weights(counts, self.idf_)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Let a Pipeline choose its output. These rows stay sparse: no table could hold them."""
        return self

    @reads
    def top_words(self, components: Any, n_words: int = 10) -> list[list[str]]:
        """For each component, the words with the largest loadings of either sign, largest first.

        Parameters
        ----------
        components : fitted CIPCA, or array of shape (n_components, n_features)
        n_words : int, default=10
        """
        check_is_fitted(self)
        loadings = np.atleast_2d(getattr(components, "components_", components))
        if loadings.shape[1:] != self.idf_.shape:
            raise InputError(
                f"Expected components with {len(self.idf_)} columns. Pass a CIPCA that was "
                "fitted on this vectorizer's output, or its components_."
            )
        if not isinstance(n_words, Integral) or n_words < 1:
            raise InputError(f"n_words must be an integer from 1, not {n_words!r}.")
        return [
            [self._tally.words[at] for at in np.argsort(-sizes, stable=True)[:n_words] if sizes[at]]
            for sizes in np.abs(loadings[:, self._tally.columns])
        ]

    @reads
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A common word of each column, or ``"#7"`` for a column 7 that no word has used."""
        check_is_fitted(self)
        names = np.array([f"#{column}" for column in range(len(self.idf_))], dtype=object)
        names[self._tally.columns] = self._tally.words
        return names

    def _forget(self, X: Any) -> bool:
        """Unlearn some texts. Returns True, since whole counts can always be subtracted exactly."""
        part, uses = documents.tally_and_uses(self._hasher, as_documents(X))
        self._adopt(self._hasher, subtract(self._tally, part, uses))
        return True

    def _narrow_to(self, live: "TextVectorizer") -> None:
        """Drop the words that ``live`` has forgotten, so that no deleted text leaves a word here.

        The texts that ``live`` still holds keep their weights.
        """
        self._adopt(self._hasher, narrowed(self._tally, live._tally))

    @changes
    def _adopt(self, hasher: Hasher, tally: WordTally) -> None:
        """Take this as the state, and set the public attributes from it."""
        require_rows(tally.n_texts)
        self.idf_ = inverse_frequencies(tally, hasher.n_features)
        self._hasher, self._tally, self.n_samples_seen_ = hasher, tally, tally.n_texts

    def _new_hasher(self) -> Hasher:
        """Check the options, and make the hasher that they describe."""
        if not isinstance(self.n_features, Integral) or self.n_features < 1:
            raise InputError(f"n_features must be an integer from 1, not {self.n_features!r}.")
        require_memory("n_features", self.n_features, int(self.n_features))
        stemmers = sorted(snowballstemmer.algorithms())
        stemmer = None if self.stemmer in (False, "none") else self.stemmer
        if stemmer is not None and stemmer not in stemmers:
            raise InputError(f"stemmer must be 'none' or one of {stemmers}, not {stemmer!r}.")
        listed = () if self.stop_words is None else self.stop_words
        if isinstance(listed, str) and listed == "english":
            return Hasher(int(self.n_features), stemmer, ENGLISH_STOP_WORDS)
        if (
            isinstance(listed, str)
            or not isinstance(listed, Collection)
            or not all(isinstance(word, str) for word in listed)
        ):
            raise InputError(
                f"stop_words must be 'english', a list of words or None, not {listed!r:.60}."
            )
        return Hasher(int(self.n_features), stemmer, frozenset(split_words(" ".join(listed))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    @reads
    def _to_state(self) -> State:
        options = {**self.get_params(), "n_features": int(self.n_features)}
        if not isinstance(self.stop_words, str | None):
            options["stop_words"] = list(self.stop_words)
        if not hasattr(self, "_tally"):
            return State(_STATE_VERSION, {"options": options}, {})
        hasher, tally = self._hasher, self._tally
        # Kept apart from the options, which set_params may have changed since.
        hashing = [hasher.n_features, hasher.stemmer, sorted(hasher.stop_words)]
        arrays = {
            "columns": tally.columns,
            "frequencies": tally.frequencies,
            "words": np.frombuffer(" ".join(tally.words).encode(), dtype=np.uint8),
            "leads": tally.leads,
        }
        meta = {"options": options, "hashing": hashing, "n_texts": tally.n_texts}
        meta |= {name: getattr(hasher, name) for name in _READING}
        return State(_STATE_VERSION, meta, arrays)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if state.version not in (1, _STATE_VERSION):
            raise InputError(
                f"This vectorizer was saved in layout {state.version}. Upgrade daskmm."
            )
        model = cls(**state.meta["options"])
        if state.arrays:
            n_features, stemmer, stop_words = state.meta["hashing"]
            # An older vectorizer goes on reading as it began, since later steps know its columns.
            reading = {name: state.meta.get(name, False) for name in _READING}
            hasher = Hasher(n_features, stemmer, frozenset(stop_words), **reading)
            columns = state.arrays["columns"]
            words = np.array(state.arrays["words"].tobytes().decode().split(), dtype=object)
            if len(words) != len(columns):  # An early release stored no word where a vote was tied.
                words = hasher.name_columns(columns, words.tolist())
            model._adopt(
                hasher, WordTally(state.meta["n_texts"], **{**state.arrays, "words": words})
            )
        return model
