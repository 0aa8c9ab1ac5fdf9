"""An experiment's summaries as one Markdown page with figures."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mutjax.evaluation.parts import Summary, by_seed, joined
from mutjax.evaluation.statistics import accuracy_interval, bootstrap_interval, compare, spread

# The paper's claims, for a model that it calls "LLaMA 3.2 (7B)": base, fine-tuned and mutated.
CLAIMED = {
    "gsm8k": (58.4, 65.2, 74.8),
    "svamp": (54.7, 61.8, 70.5),
    "mawps": (60.1, 66.3, 75.0),
    "aqua": (48.2, 55.9, 64.4),
}
CLAIMED_BY_STEPS = {
    "fine-tuned": (85, 80, 76, 72, 68, 63, 58, 53, 50, 48),
    "mutated": (86, 83, 81, 79, 77, 75, 72, 70, 68, 66),
}
_FLOORS = {"aqua": 0.248}  # always answering A
_FLOOR = 0.02
TRAINING = "training"  # stands among the tasks of an arm that trains


class Results(NamedTuple):
    cells: dict[str, dict[str, list[Summary]]]  # by arm, then task; a summary for each seed and part
    pairs: Sequence[tuple[str, str]]  # an arm, and the arm to compare it with

    def of(self, task: str) -> dict[str, list[Summary]]:
        """By arm, one summary for each seed, over the parts that all of them have finished."""
        by_arm = {arm: by_seed(tasks[task]) for arm, tasks in self.cells.items() if tasks.get(task)}
        finished = min((len(parts) for seeds in by_arm.values() for parts in seeds), default=0)
        return {arm: [joined(parts[:finished]) for parts in seeds] for arm, seeds in by_arm.items()}

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for tasks in self.cells.values() for task in tasks if tasks[task]))

    @property
    def scored(self) -> list[str]:
        """The tasks that have right answers."""
        return [task for task in self.tasks if task not in ("wikitext", TRAINING)]


def write_report(results: Results, page: Path, title: str) -> None:
    page.write_text(f"# {_text(title)}\n\n{sections(results, page)}\n", encoding="utf-8")


def headline(results: Results) -> str:
    """A Markdown table of the percent of final answers that are right, and nothing more."""
    rows = _rows(results, results.scored, lambda _, seeds: f"{100 * _outcomes(seeds).mean():.1f}")
    return _table(["arm", *results.scored], rows)


def sections(results: Results, page: Path) -> str:
    """Markdown for `page`. The figures are saved beside it."""
    parts = _answers(results) if results.scored else []
    if trained := results.of(TRAINING):
        header = ["arm", "seeds", "steps", "target tokens, at least", "validation loss"]
        parts += ["## Training", _table(header, itertools.starmap(_training, trained.items()))]
    if prose := results.of("wikitext"):
        rows = (
            [
                arm,
                f"{_mean(seeds, 'perplexity'):.2f}",
                _number(_mean(seeds, "firings") if "firings" in seeds[0] else None),
                f"{seeds[0]['tokens']:,}",
            ]
            for arm, seeds in prose.items()
        )
        parts += ["## WikiText", _table(["arm", "perplexity", "false firings", "tokens"], rows)]
    parts += _curves(
        results, page, "chains", "steps", "step_accuracy", "Step-wise accuracy by number of steps"
    )
    parts += _curves(results, page, "arithmetic", "digits", "accuracy", "Accuracy by digits")
    return "\n\n".join(parts)


def _training(arm: str, seeds: list[Summary]) -> list[str]:
    tokens, losses = ([one[field] for one in seeds] for field in ("target_tokens", "validation_loss"))
    least = "–" if None in tokens else f"{min(tokens):,}"
    return [
        arm,
        str(len(seeds)),
        str(seeds[0]["steps"]),
        least,
        "–" if None in losses else f"{np.mean(losses):.4f}",
    ]


def _answers(results: Results) -> list[str]:
    scored = results.scored
    worked = [
        task
        for task in scored
        if any(one["steps_written"] for seeds in results.of(task).values() for one in seeds)
    ]
    claims = (
        [f"paper's claim: {name}", *(str(CLAIMED[task][i]) if task in CLAIMED else "" for task in scored)]
        for i, name in enumerate(["base", "fine-tuned", "mutated"])
        if CLAIMED.keys() & scored
    )
    return [
        "## Final answers",
        "Percent right, ± the standard deviation over seeds where an arm is trained, and a 95% interval over "
        "problems. † marks an inconclusive cell, whose interval reaches the floor.",
        _table(["arm", *scored], [*_rows(results, scored, _accuracy), *claims]),
        "## Written steps",
        "Percent of the `expression = number` steps in replies that are right, and how many there were.",
        _table(["arm", *worked], _rows(results, worked, _step_accuracy)),
        "## Truncated and unparsed replies",
        _table(
            ["arm", *scored],
            _rows(
                results,
                scored,
                lambda _, seeds: f"{_mean(seeds, 'truncated'):.0%}, {_mean(seeds, 'unparsed'):.0%}",
            ),
        ),
        "## Paired differences",
        "In points, on the same problems. The paired t-test is over problems. Welch's test and Cohen's d are "
        "over seeds, so they need two trained arms.",
        _table(
            [
                "arm",
                "against",
                "task",
                "difference",
                "95% interval",
                "fixed",
                "broken",
                "paired p",
                "Welch p",
                "d",
            ],
            _differences(results, scored),
        ),
    ]


def _text(text: str) -> str:
    """Names come from users, and must not act as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_text, line)) + " |" for line in lines)


