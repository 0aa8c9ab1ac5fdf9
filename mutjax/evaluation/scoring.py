"""From replies to samples, and from samples to a summary."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mutjax.data.arithmetic import written
from mutjax.evaluation.answers import final_number, is_right, leading_number, opens_with
from mutjax.evaluation.choices import final_letter
from mutjax.evaluation.output import Sample
from mutjax.evaluation.statistics import accuracy_interval
from mutjax.evaluation.steps import check_steps
from mutjax.evaluation.tasks import Item, Task
from mutjax.inference import Generation


def score(task: Task, item: Item, out: Generation) -> Sample:
    """`out.text` already ends before any stop string."""
    return {
        "question": item.question,
        "reply": out.text,
        "target": item.target,
        **verdict(task, item, out.text),
        "calculations": [vars(calculation) for calculation in out.calculations],
        # Raw text has no natural end, and its answer comes first.
        "truncated": task.answer != "leading" and out.finish_reason in ("length", "context"),
        "groups": item.groups,
    }


def verdict(task: Task, item: Item, reply: str) -> Sample:
    """The part of a sample that the scorer decides."""
    if task.answer == "letter":
        predicted = final_letter(reply, item.options)
    else:
        value = (leading_number if task.answer == "leading" else final_number)(reply)
        predicted = None if value is None else written(value) or str(value)
    if task.answer == "leading":
        return {"predicted": predicted, "correct": opens_with(reply, item.target), "steps": []}
    correct = is_right(reply, item.target, item.options)
    return {"predicted": predicted, "correct": correct, "steps": check_steps(reply)}


def summarise(samples: Sequence[Sample]) -> dict[str, Any]:
    grouped: dict[str, dict[Any, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        for name, value in sample["groups"].items():
            grouped[name][value].append(sample)
    return {
        **_measures(samples),
        "interval": list(accuracy_interval([sample["correct"] for sample in samples])),
        "truncated": sum(sample["truncated"] for sample in samples) / len(samples),
        "unparsed": sum(sample["predicted"] is None for sample in samples) / len(samples),
        "by": {
            name: {str(value): _measures(parts[value]) for value in sorted(parts)}
            for name, parts in grouped.items()
        },
        # One character for each problem: enough to pair two runs without their samples.
        "outcomes": "".join("01"[sample["correct"]] for sample in samples),
    }


def _measures(samples: Sequence[Sample]) -> dict[str, Any]:
    steps = [right for sample in samples for right in sample["steps"]]
    return {
        "n": len(samples),
        "accuracy": sum(sample["correct"] for sample in samples) / len(samples),
        "steps_written": len(steps),
        "step_accuracy": sum(steps) / len(steps) if steps else None,
    }
