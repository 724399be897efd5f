"""From texts to hashed word counts, document frequencies and ltc weights."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
import snowballstemmer
from scipy import sparse
from sklearn.utils import murmurhash3_32

from daskmm.arrays import Array, Matrix

# Stemming is the slow step, and this many words cover nearly all running text in about 30 MB.
_CACHED_WORDS = 2**17
# Longer runs of letters are encoded data rather than words, and are cut so that they stay cheap.
_LONGEST_WORD = 64
# Han characters and kana, in which words are written without spaces between them.
_UNSPACED = re.compile("[\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")


class _Letters(dict[int, int]):
    """A table for `str.translate` that turns all but letters and their marks into spaces."""

    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LM" else ord(" ")
        return self[code]


_LETTERS = _Letters()


def split_words(text: str) -> list[str]:
    """The runs of letters, in lower case."""
    return unicodedata.normalize("NFKC", text).lower().translate(_LETTERS).split()


@lru_cache(maxsize=_CACHED_WORDS)
def _stem_hash(word: str, stemmer: str | None) -> int:
    stem = snowballstemmer.stemmer(stemmer).stemWord(word) if stemmer else word
    return int(murmurhash3_32(stem, positive=True))


@dataclass(frozen=True, eq=False)
class Tally:
    """What is kept of some texts. The arrays are parallel, and never written to.

    Attributes
    ----------
    n_texts : int
    columns : ndarray
        The columns that any word fell in, sorted.
    frequencies : ndarray
        How many texts used each.
    words, leads : ndarray
        A word to name each column, and its lead in a running majority vote among the column's
        words. One word per column is what bounds memory.
    """

    n_texts: int
    columns: Array
    frequencies: Array
    words: Array
    leads: Array

    @classmethod
    def empty(cls) -> "Tally":
        none = np.zeros(0, dtype=np.int64)
        return cls(0, none, none, none.astype(object), none)


@dataclass(frozen=True)
class Hasher:
    """Which column each word counts in. With ``pairs``, Chinese and Japanese are cut up."""

    n_features: int
    stemmer: str | None
    stop_words: frozenset[str]
    pairs: bool = True

    def words(self, text: str) -> list[str]:
        """The words of a text. In scripts without spaces, any two characters in a row are one."""
        words = split_words(text)
        if text.isascii() or not self.pairs:
            return words
        return _UNSPACED.sub(self._in_pairs, " ".join(words)).split()

    def count(self, texts: Sequence[str]) -> tuple[Matrix, Tally]:
        """A CSR array of each text's word counts, and the texts' tally."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        tokens: list[int] = []
        ends = [0]
        for text in texts:
            tokens.extend(map(numbers.__getitem__, self.words(text)))
            ends.append(len(tokens))
        words = np.array([word[:_LONGEST_WORD] for word in numbers], dtype=object)
        homes = np.array([self._column(word) for word in words], dtype=np.int64)
        used = np.array(tokens, dtype=np.int64)
        kept = homes[used] >= 0
        indptr = np.concatenate([[0], np.cumsum(kept)])[ends]
        # csr_matrix picks the narrowest index type, which scikit-learn's estimators require.
        parts = (np.ones(indptr[-1]), homes[used[kept]], indptr)
        counts = sparse.csr_array(sparse.csr_matrix(parts, shape=(len(texts), self.n_features)))
        counts.sum_duplicates()

        columns, frequencies = np.unique(counts.indices, return_counts=True)
        uses = np.bincount(used, minlength=len(words))
        order = np.lexsort((-uses, homes))
        commonest = order[np.searchsorted(homes[order], columns)]
        return counts, Tally(len(texts), columns, frequencies, words[commonest], uses[commonest])

    def uses(self, texts: Sequence[str]) -> Counter[str]:
        """How often the texts use each word."""
        return Counter(word[:_LONGEST_WORD] for text in texts for word in self.words(text))

    def name_columns(self, columns: Array, words: Sequence[str]) -> Array:
        """Give each column the word that counts in it, or else its number, as in ``"#7"``."""
        named = {self._column(word): word for word in words}
        return np.array([named.get(at, f"#{at}") for at in columns.tolist()], dtype=object)

    def _in_pairs(self, match: re.Match[str]) -> str:
        run = match[0]
        pairs = (run[at : at + 2] for at in range(max(1, len(run) - 1)))
        return " " if run in self.stop_words else f" {' '.join(pairs)} "

    def _column(self, word: str) -> int:
        """-1 for a stop word or a lone Latin letter, such as the end of a possessive."""
        if word in self.stop_words or (len(word) == 1 and word.isascii()):
            return -1
        return _stem_hash(word, self.stemmer) % self.n_features


def combine(earlier: Tally, later: Tally) -> Tally:
    """The tally of both runs of texts."""
    columns = np.union1d(earlier.columns, later.columns)
    frequencies, leads = np.zeros((2, len(columns)), dtype=np.int64)
    words = np.full(len(columns), "", dtype=object)
    for tally in (earlier, later):
        at = np.searchsorted(columns, tally.columns)
        frequencies[at] += tally.frequencies
        lead = leads[at] + np.where(words[at] == tally.words, tally.leads, -tally.leads)
        # A word whose vote is tied has no lead, but still names a column that has no other.
        wins = (lead < 0) | (words[at] == "")
        words[at[wins]] = tally.words[wins]
        leads[at] = np.abs(lead)
    return Tally(earlier.n_texts + later.n_texts, columns, frequencies, words, leads)


def subtract(whole: Tally, part: Tally, uses: Counter[str]) -> Tally:
    """The tally less some of its texts, given their own tally and their `Hasher.uses`.

    A word's lead never exceeds its uses. So one that only those texts had is left with none, and
    its column goes by its number until another word names it.
    """
    frequencies, words, leads = whole.frequencies.copy(), whole.words.copy(), whole.leads.copy()
    at = np.searchsorted(whole.columns, part.columns)
    frequencies[at] -= part.frequencies
    lost = np.array([uses[word] for word in words[at]], np.int64)
    leads[at] = np.maximum(leads[at] - lost, 0)
    unnamed = at[(lost > 0) & (leads[at] == 0)]
    words[unnamed] = [f"#{column}" for column in whole.columns[unnamed]]
    kept = frequencies > 0
    n_texts = whole.n_texts - part.n_texts
    return Tally(n_texts, whole.columns[kept], frequencies[kept], words[kept], leads[kept])


def narrowed(tally: Tally, other: Tally) -> Tally:
    """The tally of only those columns that `other` has too, under their names there."""
    columns, own, theirs = np.intersect1d(tally.columns, other.columns, True, return_indices=True)
    words, leads = other.words[theirs], other.leads[theirs]
    return Tally(tally.n_texts, columns, tally.frequencies[own], words, leads)


def inverse_frequencies(tally: Tally, n_features: int) -> Array:
    """ln(N / df) for every column. A word not yet seen counts as seen once."""
    idf = np.full(n_features, np.log(tally.n_texts))
    idf[tally.columns] = np.log(tally.n_texts / tally.frequencies)
    return idf


def ltc_weights(counts: Matrix, idf: Array) -> Matrix:
    """(1 + ln tf) · idf, with each row that has any weight scaled to unit length."""
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * idf[counts.indices]
    weighted.eliminate_zeros()
    lengths = np.sqrt(weighted.multiply(weighted).sum(axis=1))
    weighted.data /= np.repeat(lengths, np.diff(weighted.indptr))
    return weighted