def _rows(
    results: Results, tasks: Sequence[str], cell: Callable[[str, list[Summary]], str]
) -> list[list[str]]:
    found = {task: results.of(task) for task in tasks}
    return [
        [arm, *(cell(task, arms[arm]) if arm in arms else "" for task, arms in found.items())]
        for arm in results.cells
        if any(arm in arms for arms in found.values())
    ]


def _mean(seeds: Sequence[Summary], field: str) -> float:
    return float(np.mean([summary[field] for summary in seeds]))


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:.3g}"


def _outcomes(seeds: Sequence[Summary]) -> np.ndarray:
    return np.array([[mark == "1" for mark in summary["outcomes"]] for summary in seeds])


def _accuracy(task: str, seeds: list[Summary]) -> str:
    outcomes = _outcomes(seeds)
    alike = (outcomes == outcomes[0]).all()
    low, high = (
        accuracy_interval(outcomes[0].tolist()) if alike else bootstrap_interval(outcomes.mean(axis=0))
    )
    deviation = spread(outcomes.mean(axis=1))
    over_seeds = "" if deviation is None else f" ± {100 * deviation:.1f}"
    floor = " †" * (low <= _FLOORS.get(task, _FLOOR))
    interval = f"{100 * low:.1f}–{100 * high:.1f}"
    return f"{100 * outcomes.mean():.1f}{over_seeds} ({interval}, n={outcomes.shape[1]}){floor}"


def _pooled(seeds: Sequence[Summary], measure: str) -> tuple[float, int]:
    """A share over all seeds, in percent, and the count behind it."""
    counts = [summary["steps_written" if measure == "step_accuracy" else "n"] for summary in seeds]
    right = sum((summary[measure] or 0) * count for summary, count in zip(seeds, counts, strict=True))
    return 100 * right / sum(counts) if sum(counts) else np.nan, sum(counts)


def _share(percent: float, count: int) -> str:
    return f"{percent:.1f} ({count})" if count else "–"


def _step_accuracy(_: str, seeds: list[Summary]) -> str:
    return _share(*_pooled(seeds, "step_accuracy"))


def _differences(results: Results, tasks: Sequence[str]) -> Iterable[list[str]]:
    for (arm, twin), task in itertools.product(results.pairs, tasks):
        if {arm, twin} <= (cells := results.of(task)).keys():
            found = compare(*map(_outcomes, _same_seeds(cells[arm], cells[twin])))
            interval = "{:+.1f} to {:+.1f}".format(*(100 * end for end in found.interval))
            yield [arm, twin, task, f"{100 * found.difference:+.1f}", interval, *map(_number, found[2:])]


def _same_seeds(ours: list[Summary], theirs: list[Summary]) -> tuple[list[Summary], list[Summary]]:
    """Of two trained arms, only the seeds that both have finished."""
    if any(seeds[0].get("seed") is None for seeds in (ours, theirs)):
        return ours, theirs
    return ours[: len(theirs)], theirs[: len(ours)]


def _curves(results: Results, page: Path, task: str, group: str, measure: str, title: str) -> list[str]:
    if not (cells := results.of(task)):
        return []
    values = list(next(iter(cells.values()))[0]["by"][group])
    points = {
        arm: [_pooled([summary["by"][group][value] for summary in seeds], measure) for value in values]
        for arm, seeds in cells.items()
    }

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for arm, line in points.items():
        axes.plot(list(map(int, values)), [percent for percent, _ in line], "o-", label=arm)
    if group == "steps":
        for (name, claimed), style in zip(CLAIMED_BY_STEPS.items(), ":-", strict=True):
            axes.plot(range(1, 11), claimed, style, color="silver", label=f"paper's claim: {name}")
    axes.set(xlabel=group, ylabel="percent right", ylim=(-2, 102), xticks=list(map(int, values)))
    figure.legend(loc="outside right center")
    with (image := page.with_name(f"{page.stem}_{group}.png")).open("wb") as file:
        figure.savefig(file, format="png", dpi=110)

    rows = ([arm, *itertools.starmap(_share, line)] for arm, line in points.items())
    return [
        f"## {title}",
        f"![{title}](<{image.name}>)",
        f"On `{task}`, with the count behind each point.",
        _table([group, *values], rows),
    ]
