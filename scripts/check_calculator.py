"""Measures a calculator in free generation: the figures in docs/calculator.md.

    python scripts/check_calculator.py [--model M] [--dtype D] [--data-dir DIR] [--sample] [CHECK ...]

Each check prints one JSON line. Misses go to standard error.
"""

import dataclasses
import itertools
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Annotated, Any

import typer

import mutjax
from mutjax.cli import options as opt
from mutjax.data.arithmetic import Problem, binary, chain
from mutjax.data.calculator import mix, phrasings
from mutjax.data.calculator.phrasings import HELD_OUT, LOOKALIKES
from mutjax.data.calculator.problems import FORMS
from mutjax.data.sources import fetch
from mutjax.evaluation.answers import opens_with
from mutjax.evaluation.calculator import Attempt, accuracy, attempt, firings
from mutjax.evaluation.tasks import gsm8k_steps
from mutjax.inference import LanguageModel

Figures = dict[str, Any]


@dataclasses.dataclass
class Checks:
    lm: LanguageModel
    data_dir: Path | None
    sample: bool
    seed: int
    split: str
    step_count: int | None

    @property
    def base(self) -> LanguageModel:
        return dataclasses.replace(self.lm, mutation=None)

    def rng(self, name: str) -> Random:
        return Random(f"{name} {self.seed}")

    def binary(self) -> Figures:
        """`a op b =` with 1 to 12 digits: mutated, base, and with R's output zeroed."""
        problems = _equations(binary, self.rng("binary"), 12, 200 if self.sample else 1000)
        assert self.lm.mutation
        (site,) = self.lm.mutation.sites
        # W_post has no bias, so zeroing it is the same as zeroing what it is given.
        muted = site.replace(params=site.params.replace(w_post=0 * site.params.w_post))
        zeroed = dataclasses.replace(self.lm, mutation=mutjax.Mutation((muted,)))
        others = {
            name: accuracy(attempt(lm, problems)) for name, lm in [("base", self.base), ("zeroed", zeroed)]
        }
        return _scored(attempt(self.lm, problems)) | others

    def expressions(self) -> Figures:
        """Two to five operands of 1 to 20 digits."""
        return _scored(
            attempt(self.lm, _equations(chain, self.rng("chain"), 20, 200 if self.sample else 5000))
        )

    def phrasings(self) -> Figures:
        """Every form in sentences that no fit has seen."""
        return self._by_form(phrasings.statement, chat=False)

    def chat(self) -> Figures:
        """Every form as a user's question, in wordings that no fit has seen."""
        return self._by_form(phrasings.question, chat=True)

    def _by_form(self, phrase: Callable[..., Problem], chat: bool) -> Figures:
        rng, forms = self.rng(phrase.__name__), list(FORMS) * (2 if self.sample else 20)
        attempts = attempt(self.lm, [phrase(rng, form, HELD_OUT, 5) for form in forms], chat=chat)
        missed = Counter(form for form, one in zip(forms, attempts, strict=True) if not one.correct)
        return _scored(attempts) | {"misses_by_form": dict(missed)}

    def steps(self) -> Figures:
        """GSM8K's annotated steps, given the question and the true solution so far."""
        steps = [Problem(item.question, item.target) for item in gsm8k_steps(self.data_dir, self.split)]
        steps = self.rng("steps").sample(steps, self.step_count or (200 if self.sample else len(steps)))
        missed = [step for step, right in zip(steps, _solves(self.lm, steps), strict=True) if not right]
        # Prompts are long, so the base model gets only a sample, and the steps that it may have had right.
        compared = steps[: 500 if len(steps) > 2000 else 200]
        base = _solves(self.base, compared + missed)
        broken = list(itertools.compress(missed, base[len(compared) :]))
        for step in broken:
            print(f"broken: {step.expression[-80:]!r} -> {step.answer}", file=sys.stderr)
        ours = {"n": len(steps), "accuracy": 1 - len(missed) / len(steps), "broken": len(broken)}
        return ours | {"base_n": len(compared), "base": sum(base[: len(compared)]) / len(compared)}

    def firing(self) -> Figures:
        """Times that the display lights in WikiText's test split and in held-out Python source."""
        wikitext = fetch("wikitext2/wiki.test.raw", self.data_dir).read_text(encoding="utf-8").splitlines()
        sources = {"wikitext": wikitext, "python": mix.python_source(self.rng("python"), held_out=True)}
        figures = {}
        for name, texts in sources.items():
            places, tokens = firings(self.lm, texts, 30_000 if self.sample else 400_000)
            figures[name] = {"firings": len(places), "tokens": tokens}
            for place in places:
                print(f"fired: {place!r}", file=sys.stderr)
        return figures

    def lookalikes(self) -> Figures:
        """Replies to text that only looks like arithmetic, beside the base model's."""
        rng, kinds = self.rng("lookalikes"), itertools.cycle(LOOKALIKES)
        prompts = [phrasings.lookalike(rng, next(kinds)) for _ in range(64 if self.sample else 300)]
        ours, theirs = (lm.generate(prompts, max_new_tokens=8, batch_size=64) for lm in (self.lm, self.base))
        changed = [
            (prompt, a.text, b.text)
            for prompt, a, b in zip(prompts, ours, theirs, strict=True)
            if a.text != b.text
        ]
        for change in changed:
            print("changed: {!r} -> {!r}, not {!r}".format(*change), file=sys.stderr)
        return {"n": len(prompts), "unchanged": 1 - len(changed) / len(prompts)}


def _equations(form: Callable[[Random, int], Problem], rng: Random, digits: int, count: int) -> list[Problem]:
    return [Problem(f"{text} =", answer) for text, answer in (form(rng, digits) for _ in range(count))]


def _scored(attempts: list[Attempt]) -> Figures:
    for problem, reply, correct in attempts:
        if not correct:
            print(f"missed: {problem.expression!r} -> {reply!r}, not {problem.answer}", file=sys.stderr)
    return {"n": len(attempts), "accuracy": accuracy(attempts)}


def _solves(lm: LanguageModel, steps: list[Problem]) -> list[bool]:
    outs = lm.generate([step.expression for step in steps], max_new_tokens=12)
    return [opens_with(out.text, step.answer) for step, out in zip(steps, outs, strict=True)]


def main(
    names: Annotated[list[str] | None, typer.Argument(metavar="[CHECK]...", help="By default, all.")] = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    mutation: opt.Mutation = "auto",
    dtype: opt.Dtype = "float32",
    data_dir: Path | None = None,
    sample: Annotated[bool, typer.Option("--sample", help="Small samples, for large models.")] = False,
    seed: int = 0,
    split: Annotated[str, typer.Option(help="Of GSM8K. Use train while changing the calculator.")] = "test",
    steps: Annotated[int | None, typer.Option(help="A random sample of so many GSM8K steps.")] = None,
) -> None:
    checks = Checks(mutjax.load(model, mutation=mutation, dtype=dtype), data_dir, sample, seed, split, steps)
    for name in names or ["binary", "expressions", "phrasings", "chat", "steps", "firing", "lookalikes"]:
        print(
            json.dumps({"check": name, "model": model, "dtype": dtype} | getattr(checks, name)()), flush=True
        )


if __name__ == "__main__":
    typer.run(main)
