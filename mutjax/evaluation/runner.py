"""Runs one task on one model, and keeps what it has done."""

import hashlib
import itertools
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import IO, Any

import jax
import numpy as np

import mutjax
from mutjax.errors import MutjaxError
from mutjax.evaluation.perplexity import wikitext
from mutjax.evaluation.scoring import score, summarise
from mutjax.evaluation.steps import text_calculator
from mutjax.evaluation.tasks import Item, Task, find_task
from mutjax.files import lock, write_whole
from mutjax.inference import LanguageModel
from mutjax.weights.huggingface import read_json
from mutjax.weights.mutations import fingerprint

log = logging.getLogger(__name__)

SAMPLES_FILE, SUMMARY_FILE, SETTINGS_FILE = "samples.jsonl", "summary.json", "settings.json"
_BATCHES_BETWEEN_SAVES = 8  # rows idle while the last replies before a save finish
_NEXT_QUESTION = "\nQuestion:"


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
        shots: int | None = None,
        max_new_tokens: int | None = None,
        data_dir: Path | None = None,
    ) -> "Evaluation":
        """`limit` takes a random sample, the same for every model. Of wikitext it takes the first windows."""
        if name.lower() == "wikitext":
            return cls(name, None, [], [], limit, data_dir)
        task = find_task(name)
        task = task._replace(max_new_tokens=max_new_tokens or task.max_new_tokens)
        shots = task.shots if shots is None else shots
        if shots and not task.examples:
            raise MutjaxError(f"{name} continues raw text, so it takes no shots")
        if not (items := list(task.items(data_dir))):
            raise MutjaxError(f"{name} holds no problems: give it rows with a question and an answer")
        chosen = sorted(Random(0).sample(range(len(items)), len(items))[:limit])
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
    ) -> dict[str, Any]:
        """Write `samples.jsonl` and `summary.json`, going on from the samples already there."""
        settings = self._settings(lm, with_text_calculator)
        with _claim(output, settings) as file:
            if self.task is None:
                figures = wikitext(lm, self.data_dir, self.limit)
            else:
                samples = [json.loads(line) for line in file]
                options = {
                    "batch_size": batch_size,
                    "tool": text_calculator if with_text_calculator else None,
                }
                while todo := self.items[len(samples) :][: _BATCHES_BETWEEN_SAVES * batch_size]:
                    samples += (new := self._answer(lm, self.task, todo, options))
                    file.write("".join(json.dumps(sample) + "\n" for sample in new).encode())
                    file.flush()
                    log.info("%s: %d of %d", self.name, len(samples), len(self.items))
                figures = summarise(samples)
            summary = {
                "task": self.name,
                **figures,
                "model": model_name,
                **settings,
                "version": mutjax.__version__,
            }
            write_whole(output / SUMMARY_FILE, json.dumps(summary, indent=1).encode() + b"\n")
        return summary

    def _answer(
        self, lm: LanguageModel, task: Task, items: list[Item], options: dict[str, Any]
    ) -> list[dict[str, Any]]:
        prompts = [self._prompt(lm, item.question) for item in items]
        stop = {"raw": "\n", "plain": _NEXT_QUESTION}.get(self._format(lm))
        outs = lm.generate(prompts, max_new_tokens=task.max_new_tokens, stop=stop, **options)
        return [score(task, item, out) for item, out in zip(items, outs, strict=True)]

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
        arrays = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(lm.mutation))
        return {
            "weights": fingerprint(lm.model.weights()),
            "mutation": lm.mutation and f"{lm.mutation.rule.name} {_digest(arrays)}",
            "text_calculator": with_text_calculator,
            "dtype": lm.model.dtype_name,
            "prompt_format": self._format(lm),
            "shots": len(self.examples),
            "max_new_tokens": self.task and self.task.max_new_tokens,
            "problems": _digest(json.dumps(self.items or self.limit).encode()),
        }


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def _claim(output: Path, settings: dict[str, Any]) -> Iterator[IO[bytes]]:
    """The samples file of a new folder or of this same evaluation's, less any half-written line."""
    started = (output / SETTINGS_FILE).exists()
    if not started and any(path.stat().st_size for path in output.glob("*")):
        raise MutjaxError(f"{output} already holds other files: choose a new or empty folder as the output")
    output.mkdir(parents=True, exist_ok=True)
    with (output / SAMPLES_FILE).open("a+b") as file:
        lock(file, output)
        earlier = read_json(output / SETTINGS_FILE) if started else settings
        if changed := [name for name, value in settings.items() if earlier.get(name) != value]:
            raise MutjaxError(
                f"{output} holds an evaluation with other {', '.join(changed)}: choose another output"
            )
        write_whole(output / SETTINGS_FILE, json.dumps(settings, indent=1).encode() + b"\n")
        file.seek(0)
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
        file.seek(0)
        yield file
