"""Reads prompts into a cache, all but the last token of each: that one starts the decoding."""

import itertools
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
    cache = programs.empty_cache(rows, shapes.capacity(rows, max(map(len, prompts[:rows]))))
    cache = read(programs, cache, [shared] * rows)
    opening = cache.mark()
    for start in range(0, len(prompts), rows):
        group = prompts[start : start + rows]
        cache = programs.grown(cache.rewind(opening), shapes.capacity(rows, max(map(len, group))))
        cache = read(programs, cache, [prompt[len(shared) :] for prompt in group])
        yield from ((cache, row) for row in range(len(group)))
