"""A rule may know many tokens ahead, and the model can check them all in one pass.

A draft is only a guess: every token that reaches the reply is the model's own greedy choice.
"""

import numpy as np

from mutjax.inference import shapes
from mutjax.inference.decoding import Programs
from mutjax.inference.prefilling import read
from mutjax.model import Cache


def check(programs: Programs, cache: Cache, draft: list[int]) -> tuple[Cache, list[int]]:
    """The tokens that the model writes after `draft[0]`, up to the first that the draft didn't foresee."""
    chunk, before = shapes.chunk_length(1, 0), cache.mark()
    draft = draft[:chunk]
    tokens = np.array([draft + [0] * (chunk - len(draft))], np.int32)
    cache, likeliest = programs.prefill(cache, tokens, np.array([len(draft)], np.int32), True)
    chosen = np.asarray(likeliest)[0, : len(draft)].tolist()
    count = next((at for at in range(1, len(draft)) if draft[at] != chosen[at - 1]), len(draft))
    if count < len(draft):  # the rule has been shown tokens that were never written
        cache = read(programs, cache.rewind(before), [draft[:count]], drafting=True)
    return cache, chosen[:count]
