"""Puts together the summaries of a task that was evaluated in parts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mutjax.evaluation.statistics import accuracy_interval

Summary = dict[str, Any]


def by_seed(summaries: Sequence[Summary]) -> list[list[Summary]]:
    """The parts of each seed. They come in order, and a first part begins a seed."""
    seeds = list[list[Summary]]()
    for summary in summaries:
        if not (seeds and summary.get("part")):
            seeds.append([])
        seeds[-1].append(summary)
    return seeds


def joined(parts: Sequence[Summary]) -> Summary:
    """The summary of all their problems."""
    if len(parts) == 1:
        return parts[0]
    outcomes = "".join(part["outcomes"] for part in parts)
    return parts[0] | {
        **_measures(parts),
        **{share: _mean(parts, share, "n") for share in ("truncated", "unparsed")},
        "interval": list(accuracy_interval([mark == "1" for mark in outcomes])),
        "by": {name: _groups([part["by"][name] for part in parts]) for name in parts[0]["by"]},
        "outcomes": outcomes,
    }


def _groups(parts: Sequence[dict[str, Summary]]) -> dict[str, Summary]:
    groups = defaultdict[str, list[Summary]](list)
    for part in parts:
        for value, measures in part.items():
            groups[value].append(measures)
    in_order = sorted(groups, key=lambda value: (len(value), value))  # "9" before "10"
    return {value: _measures(groups[value]) for value in in_order}


def _measures(parts: Sequence[Summary]) -> Summary:
    return {
        **{count: sum(part[count] for part in parts) for count in ("n", "steps_written")},
        "accuracy": _mean(parts, "accuracy", "n"),
        "step_accuracy": _mean(parts, "step_accuracy", "steps_written"),
    }


def _mean(parts: Sequence[Summary], share: str, count: str) -> float | None:
    total = sum(part[count] for part in parts)
    return sum((part[share] or 0) * part[count] for part in parts) / total if total else None
