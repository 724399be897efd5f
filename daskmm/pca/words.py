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

from daskmm.base.arrays import Array, Matrix
from daskmm.pca.markup import plain_text

# Stemming is the slow step, and this many words cover nearly all running text in about 30 MB.
_CACHED_WORDS = 2**17
# Longer runs of letters are encoded data rather than words, and are cut so that they stay cheap.
_LONGEST_WORD = 64
# Han characters and kana, in which words are written without spaces between them.
_UNSPACED = re.compile("[\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
# Ids and hashes such as 9f3ab2, and 4th or 10ms: in each, a letter follows a digit.
_CODE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]*+[0-9]++[A-Za-z][A-Za-z0-9]*")
_SIGN_OF_CODE = re.compile("[0-9][A-Za-z]")  # Much quicker to look for, and most texts have none.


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
class WordTally:
    """The document frequencies of some texts. The arrays are parallel, and never written to.

    Attributes
    ----------
    n_texts : int
    columns : ndarray
        The columns that any word fell in, sorted.
    frequencies : ndarray
        How many texts used each.
    words, leads : ndarray
        A word to name each column, and how many more uses it has than the column's other words,
        by Boyer and Moore's majority vote. Keeping only one word for a column bounds the memory.
    """

    n_texts: int
    columns: Array
    frequencies: Array
    words: Array
    leads: Array

    @classmethod
    def empty(cls) -> "WordTally":
        none = np.zeros(0, dtype=np.int64)
        return cls(0, none, none, none.astype(object), none)


@dataclass(frozen=True)
class Hasher:
    """Finds the words of texts, and the column that each counts in.

    ``pairs`` cuts Chinese and Japanese into pairs of characters, ``strips_markup`` reads HTML as
    its plain text, and ``skips_codes`` leaves out ids, whose letters would pass for words. A
    vectorizer that was stored before one of them existed goes on without it.
    """

    n_features: int
    stemmer: str | None
    stop_words: frozenset[str]
    pairs: bool = True
    strips_markup: bool = True
    skips_codes: bool = True

    def words(self, text: str) -> list[str]:
        """The words of a text. In scripts without spaces, any two characters in a row are one."""
        text = plain_text(text) if self.strips_markup else text
        if self.skips_codes and _SIGN_OF_CODE.search(text):
            text = _CODE.sub(" ", text)
        words = split_words(text)
        if text.isascii() or not self.pairs:
            return words
        return _UNSPACED.sub(self._in_pairs, " ".join(words)).split()

    def count(self, texts: Sequence[str]) -> tuple[Matrix, WordTally]:
        """A CSR array of each text's word counts, and the texts' tally."""
        word_ids: dict[str, int] = defaultdict(count().__next__)
        tokens: list[int] = []
        ends = [0]
        for text in texts:
            tokens.extend(map(word_ids.__getitem__, self.words(text)))
            ends.append(len(tokens))
        words = np.array([word[:_LONGEST_WORD] for word in word_ids], dtype=object)
        word_columns = np.array([self.column(word) for word in words], dtype=np.int64)
        used = np.array(tokens, dtype=np.int64)
        kept = word_columns[used] >= 0
        indptr = np.concatenate([[0], np.cumsum(kept)])[ends]
        # csr_matrix picks the narrowest index type, which scikit-learn's estimators require.
        parts = (np.ones(indptr[-1]), word_columns[used[kept]], indptr)
        counts = sparse.csr_array(sparse.csr_matrix(parts, shape=(len(texts), self.n_features)))
        counts.sum_duplicates()

        columns, frequencies = np.unique(counts.indices, return_counts=True)
        uses = np.bincount(used, minlength=len(words))
        order = np.lexsort((-uses, word_columns))
        commonest = order[np.searchsorted(word_columns[order], columns)]
        return counts, WordTally(
            len(texts), columns, frequencies, words[commonest], uses[commonest]
        )

    def uses(self, texts: Sequence[str]) -> Counter[str]:
        """How often the texts use each word."""
        return Counter(word[:_LONGEST_WORD] for text in texts for word in self.words(text))

    def name_columns(self, columns: Array, words: Sequence[str]) -> Array:
        """Give each column the word that counts in it, or else its number, as in ``"#7"``."""
        named = {self.column(word): word for word in words}
        return np.array([named.get(at, f"#{at}") for at in columns.tolist()], dtype=object)

    def _in_pairs(self, match: re.Match[str]) -> str:
        """A run of characters as its overlapping pairs, with spaces between them."""
        run = match[0]
        pairs = (run[at : at + 2] for at in range(max(1, len(run) - 1)))
        return " " if run in self.stop_words else f" {' '.join(pairs)} "

    def column(self, word: str) -> int:
        """The word's column, or -1 for a stop word or a lone Latin letter, as in a possessive."""
        if word in self.stop_words or (len(word) == 1 and word.isascii()):
            return -1
        return _stem_hash(word[:_LONGEST_WORD], self.stemmer) % self.n_features


def combine(earlier: WordTally, later: WordTally) -> WordTally:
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
    return WordTally(earlier.n_texts + later.n_texts, columns, frequencies, words, leads)


def subtract(whole: WordTally, part: WordTally, uses: Counter[str]) -> WordTally:
    """The tally without some of its texts, given their own tally and their `Hasher.uses`.

    A word that only those texts used must go too. Its lead is at most its uses, so it falls to
    zero, and the column is then named by its number until another word falls in it.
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
    return WordTally(n_texts, whole.columns[kept], frequencies[kept], words[kept], leads[kept])


def narrowed(tally: WordTally, other: WordTally) -> WordTally:
    """The tally of only those columns that `other` has too, under their names there."""
    columns, here, there = np.intersect1d(tally.columns, other.columns, True, return_indices=True)
    words, leads = other.words[there], other.leads[there]
    return WordTally(tally.n_texts, columns, tally.frequencies[here], words, leads)


def inverse_frequencies(tally: WordTally, n_features: int) -> Array:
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
