"""Reads prompts into a cache, all but the last token of each: that one starts the decoding."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from mutjax.inference import shapes
from mutjax.inference.decoding import Programs
from mutjax.model import Cache


def read(
    programs: Programs, cache: Cache, texts: Sequence[Sequence[int]], *, drafting: bool = False
) -> Cache:
    """Add each text to its row. With `drafting`, a short text uses the program that will check drafts."""
    rows, longest = len(cache.filled), max(map(len, texts))
    chunk = shapes.chunk_length(rows, longest)
    tokens, lengths = np.zeros((rows, longest + -longest % chunk), np.int32), np.zeros(rows, np.int32)
    for row, text in enumerate(texts):
        tokens[row, : len(text)], lengths[row] = text, len(text)
    predict = False if drafting and chunk == shapes.chunk_length(1, 0) else None
    for start in range(0, longest, chunk):
        cache, _ = programs.prefill(cache, tokens[:, start : start + chunk], lengths - start, predict)
    return cache


def read_in_groups(
    programs: Programs, prompts: Sequence[list[int]], rows: int
) -> Iterator[tuple[Cache, int]]:
    """For each prompt, a cache and the row that holds it until the next is asked for.

    An opening that all prompts share, such as worked examples, is read only once.
    """
    ends = zip(min(prompts), max(prompts), strict=False)  # what the first and last share, all do
    shared = [token for token, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], ends)]
    size = rows if read_well_together(programs, [shared], rows) else 1
    cache = programs.empty_cache(size, shapes.capacity(rows, max(map(len, prompts))))
    cache = read(programs, cache, [shared] * size)
    opening, waiting = cache.mark(), deque(prompt[len(shared) :] for prompt in prompts)
    while waiting:
        size = rows if read_well_together(programs, list(itertools.islice(waiting, rows)), rows) else 1
        cache = cache.rewind(opening)
        if size != len(cache.filled):
            cache = programs.only_rows(cache, [0] * size)
            opening = cache.mark()
        group = [waiting.popleft() for _ in range(min(size, len(waiting)))]
        cache = read(programs, cache, group)
        yield from ((cache, row) for row in range(len(group)))


def read_well_together(programs: Programs, texts: Sequence[Sequence[int]], rows: int) -> bool:
    """Not if over a third of the work would be padding, and enough of it to repay a shape for one row."""
    tokens = sum(map(len, texts))
    padding = rows * max(map(len, texts)) - tokens
    return padding <= tokens / 2 or not programs.worth_a_shape(padding)
