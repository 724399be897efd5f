"""A tokenizer and a network, loaded once in each process and shared by its threads."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from daskmm.arrays import Array
from daskmm.encoder.files import POOLING, TOKENIZER, Pin, folder_of, network_in
from daskmm.errors import InputError

# Enough for the products to run at full speed, while a layer's activations stay in the cache.
_TOKENS_AT_ONCE = 512
# No token is longer on average, so the tokenizer need not read the rest of a long text.
_CHARACTERS_PER_TOKEN = 100
_POOLINGS = {"pooling_mode_mean_tokens", "pooling_mode_cls_token"}

_loading = threading.Lock()


class Network:
    def __init__(self, folder: Path) -> None:
        # ONNX Runtime reports its use to its makers unless this is set before it loads.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Dask supplies the threads.
        options.log_severity_level = 4  # Its errors are raised too.
        self._tokenizer = Tokenizer.from_file(folder / TOKENIZER).compile()
        self._session = onnxruntime.InferenceSession(
            network_in(folder), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        outputs = [entry.name for entry in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._first_token_only = _pools_first_token(folder)
        self.width = self.embed(np.array(self.tokens(["a"], 8))).shape[1]

    def tokens(self, texts: Sequence[str], max_tokens: int) -> list[list[int]]:
        from tokenizers import Truncation

        cut, longest = Truncation(max_tokens), max_tokens * _CHARACTERS_PER_TOKEN
        whole = (text.strip()[:longest].encode(errors="ignore").decode() for text in texts)
        return [self._tokenizer.encode(text, padding=None, truncation=cut).ids for text in whole]

    def embed(self, tokens: Array) -> Array:
        """One row of unit length for each row of ``tokens``, which has no padding."""
        known = {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
        (rows,) = self._session.run([self._output], {name: known[name] for name in self._inputs})
        if rows.ndim == 3:
            rows = rows[:, 0] if self._first_token_only else rows.mean(axis=1, dtype=np.float32)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        unit: Array = rows / np.where(lengths > 0, lengths, 1)
        return unit


def load(pinned: Pin) -> Network:
    with _loading:
        return _load(pinned)


@lru_cache(maxsize=2)
def _load(pinned: Pin) -> Network:
    folder = folder_of(pinned)
    try:
        return Network(folder)
    except Exception as error:  # ONNX Runtime's errors have no other base.
        raise InputError(
            f"The model {pinned.source} does not work as a text encoder. "
            f"{type(error).__name__}: {error}"
        ) from error


def encode(pinned: Pin, max_tokens: int, texts: Sequence[str]) -> Array:
    """Embed each text. A blank one gives zeros.

    Only texts with as many tokens run together, so no work goes into padding.
    """
    network = load(pinned)
    tokens, by_length = network.tokens(texts, max_tokens), defaultdict(list)
    for at, text in enumerate(texts):
        if text.strip() and tokens[at]:
            by_length[len(tokens[at])].append(at)
    rows = np.zeros((len(texts), network.width), np.float32)
    for length, alike in by_length.items():
        for some in np.array_split(
            alike, min(len(alike), 1 + length * len(alike) // _TOKENS_AT_ONCE)
        ):
            rows[some] = network.embed(np.array([tokens[at] for at in some], np.int64))
    return rows


def _pools_first_token(folder: Path) -> bool:
    """Whether sentence-transformers would take the first token, and not the mean of all."""
    if not (folder / POOLING).is_file():
        return False
    config = json.loads((folder / POOLING).read_text("utf-8"))
    modes = {key for key, value in config.items() if key.startswith("pooling_mode_") and value}
    if len(modes) > 1 or modes - _POOLINGS:
        raise ValueError(f"it pools by {', '.join(sorted(modes))}, not by mean or first token.")
    return "pooling_mode_cls_token" in modes
