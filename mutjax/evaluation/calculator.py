"""Does the calculator compute where it should, and stay dark where it shouldn't?"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mutjax.data.arithmetic import Problem
from mutjax.evaluation.answers import opens_with
from mutjax.inference import LanguageModel
from mutjax.model import Llama
from mutjax.model.compiling import forward_jit
from mutjax.mutation import Site, mutate_step
from mutjax.mutation.calculator.display import DARK

_ROW_LENGTH, _ROWS_AT_ONCE = 512, 2
_ROOM_AFTER_ANSWER = 4  # tokens: a space, a currency sign, and enough to see that the number has ended


class Attempt(NamedTuple):
    problem: Problem
    reply: str
    correct: bool


def attempt(
    lm: LanguageModel, problems: Sequence[Problem], *, chat: bool = False, batch_size: int = 64
) -> list[Attempt]:
    """Generate freely from each problem. A reply is correct if it begins with the answer."""
    by_length = sorted(problems, key=lambda problem: (len(problem.expression) // 16, len(problem.answer)))
    attempts = {}
    for start in range(0, len(problems), batch_size):
        batch = by_length[start : start + batch_size]
        prompts = [lm.chat_prompt(problem.expression) if chat else problem.expression for problem in batch]
        room = max(
            len(answer) + len(answer) // 3 * ("," in text) + 3 * ("$" in text) for text, answer in batch
        )
        outs = lm.generate(prompts, max_new_tokens=room + _ROOM_AFTER_ANSWER, batch_size=batch_size)
        for problem, out in zip(batch, outs, strict=True):
            attempts[problem] = Attempt(problem, out.text, opens_with(out.text, problem.answer))
    return [attempts[problem] for problem in problems]


def accuracy(attempts: Sequence[Attempt]) -> float:
    return sum(one.correct for one in attempts) / len(attempts)


def firings(lm: LanguageModel, texts: Iterable[str], tokens: int) -> tuple[list[str], int]:
    """The text before each place where the display lights, and how many of `tokens` there were to read."""
    assert lm.mutation
    stream = np.zeros((2, -(-tokens // (_ROW_LENGTH * _ROWS_AT_ONCE)), _ROWS_AT_ONCE, _ROW_LENGTH), np.int32)
    flat, count = stream.reshape(2, -1), 0
    for count, (token, segment) in enumerate(_numbered_tokens(lm, texts), 1):
        flat[:, count - 1] = token, segment
        if count == tokens:
            break
    (site,) = lm.mutation.sites
    lit = np.ravel([_lit(lm.model, site, *batch) for batch in stream.swapaxes(0, 1) if batch[1].any()])
    onsets = np.flatnonzero(lit & ~np.roll(lit, 1))
    return [lm.tokenizer.decode(flat[0, max(at - 24, 0) : at + 1].tolist()) for at in onsets], count


def _numbered_tokens(lm: LanguageModel, texts: Iterable[str]) -> Iterator[tuple[int, int]]:
    return ((token, segment) for segment, text in enumerate(texts, 1) for token in lm.tokenizer.encode(text))


@forward_jit
def _lit(model: Llama, site: Site, tokens: Array, segment_ids: Array) -> Array:
    activations = model(tokens, segment_ids).activations
    parts = [activations[layer] for layer in site.layers]
    if len(parts) > 1:  # the last is only written, so the layers up to it needn't run
        parts[-1] = jnp.zeros_like(parts[0])
    state = site.params.rule.init_state(len(tokens))
    _, _, aux = mutate_step(jnp.concatenate(parts, axis=-1), site.mask, site.params, state, segment_ids)
    return aux.trace.readout.piece != DARK
