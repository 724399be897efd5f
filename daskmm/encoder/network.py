"""A model's network, loaded once in each process and shared by its threads."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from daskmm.base.arrays import Array
from daskmm.encoder.files import TOKENIZER, Pin, folder_of, network_in
from daskmm.encoder.layers import pool, unit_length
from daskmm.encoder.runtime import open_session
from daskmm.encoder.settings import read_settings, version_1_settings
from daskmm.encoder.tokenizer import TextOptions, Tokenizer
from daskmm.errors import InputError

# Enough for the products to run at full speed, while a layer's activations stay in the cache.
_TOKENS_AT_ONCE = 512
# The output of a network that was exported with its pooling and later layers inside.
_POOLED_OUTPUT = "sentence_embedding"

_loading = threading.Lock()


class OnnxNetwork:
    """A model's ONNX session, with its `settings`, its `tokenizer` and the `width` of its rows."""

    def __init__(self, folder: Path, version: int, session: Any) -> None:
        self._session = session
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        outputs = [entry.name for entry in self._session.get_outputs()]
        self._output = _POOLED_OUTPUT if _POOLED_OUTPUT in outputs else outputs[0]
        if version == 1:
            self.settings = version_1_settings(folder)
        elif self._output == "logits":
            raise ValueError("Its network gives logits, as a classifier does, and no embeddings.")
        else:
            self.settings = read_settings(folder, self._output == _POOLED_OUTPUT)
        self.tokenizer = Tokenizer(folder / TOKENIZER, self.settings)
        self.width = self._run(np.zeros((1, 2), np.int64), 0).shape[1]

    def encode(self, texts: Sequence[str], options: TextOptions) -> Array:
        """A float32 row of unit length for each text, or zeros for a blank one.

        A long text's row is the mean of its windows' rows, weighted by their numbers of tokens.
        """
        windows, owners = [], []
        for row, text in enumerate(texts):
            for window in self.tokenizer.windows(text, options):
                windows.append(window)
                owners.append(row)
        pools_prefix = self.settings.pools_prompt
        n_skipped = 0 if pools_prefix else self.tokenizer.prefix_length(options.prefix)
        weights = np.array([len(window) for window in windows], np.float32)
        rows = np.zeros((len(texts), self.width), np.float32)
        np.add.at(rows, np.array(owners, int), weights[:, None] * self._embed(windows, n_skipped))
        return unit_length(rows)

    def outputs(self, window: list[int]) -> dict[str, Array]:
        """Every output of the network for one window of tokens, by its name."""
        names = [entry.name for entry in self._session.get_outputs()]
        feed = self._feed(np.array([window], np.int64))
        return dict(zip(names, self._session.run(names, feed), strict=True))

    def _embed(self, windows: list[list[int]], n_skipped: int) -> Array:
        """A row for each window. Only those of equal length run together, so none is padded."""
        by_length = defaultdict(list)
        for at, window in enumerate(windows):
            by_length[len(window)].append(at)
        rows = np.empty((len(windows), self.width), np.float32)
        for length, places in by_length.items():
            n_batches = min(len(places), 1 + length * len(places) // _TOKENS_AT_ONCE)
            for batch in np.array_split(places, n_batches):
                ids = np.array([windows[at] for at in batch], np.int64)
                rows[batch] = self._run(ids, n_skipped)
        return rows

    def _run(self, ids: Array, n_skipped: int) -> Array:
        """Rows of unit length for (windows, tokens) ``ids``, pooled without the first tokens."""
        (output,) = self._session.run([self._output], self._feed(ids))
        rows = output.astype(np.float32, copy=False)
        if rows.ndim == 3:
            rows = pool(rows, self.settings.poolings, n_skipped)
        elif n_skipped:
            raise ValueError("Its network pools by itself, so the prefix cannot be left out.")
        for layer in self.settings.layers:
            rows = layer(rows)
        return unit_length(rows)

    def _feed(self, ids: Array) -> dict[str, Array]:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.tile(np.arange(ids.shape[1], dtype=ids.dtype), (len(ids), 1)),
        }
        if unknown := [name for name in self._inputs if name not in known]:
            raise ValueError(f"Its network takes {unknown[0]}, which a text does not give.")
        return {name: known[name] for name in self._inputs}


def load(pinned: Pin) -> OnnxNetwork:
    """The pinned model, read from its files unless this process holds it already."""
    with _loading:
        return _load(pinned)


def read(pinned: Pin, rewrite: Callable[[Path], bytes] | None = None) -> OnnxNetwork:
    """The pinned model, read from its files. Its ONNX file may go through ``rewrite`` first."""
    folder = folder_of(pinned)
    path = network_in(folder)
    try:
        return OnnxNetwork(folder, pinned.version, open_session(rewrite(path) if rewrite else path))
    except Exception as error:  # ONNX Runtime's errors have no other base.
        cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise InputError(
            f"The model {pinned.source} does not work as a text encoder"
            f"{' in 8 bits' if rewrite else ''}. {cause}"
        ) from error


@lru_cache(maxsize=2)
def _load(pinned: Pin) -> OnnxNetwork:
    return read(pinned, None if pinned.smoothing is None else partial(_quantized, pinned.smoothing))


def _quantized(smoothing: bytes, path: Path) -> bytes:
    from daskmm.encoder.quantization import quantized, signed_sums_are_exact

    return quantized(path, np.frombuffer(smoothing, np.float32), signed_sums_are_exact())
