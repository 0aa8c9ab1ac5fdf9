"""Measures a calculator in free generation: the figures in docs/calculator.md.

    python scripts/check_calculator.py [--model M] [--dtype D] [--data-dir DIR] [--sample] [CHECK ...]

Each check prints one JSON line. Misses go to standard error.
"""

import dataclasses
import itertools
import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Annotated, Any

import typer

import mutjax
from mutjax.calculator.fitting import frames, lessons, mix, phrasings
from mutjax.calculator.fitting.checks import Attempt, accuracy, attempt, without_thinking
from mutjax.calculator.fitting.phrasings import HELD_OUT, LOOKALIKES
from mutjax.calculator.fitting.problems import FORMS
from mutjax.cli import options as opt
from mutjax.data.arithmetic import Problem, binary, chain
from mutjax.data.sources import fetch
from mutjax.evaluation.firing import firings
from mutjax.evaluation.steps import reaches
from mutjax.evaluation.tasks import gsm8k_steps
from mutjax.inference import LanguageModel

Figures = dict[str, Any]
_PATIENT: dict[str, Any] = {"is_right": reaches, "patience": 48}
_UNREAD_MODULES = ("base", "sort", "closest", "kth_biggest")


@dataclasses.dataclass
class Checks:
    lm: LanguageModel
    data_dir: Path | None
    sample: bool
    seed: int
    split: str
    step_count: int | None
    file: Path | None

    @property
    def base(self) -> LanguageModel:
        return dataclasses.replace(self.lm, mutation=None)

    def rng(self, name: str) -> Random:
        return Random(f"{name} {self.seed}")

    def binary(self) -> Figures:
        """`a op b =` with 1 to 12 digits: mutated and, on a sample, base and with R's output zeroed."""
        problems = _equations(binary, self.rng("binary"), 12, 200 if self.sample else 1000)
        assert self.lm.mutation
        (site,) = self.lm.mutation.sites
        # W_post has no bias, so zeroing it is the same as zeroing what it is given.
        muted = site.replace(params=site.params.replace(w_post=0 * site.params.w_post))
        zeroed = dataclasses.replace(self.lm, mutation=mutjax.Mutation((muted,)))
        compared, controls = problems[:128], {"base": self.base, "zeroed": zeroed}
        others = {name: accuracy(attempt(lm, compared)) for name, lm in controls.items()}
        return _scored(attempt(self.lm, problems)) | {"base_n": len(compared)} | others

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
        attempts = attempt(self.lm, [phrase(rng, form, HELD_OUT, 5) for form in forms], chat=chat, **_PATIENT)
        missed = Counter(form for form, one in zip(forms, attempts, strict=True) if not one.correct)
        return _scored(attempts) | {"misses_by_form": dict(missed)}

    def table(self) -> Figures:
        """Any notation of any operation: alone, in held-out sentences and as held-out questions."""
        rng, count = self.rng("table"), 200 if self.sample else 2000
        alone = HELD_OUT._replace(equations=("{} =",), statements=())

        def drawn(phrase: Callable[..., Problem], wordings: phrasings.Phrasings, share: int) -> list[Problem]:
            problems = (phrase(rng, None, wordings, 5) for _ in range(count // share))
            return [
                one._replace(expression=_unspaced(one.expression)) if rng.random() < 0.5 else one
                for one in problems
            ]

        parts = {
            "alone": attempt(self.lm, drawn(phrasings.statement, alone, 4), **_PATIENT),
            "sentences": attempt(self.lm, drawn(phrasings.statement, HELD_OUT, 4), **_PATIENT),
            "questions": attempt(self.lm, drawn(phrasings.question, HELD_OUT, 2), chat=True, **_PATIENT),
        }
        return _scored([*itertools.chain(*parts.values())]) | {
            name: accuracy(part) for name, part in parts.items()
        }

    def questions(self) -> Figures:
        """A file of DeepMind's mathematics questions: `module`, `question` and `answer`."""
        rows = self._rows()[:: 10 if self.sample else 1]
        unread = [row for row in rows if any(name in row["module"] for name in _UNREAD_MODULES)]
        read = [row for row in rows if row not in unread]
        words = {"True": "Yes", "False": "No"}
        problems = [Problem(row["question"], words.get(row["answer"], row["answer"])) for row in read]
        attempts = attempt(self.lm, problems, chat=True, **_PATIENT)
        missed = Counter(row["module"] for row, one in zip(read, attempts, strict=True) if not one.correct)
        changed = self._changed([self.lm.chat_prompt(row["question"]) for row in unread], 48)
        return _scored(attempts) | {"misses": dict(missed), "unread": len(unread), "unread_changed": changed}

    def cases(self) -> Figures:
        """A file of cases: the reply to `prompt` must match `right` or, with `or_base`, be the base's."""
        rows = self._rows()
        prompts = [
            row["prompt"] if isinstance(row["prompt"], str) else self.lm.chat_prompt(row["prompt"])
            for row in rows
        ]
        held = 0
        for row, ours, theirs in zip(rows, *self._both(prompts, 48), strict=True):
            span = slice(24 if isinstance(row["prompt"], str) else None)
            if (row["right"] and re.search(row["right"], ours)) or (
                row["or_base"] and ours[span] == theirs[span]
            ):
                held += 1
            else:
                print(f"failed: {row['prompt']!r} -> {ours!r}; base: {theirs!r}", file=sys.stderr)
        return {"n": len(rows), "held": held}

    def veto(self) -> Figures:
        """Sentences whose nouns, verbs and settings no fit has seen: how many get a result on display."""
        rng, count = self.rng("veto"), 100 if self.sample else 400
        figures = {}
        for name, sentences in [("plain", frames.PLAIN), ("other", frames.OTHER)]:
            texts = [
                frames.fill(rng, sentences, True, e=lessons.expression(rng).expression) for _ in range(count)
            ]
            ends = [self.lm.inspect(text[0].upper() + text[1:])[-1] for text in texts]
            vetoed, shown = (
                sum(end.reason == "another meaning" for end in ends),
                sum(bool(end.calculation) for end in ends),
            )
            figures[name] = {"n": count, "vetoed": vetoed, "shown": shown}
        return figures

    def _rows(self) -> list[dict[str, Any]]:
        if not self.file:
            raise typer.BadParameter("this check needs --file")
        return [json.loads(line) for line in self.file.read_text(encoding="utf-8").splitlines()]

    def _both(self, prompts: list[str], tokens: int) -> list[list[str]]:
        """The replies with the mutation, and without."""
        pairs = self.lm.compare(prompts, max_new_tokens=tokens, batch_size=64)
        return [[ours.text for _, ours in pairs], [theirs.text for theirs, _ in pairs]]

    def _changed(self, prompts: list[str], tokens: int) -> int:
        changed = [
            pair for pair in zip(prompts, *self._both(prompts, tokens), strict=True) if pair[1] != pair[2]
        ]
        for prompt, ours, theirs in changed:
            print(f"changed: {prompt[-120:]!r} -> {ours!r}, not {theirs!r}", file=sys.stderr)
        return len(changed)

    def steps(self) -> Figures:
        """GSM8K's annotated steps, given the question and the true solution so far."""
        steps = [Problem(item.question, item.target) for item in gsm8k_steps(self.data_dir, self.split)]
        steps = self.rng("steps").sample(steps, self.step_count or (200 if self.sample else len(steps)))
        missed = [one for one in _solves(self.lm, steps) if not one.correct]
        # Prompts are long, so the base model gets only a sample, and the steps that it may have had right.
        compared = steps[: 500 if len(steps) > 2000 else 200]
        base = [one.correct for one in _solves(self.base, compared + [one.problem for one in missed])]
        for (step, reply, _), had in zip(missed, base[len(compared) :], strict=True):
            print(
                f"{'lost' if had else 'missed'}: {step.expression[-80:]!r} -> {reply!r}, not {step.answer}",
                file=sys.stderr,
            )
        ours = {"n": len(steps), "accuracy": 1 - len(missed) / len(steps), "lost": sum(base[len(compared) :])}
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
        return {"n": len(prompts), "unchanged": 1 - self._changed(prompts, 8) / len(prompts)}


def _equations(form: Callable[[Random, int], Problem], rng: Random, digits: int, count: int) -> list[Problem]:
    return [Problem(f"{text} =", answer) for text, answer in (form(rng, digits) for _ in range(count))]


def _unspaced(text: str) -> str:
    return re.sub(r"(?<=[\d)}°!π]) ([-+*/×÷^=&<>·]+)( |$)", r"\1", text)


def _scored(attempts: list[Attempt]) -> Figures:
    for problem, reply, correct in attempts:
        if not correct:
            print(f"missed: {problem.expression!r} -> {reply!r}, not {problem.answer}", file=sys.stderr)
    return {"n": len(attempts), "accuracy": accuracy(attempts)}


def _solves(lm: LanguageModel, steps: list[Problem]) -> list[Attempt]:
    """Most are settled by their first tokens, and only the rest go on to the end of the line."""
    attempts: dict[Problem, Attempt] = {}
    for room in (12, 60):
        open_ = [step for step in steps if step not in attempts or not attempts[step].correct]
        outs = lm.generate([step.expression for step in open_], max_new_tokens=room, stop="\n")
        attempts |= {
            step: Attempt(step, out.text, reaches(out.text, step.answer))
            for step, out in zip(open_, outs, strict=True)
        }
    return [attempts[step] for step in steps]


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
    file: Annotated[Path | None, typer.Option(help="The JSON Lines of `cases` or `questions`.")] = None,
) -> None:
    lm = without_thinking(mutjax.load(model, mutation=mutation, dtype=dtype))
    checks = Checks(lm, data_dir, sample, seed, split, steps, file)
    for name in names or [
        "binary",
        "expressions",
        "phrasings",
        "chat",
        "table",
        "steps",
        "veto",
        "firing",
        "lookalikes",
    ]:
        print(
            json.dumps({"check": name, "model": model, "dtype": dtype} | getattr(checks, name)()), flush=True
        )


if __name__ == "__main__":
    typer.run(main)
