"""Runs one task on one model, and keeps what it has done."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from mutjax.errors import MutjaxError
from mutjax.evaluation.output import Sample, claim, digest, model_settings
from mutjax.evaluation.perplexity import wikitext
from mutjax.evaluation.scoring import score, summarise, verdict
from mutjax.evaluation.steps import text_calculator
from mutjax.evaluation.tasks import Item, Task, find_task
from mutjax.inference import LanguageModel

_NEXT_QUESTION = "\nQuestion:"
_PER_FORK = 8  # problems; with few known replies left to finish, a batch would otherwise be nearly empty


@dataclass(frozen=True)
class Evaluation:
    """A task with its settings. Making one reads the problems, so bad ones fail before a model loads."""

    name: str
    task: Task | None  # None for wikitext
    items: list[Item]
    examples: list[tuple[str, str]]
    limit: int | None
    data_dir: Path | None

    @classmethod
    def of(
        cls,
        name: str,
        *,
        limit: int | None = None,
        skip: int = 0,
        shots: int | None = None,
        max_new_tokens: int | None = None,
        data_dir: Path | None = None,
    ) -> "Evaluation":
        """`limit` takes a random sample, the same for every model. Of wikitext it takes the first windows.

        `skip` first sets aside the sample of that size, to leave fresh problems.
        """
        if name.lower() == "wikitext":
            if skip:
                raise MutjaxError("wikitext is read from its start, so it takes no skip")
            return cls(name, None, [], [], limit, data_dir)
        task = find_task(name)
        task = task._replace(max_new_tokens=max_new_tokens or task.max_new_tokens)
        shots = task.shots if shots is None else shots
        if shots and not task.examples:
            raise MutjaxError(f"{name} continues raw text, so it takes no shots")
        if not (items := list(task.items(data_dir))):
            raise MutjaxError(f"{name} holds no problems: give it rows with a question and an answer")
        if not (chosen := sorted(Random(0).sample(range(len(items)), len(items))[skip:][:limit])):
            raise MutjaxError(f"{name} has only {len(items)} problems: skip fewer")
        examples = list(itertools.islice(task.examples(data_dir), shots)) if shots and task.examples else []
        return cls(name, task, [items[index] for index in chosen], examples, limit, data_dir)

    def run(
        self,
        lm: LanguageModel,
        output: Path,
        *,
        model_name: str,
        with_text_calculator: bool = False,
        batch_size: int = 32,
        twins: Sequence[Path] = (),
    ) -> dict[str, Any]:
        """Write `samples.jsonl` and `summary.json`, going on from the samples already there.

        `twins` are the folders of this evaluation on the same weights, with other calculators or none.
        Text that they share is generated once, if one with a mutation runs first.
        """
        with claim(output, self._settings(lm, with_text_calculator)) as folder:
            if (task := self.task) is None:
                return folder.conclude(self.name, model_name, wikitext(lm, self.data_dir, self.limit))
            options = {"batch_size": batch_size, "tool": text_calculator if with_text_calculator else None}
            known = folder.base_tokens(twins)
            problems = [(item, known.get(index, [])) for index, item in enumerate(self.items)]
            answer = partial(self._answer, lm, task, options, bool(twins))
            samples = folder.complete(self.name, problems, answer, batch_size * (_PER_FORK if known else 1))
            # Those of an earlier release had another scorer.
            rescored = [
                sample | verdict(task, item, sample["reply"])
                for item, sample in zip(self.items, samples, strict=True)
            ]
            if rescored != samples:
                folder.replace_samples(rescored)
            return folder.conclude(self.name, model_name, summarise(rescored))

    def _answer(
        self,
        lm: LanguageModel,
        task: Task,
        options: dict[str, Any],
        has_twins: bool,
        problems: Sequence[tuple[Item, list[int]]],
    ) -> list[Sample]:
        items, known = [item for item, _ in problems], [tokens for _, tokens in problems]
        prompts = [self._prompt(lm, item.question) for item in items]
        stop = {"raw": "\n", "plain": _NEXT_QUESTION}.get(self._format(lm))
        options = options | {"max_new_tokens": task.max_new_tokens, "stop": stop}
        if lm.mutation:
            outs = lm.generate(prompts, base_tokens=has_twins, **options)
            known = [out.base_tokens for out in outs]
        else:
            outs = lm.resume(prompts, known, **options)
            known = known if options["tool"] else [out.tokens for out in outs]
        return [
            score(task, item, out) | ({"base_tokens": tokens} if has_twins else {})
            for item, out, tokens in zip(items, outs, known, strict=True)
        ]

    def _format(self, lm: LanguageModel) -> str:
        if not self.task or self.task.answer == "leading":
            return "raw"
        return "chat" if lm.tokenizer.has_chat_template else "plain"

    def _prompt(self, lm: LanguageModel, question: str) -> str:
        """The forms that `mutjax train` gives a question and its answer."""
        if self._format(lm) == "raw":
            return question
        if self._format(lm) == "plain":
            return (
                "".join(f"Question: {q}\nAnswer: {a}\n\n" for q, a in self.examples)
                + f"Question: {question}\nAnswer:"
            )
        turns = zip(itertools.cycle(["user", "assistant"]), [*itertools.chain(*self.examples), question])
        return lm.chat_prompt([{"role": role, "content": content} for role, content in turns])

    def _settings(self, lm: LanguageModel, with_text_calculator: bool) -> dict[str, Any]:
        """All that decides a reply."""
        return {
            **model_settings(lm),
            "text_calculator": with_text_calculator,
            "prompt_format": self._format(lm),
            "shots": len(self.examples),
            "max_new_tokens": self.task and self.task.max_new_tokens,
            "problems": digest(json.dumps([item[:3] for item in self.items] or self.limit).encode()),
        }
