"""Parsing the next parts of a file in threads, while the last one is being used."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Part = TypeVar("Part")
Parsed = TypeVar("Parsed")

# One thread reads the file and uses the results, and it cannot keep up with more.
_MOST_THREADS = 4


def parsed_ahead(parse: Callable[[Part], Parsed], parts: Iterable[Part]) -> Iterator[Parsed]:
    """As `map`, with one part in memory for each thread."""
    n_threads = min(_MOST_THREADS, pa.cpu_count())
    waiting: deque[Future[Parsed]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for part in parts:
            waiting.append(pool.submit(parse, part))
            if len(waiting) > n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
