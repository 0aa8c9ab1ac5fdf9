"""Drives the compiled programs from the host, with shapes rounded up so that few are compiled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from mutjax.inference import decoding
from mutjax.inference.decoding import MAX_STEPS, Rows, Steps
from mutjax.inference.replies import Options, Reply
from mutjax.inference.sampling import Sampling
from mutjax.inference.trace import Calculation
from mutjax.model import Cache, Llama
from mutjax.mutation import Mutation

# Compiling a shape takes seconds, so small jobs all get the same one.
_LEAST_TOKENS, _LEAST_CHUNK, _LEAST_CAPACITY = 64, 16, 64
_STEPS_BETWEEN_STOP_CHECKS = 4


def bucket(size: int, least: int = _LEAST_TOKENS) -> int:
    return max(least, 1 << (size - 1).bit_length())


def random_keys(replies: Sequence[Reply], seed: int | None) -> np.ndarray:
    """A key for each reply, whatever its neighbours. Repeats of one prompt get different keys."""
    seen, keys = Counter[tuple[int, ...]](), []
    for reply in replies:
        seen[prompt := tuple(reply.prompt)] += 1
        keys.append(np.random.SeedSequence([seed or 0, seen[prompt], *prompt]).generate_state(2))
    return np.array(keys)


def run_batch(
    model: Llama,
    mutation: Mutation | None,
    replies: Sequence[Reply],
    keys: np.ndarray,
    options: Options,
    eos_ids: Sequence[int],
    *,
    streaming: bool = False,
) -> Iterator[None]:
    """Generate until every reply is finished, yielding whenever they have grown."""
    spare = bucket(len(replies), 1) - len(replies)

    def column(values: ArrayLike) -> Any:
        """One entry for each row of the batch. The spare rows are finished from the start."""
        array = np.asarray(values)
        return np.concatenate([array, np.zeros((spare, *array.shape[1:]), array.dtype)])

    def rows_with(keys: Any) -> Rows:
        last_tokens, room = np.array([(reply.last_token, reply.room) for reply in replies], np.int32).T
        return Rows(column(last_tokens), column(room), keys)

    rows = rows_with(column(keys))
    cache = _prefill(
        model, mutation, [reply.prompt[:-1] for reply in replies] + [[]] * spare, int(rows.remaining.max())
    )
    vocabulary = model.config.vocab_size
    sampling = Sampling(
        float(options.temperature), int(min(options.top_k or vocabulary, vocabulary)), float(options.top_p)
    )
    count = 1 if streaming or options.tool else _STEPS_BETWEEN_STOP_CHECKS if options.stop else MAX_STEPS

    while not all(reply.finish_reason for reply in replies):
        cache, rows, steps = decoding.decode(
            model, mutation, cache, rows, sampling, np.array(eos_ids, int), count
        )
        rows, steps = jax.device_get((rows, steps))
        _hand_out(steps, replies)
        rows = rows_with(rows.key)  # a stop string or a tool may have overruled the device
        yield


def _prefill(model: Llama, mutation: Mutation | None, prompts: Sequence[list[int]], room: int) -> Cache:
    """A cache that holds the prompts, padded on the left, and has room for `room` more tokens."""
    longest = max(map(len, prompts))
    # On CPU, XLA updates a float32 cache in place, but copies a bfloat16 one at every step.
    tokens_at_once, dtype = (512, np.float32) if jax.default_backend() == "cpu" else (8192, model.dtype)
    share = _LEAST_TOKENS // len(prompts)
    chunk = max(min(bucket(longest, share), tokens_at_once // len(prompts)), _LEAST_CHUNK)
    width = -(-longest // chunk) * chunk
    tokens, segment_ids = np.zeros((2, len(prompts), width), np.int32)
    for row, prompt in enumerate(prompts):
        tokens[row, width - len(prompt) :], segment_ids[row, width - len(prompt) :] = prompt, 1

    capacity = bucket(width + room, max(4 * share, _LEAST_CAPACITY))
    cache = Cache.empty(model.config, len(prompts), capacity, dtype, mutation, model.mesh)
    for start in range(0, width, chunk):
        span = np.s_[:, start : start + chunk]
        cache = decoding.prefill(model, mutation, cache, tokens[span], segment_ids[span])
    return cache


def _hand_out(steps: Steps, replies: Sequence[Reply]) -> None:
    for step, row in np.argwhere(steps.live):
        reply, readouts = replies[row], steps.readouts
        if not reply.finish_reason:
            if readouts and readouts.stating[step, row]:
                reply.calculations[int(readouts.serial[step, row])] = Calculation.at(readouts, (step, row))
            reply.add(int(steps.tokens[step, row]))
