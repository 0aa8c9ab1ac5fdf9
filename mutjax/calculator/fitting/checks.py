"""Free generation from problems, and whether it comes to their answers."""

import dataclasses
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from mutjax.data.arithmetic import Problem, binary
from mutjax.evaluation.answers import opens_with
from mutjax.inference import LanguageModel

THINKING = "enable_thinking"  # the option of SmolLM3's and Qwen3's chat templates
_ROOM_AFTER_ANSWER = 4  # tokens: a space, a currency sign, and enough to see that the number has ended
_QUICK_CHECKS, _CHECKED_AT_ONCE = 48, 8


class Attempt(NamedTuple):
    problem: Problem
    reply: str
    correct: bool


def without_thinking(lm: LanguageModel) -> LanguageModel:
    """A model that replies at once."""
    options = {THINKING: False} if lm.tokenizer.template_reads(THINKING) else {}
    return dataclasses.replace(lm, template_options={**lm.template_options, **options})


def attempt(
    lm: LanguageModel,
    problems: Sequence[Problem],
    *,
    chat: bool = False,
    is_right: Callable[[str, str], bool] = opens_with,
    patience: int = 0,
    batch_size: int = 64,
) -> list[Attempt]:
    """A reply that isn't right at once gets `patience` more tokens, to the end of its line or turn."""
    attempts = dict[Problem, Attempt]()

    def generate(some: list[Problem], spare: int) -> None:
        """In one call, since each would compile shapes of its own."""
        prompts = [lm.chat_prompt(problem.expression) if chat else problem.expression for problem in some]
        room, stop = max(_room(lm, problem) for problem in some) + spare, None if chat else "\n"
        outs = lm.generate(prompts, max_new_tokens=room, stop=stop, batch_size=batch_size)
        for problem, out in zip(some, outs, strict=True):
            attempts[problem] = Attempt(problem, out.text, is_right(out.text, problem.answer))

    generate(sorted(set(problems)), 0)
    if patience and (missed := [one.problem for one in attempts.values() if not one.correct]):
        generate(missed, patience)
    return [attempts[problem] for problem in problems]


def _room(lm: LanguageModel, problem: Problem) -> int:
    text, answer = problem
    marks = len(answer) // 3 * ("," in text) + 3 * ("$" in text)
    return len(lm.tokenizer.encode_piece(answer)) + marks + _ROOM_AFTER_ANSWER


def accuracy(attempts: Sequence[Attempt]) -> float:
    return sum(one.correct for one in attempts) / len(attempts)


def soundness(lm: LanguageModel) -> float:
    """The share of answers, alone, in sentences and to questions, that greedy decoding would give."""
    lm, rng, pairs = without_thinking(lm), Random(0), []
    for index in range(_QUICK_CHECKS):
        text, answer = binary(rng, 12, rng.choice("+*"))
        prompts = [
            f"{text} = ",
            f"She has {text} = ",
            *([lm.chat_prompt(f"What is {text}?")] if lm.tokenizer.has_chat_template else []),
        ]
        prompt = prompts[index % len(prompts)]
        pairs.append(
            (
                len(lm.tokenizer.encode(prompt)) + 4 * prompt.startswith("She"),
                lm.tokenizer.encode(prompt + answer),
            )
        )
    length = max(len(ids) for _, ids in pairs)
    right = 0
    for start in range(0, len(pairs), _CHECKED_AT_ONCE):
        batch = pairs[start : start + _CHECKED_AT_ONCE]
        chosen = lm.logits([ids + [0] * (length - len(ids)) for _, ids in batch]).argmax(axis=-1).tolist()
        # In a sentence the first digits may be followed by a comma, which is the model's choice.
        right += sum(
            row[at - 1 : len(ids) - 1] == ids[at:] for row, (at, ids) in zip(chosen, batch, strict=True)
        )
    return right / len(pairs)
