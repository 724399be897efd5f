"""How each block was predicted before it was learnt, and whether that signals drift."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array

# The columns of a history, which has one row of counts for each block after the first.
N_ROWS, N_RIGHT, N_NO_CHANGE, N_MAJORITY, DRIFT = range(5)
# The blocks against which a new one is judged: enough to gauge their spread, all still recent.
REFERENCE_BLOCKS = 10
# A drop is sharp if it is large, and also beyond what chance or the stream's usual swings give.
MIN_DROP = 0.1
MIN_DEVIATIONS = 3.5


@dataclass(frozen=True)
class BlockRecord:
    """How one block was predicted before it was learnt.

    Attributes
    ----------
    block : int
        The block's position in the stream. Block 0 has no record: nothing came before it.
    n_rows : int
    accuracy : float
    no_change : float
        The accuracy of repeating the last label of the block before.
    majority : float
        The accuracy of naming the commonest class of all earlier blocks.
    drift : bool
        Whether accuracy fell sharply below that of the blocks before.
    """

    block: int
    n_rows: int
    accuracy: float
    no_change: float
    majority: float
    drift: bool


def empty_history() -> Array:
    """The history before any block has been scored."""
    return np.zeros((0, DRIFT + 1), np.int32)


def record_block(history: Array, labels: Array, n_right: int, last: int, commonest: int) -> Array:
    """The history with one more block, given the last and the commonest class before it."""
    drift = is_drift(history, len(labels), n_right)
    counts = [len(labels), n_right, np.sum(labels == last), np.sum(labels == commonest), drift]
    return np.vstack([history, np.array(counts, np.int32)])


def rescored(history: Array, first: int, outcomes: Array) -> Array:
    """The history with its blocks from `first` on judged by other predictions of their rows.

    ``outcomes`` has 1 or 0 for each row from that block on, or NaN for one with no such prediction.
    """
    history, start = history.copy(), 0
    for at in range(first, len(history)):
        n_rows = history[at, N_ROWS]
        own, start = outcomes[start : start + n_rows], start + n_rows
        if not np.isnan(own).all():
            history[at, N_RIGHT] = round(np.nanmean(own) * n_rows)
        history[at, DRIFT] = is_drift(history[:at], n_rows, history[at, N_RIGHT])
    return history


def is_drift(history: Array, n_rows: int, n_right: int) -> bool:
    """Whether a block's accuracy is sharply below that of the blocks since the last drift."""
    recent = history[-REFERENCE_BLOCKS:]
    recent = recent[np.flatnonzero(recent[:, DRIFT]).max(initial=-1) + 1 :]
    if not len(recent):
        return False
    rows, right = recent[:, N_ROWS], recent[:, N_RIGHT]
    pooled = (right.sum() + n_right) / (rows.sum() + n_rows)
    chance = np.sqrt(pooled * (1 - pooled) * (1 / n_rows + 1 / rows.sum()))
    # Only the later half: a model that is still improving is not swinging.
    swing = np.std((right / rows)[len(rows) // 2 :])
    drop = right.sum() / rows.sum() - n_right / n_rows
    return bool(drop > max(MIN_DROP, MIN_DEVIATIONS * max(chance, swing)))


def records(history: Array) -> tuple[BlockRecord, ...]:
    """The history as records."""
    return tuple(
        BlockRecord(block, rows, right / rows, same / rows, commonest / rows, bool(drift))
        for block, (rows, right, same, commonest, drift) in enumerate(history.tolist(), 1)
    )
