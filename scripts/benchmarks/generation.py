"""Generation through the public API, in turns with transformers and llama.cpp."""

import copy
import dataclasses
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from random import Random
from typing import Any

import jax

import mutjax
from benchmarks import llama_cpp_rival
from benchmarks.measuring import medians, ratio, report
from benchmarks.rival import Rival
from benchmarks.subject import Subject, matrix_weights
from mutjax import LanguageModel

STORY = "Once upon a time there was a"
ESSAYS = ["Describe a harbour town at dawn.", "Why do leaves change colour?", "Tell me a story about a fox."]


def _endless(lm: LanguageModel) -> LanguageModel:
    """So that every contestant writes as many tokens."""
    tokenizer = copy.copy(lm.tokenizer)
    tokenizer.eos_ids = ()
    return dataclasses.replace(lm, tokenizer=tokenizer)


class Generation:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.mutated = {
            f"mutjax, {dtype}": mutjax.load(subject.model, mutation=subject.mutation, dtype=dtype)
            for dtype in subject.dtypes
        }
        self.lm = next(iter(self.mutated.values()))
        self.plain = {name: dataclasses.replace(lm, mutation=None) for name, lm in self.mutated.items()}
        self.endless = {name: _endless(lm) for name, lm in self.plain.items()}

        self.rivals = {f"transformers, {dtype}": Rival(subject.model, dtype) for dtype in subject.dtypes}
        if not subject.on_cpu:
            self.rivals["transformers, compiled"] = Rival(subject.model, "bfloat16", compiled=True)
        self.llama_cpp = {}
        if subject.on_cpu and "bfloat16" in subject.dtypes and llama_cpp_rival.is_installed():
            encode = self.lm.tokenizer.encode
            self.llama_cpp["llama.cpp"] = llama_cpp_rival.LlamaCppRival(
                subject.model, encode, subject.scratch
            )

    def _writers(self, prompts: Sequence[str], tokens: int) -> dict[str, Callable[[], Any]]:
        options = {"max_new_tokens": tokens, "batch_size": 64, "drafts": False}
        return (
            {name: partial(lm.generate, prompts, **options) for name, lm in self.endless.items()}
            | {
                name: partial(r.generate, prompts, tokens, min_new_tokens=tokens)
                for name, r in self.rivals.items()
            }
            | {name: partial(rival.generate, prompts, tokens) for name, rival in self.llama_cpp.items()}
        )

    def _compare(
        self,
        work: str,
        seconds: dict[str, float],
        figure: Callable[[float], str],
        tokens: int = 0,
        passes: int = 0,
        chosen: int = 0,
    ) -> None:
        """`tokens` go through the layers in `passes` readings of the weights, and `chosen` to the head."""
        peers, limits = [name for name in seconds if name not in self.plain], self.subject.limits
        for name, taken in seconds.items():
            speeds = [f"{seconds[peer] / taken:.2f}× {peer}" for peer in peers if name in self.plain]
            share = ""
            if tokens and (lm := self.plain.get(name)):
                reading = passes * sum(w.nbytes for w in jax.tree.leaves(lm.model)) / limits.bytes_per_second
                config = lm.model.config
                spared = (tokens - (chosen or tokens)) * config.vocab_size * config.hidden_size
                products = 2 * (tokens * matrix_weights(config) - spared) / limits.flops[lm.model.dtype.name]
                limit = "bandwidth" if reading > products else "the matrix rate"
                share = f"{max(reading, products) / taken:.0%} of {limit}"
            report(work, name, figure(taken), *speeds, share)

    def _after_the_first(
        self, writers: Callable[[int], dict[str, Callable[[], Any]]], steps: int, **limits: Any
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Seconds to the first token, and for `steps` more."""
        runs = {(name, count): run for count in (1, 1 + steps) for name, run in writers(count).items()}
        seconds = medians(runs, **limits)
        first = {name: taken for (name, count), taken in seconds.items() if count == 1}
        return first, {name: seconds[name, 1 + steps] - taken for name, taken in first.items()}

    def _decoding(self, work: str, prompts: list[str], steps: int) -> None:
        first, rest = self._after_the_first(partial(self._writers, prompts), steps, seconds=12)
        read, written = sum(len(self.lm.tokenizer.encode(text)) for text in prompts), len(prompts) * steps
        self._compare(
            f"decode, {work}", rest, lambda taken: f"{written / taken:,.0f} tokens/s", written, steps
        )
        self._compare(
            f"first token, {work}", first, lambda taken: f"{1000 * taken:,.0f} ms", read, 1, len(prompts)
        )

    def _prose(self, tokens: int, skip: int = 0) -> str:
        words = " ".join(row["question"] for row in self.subject.problems(300)[skip:])
        return self.lm.tokenizer.decode(self.lm.tokenizer.encode(words)[:tokens])

    def decode(self) -> None:
        is_small = matrix_weights(self.lm.model.config) < 1e9 or not self.subject.on_cpu
        for batch, steps in [(1, 64), (16, 32), (64, 24)] if is_small else [(1, 16), (16, 12)]:
            self._decoding(f"batch {batch}", [self._prose(24, row) for row in range(batch)], steps)

    def stream(self) -> None:
        streams = {
            name: partial(lambda lm: list(lm.stream(STORY, max_new_tokens=64, drafts=False)), lm)
            for name, lm in self.endless.items()
        }
        rivals = {name: run for name, run in self._writers([STORY], 64).items() if name not in self.plain}
        self._compare(
            "stream 64 tokens", medians(streams | rivals), lambda taken: f"{64 / taken:,.0f} tokens/s", 64, 64
        )

    def int8(self) -> None:
        narrow, lm = copy.copy(self), mutjax.load(self.subject.model, mutation=None, dtype="int8")
        narrow.plain, narrow.endless = {"mutjax, int8": lm}, {"mutjax, int8": _endless(lm)}
        narrow._decoding("batch 1", [self._prose(8)], 64)

    def long(self) -> None:
        self._decoding("a prompt of 2,000 tokens", [self._prose(2000)], 32)
        prompts = [self._prose(tokens, row) for row, tokens in enumerate([2000, 1000, 300, 40])]
        self._compare(
            "4 prompts of 40 to 2,000 tokens, 32 more each",
            medians(self._writers(prompts, 32), 3, 10),
            "{:.1f} s".format,
        )

    def _asked(self, questions: Iterable[str]) -> list[str]:
        return list(map(self.lm.chat_prompt if self.lm.tokenizer.has_chat_template else str, questions))

    def problems(self) -> None:
        prompts = self._asked(row["question"] for row in self.subject.problems(64))
        runs = {name: partial(lm.generate, prompts) for name, lm in self.plain.items()}
        runs |= {name: partial(rival.generate, prompts, 256, 32) for name, rival in self.rivals.items()}
        eager = [name for name, rival in self.rivals.items() if not rival.compiled]  # nothing to compile
        self._compare(
            "64 word problems, to the end or 256 tokens", medians(runs, 3, 120, warm=eager), "{:.1f} s".format
        )

    def _on_and_off(
        self, name: str, prompts: list[str], tokens: int, drafts: bool = False
    ) -> dict[str, Callable[[], Any]]:
        pair = {"on": _endless(self.mutated[name]), "off": self.endless[name]}
        options = {"max_new_tokens": tokens, "batch_size": 64, "drafts": drafts}
        return {state: partial(lm.generate, prompts, **options) for state, lm in pair.items()}

    def calculator(self) -> None:
        def cost(work: str, prompts: list[str], tokens: int) -> None:
            pair = self._on_and_off(next(iter(self.mutated)), prompts, tokens)
            slowdown = ratio(pair["on"], pair["off"], 25 if self.subject.on_cpu else 3)
            report("the calculator's cost", work, f"{slowdown - 1:+.1%}")

        rng = Random(0)
        steps = [(rng.randrange(1000, 9999), rng.randrange(1000, 9999)) for _ in range(200)]
        sums = [f"{a} + {b} = {a + b}\n" for a, b in steps]
        sizes = [(1, 128), (16, 32)] if self.subject.on_cpu else [(1, 128), (16, 128), (64, 128)]
        for batch, tokens in sizes:
            cost(f"decode, batch {batch}, dark", [STORY] * batch, tokens)
            cost(f"decode, batch {batch}, busy", [sums[row] + sums[-row - 1] for row in range(batch)], tokens)
        for work, text in [("dark", self._prose(2000)), ("busy", "".join(sums))]:
            prompt = self.lm.tokenizer.decode(self.lm.tokenizer.encode(text)[:500])
            cost(f"prefill of 500 tokens, {work}", [prompt], 1)

    def drafts(self) -> None:
        rng = Random(0)
        for digits in (10, 15):
            a, b = (rng.randrange(4 * 10 ** (digits - 1), 10**digits) for _ in range(2))
            tokens = len(self.lm.tokenizer.encode_piece(f" {a * b}"))
            for name in self.mutated:
                writers = partial(self._on_and_off, name, [f"{a} * {b} ="], drafts=True)
                _, seconds = self._after_the_first(writers, tokens - 1, rounds=7)
                speed = f"{seconds['off'] / seconds['on']:.2f}× the base model"
                report(f"a result of {2 * digits} digits", name, speed)

    def copies(self) -> None:
        name, lm = list(self.plain.items())[-1]
        questions = [row["question"] for row in self.subject.problems(6)]
        lm.generate(STORY * 3, max_new_tokens=40)  # compiles the check
        for work, prompts in {"word problems": questions, "prose": ESSAYS}.items():
            seconds, tokens = Counter[bool](), Counter[bool]()
            for prompt, drafts in itertools.product(self._asked(prompts), (True, False)):
                lm.generate(
                    prompt + STORY * 3, max_new_tokens=160, drafts=drafts, stop=" "
                )  # compiles the rest
                started = time.perf_counter()
                tokens[drafts] += len(lm.generate(prompt, max_new_tokens=160, drafts=drafts).tokens)
                seconds[drafts] += time.perf_counter() - started
            speed = tokens[True] / seconds[True] / (tokens[False] / seconds[False])
            report(f"{work}, one at a time", name, f"{speed:.2f}× as fast as without drafts")
