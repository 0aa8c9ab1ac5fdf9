"""An experiment's cells, and the summaries by which they are known to be finished."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mutjax.errors import MutjaxError
from mutjax.evaluation.output import SETTINGS_FILE, SUMMARY_FILE, digest
from mutjax.evaluation.parts import Summary
from mutjax.evaluation.report import TRAINING, Results
from mutjax.files import write_whole
from mutjax.training.config_files import merged
from mutjax.weights.huggingface import read_json
from mutjax.workflows.experiment.config import ExperimentConfig


@dataclass(frozen=True)
class Cell:
    config: ExperimentConfig
    arm: str
    seed: int
    task: str  # or `TRAINING`
    part: int = 0

    @property
    def folder(self) -> Path:
        name = f"{self.task}.{self.part + 1}" if self.part else self.task
        return self.config.output / "cells" / self.arm / f"seed{self.seed}" / name

    @property
    def recipe(self) -> str:
        """A hash of the settings that decide its outcome. Where and on what it runs is left out."""
        config, arm = self.config, self.config.arms[self.arm]
        settings: list[object] = [config.model, self.seed]
        if trained := config.arms.get(config.trained_arm(self.arm) or ""):
            shared = config.training if trained.training == "shared" else {"fit": config.fit}
            settings.append(merged(shared, trained.settings))
        if self.task != TRAINING:
            task = config.tasks[self.task].parts[self.part]
            fit = arm.calculator == "mutation" and config.fit
            settings += [task, config.dtype, config.template_options, arm.calculator, fit]
        return digest(json.dumps(settings, sort_keys=True).encode())

    @property
    def summary(self) -> Summary | None:
        return read_json(file) if (file := self.folder / SUMMARY_FILE).exists() else None

    @property
    def has_begun(self) -> bool:
        """Whether replies were generated for it in this output."""
        return (self.folder / SETTINGS_FILE).exists()

    @property
    def is_settled(self) -> bool:
        """Whether it is finished, and has no replies here to score again."""
        return (self.summary or {}).get("recipe") == self.recipe and not self.has_begun

    @property
    def shares(self) -> tuple[object, ...]:
        """The same for all cells on one training's weights, and for the base model's on the same problems."""
        trained = self.config.trained_arm(self.arm)
        return (trained, self.seed) if trained else (None, self.task, self.part)

    @property
    def twins(self) -> list["Cell"]:
        """The same cell of each other arm that has this one's weights."""
        others = (one for one in cells_of(self.config) if one.shares == self.shares and one.arm != self.arm)
        return [one for one in others if (one.task, one.part) == (self.task, self.part)]

    def conclude(self, summary: Summary) -> None:
        seed = self.seed if self.config.trained_arm(self.arm) else None
        content = json.dumps(summary | {"seed": seed, "part": self.part, "recipe": self.recipe}, indent=1)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.folder / SUMMARY_FILE, content.encode() + b"\n")


def cells_of(config: ExperimentConfig) -> Iterator[Cell]:
    """Seed by seed, and one set of weights after another, so that little is ever half done.

    Greedy decoding of fixed weights doesn't vary, so it runs once. An arm with the mutation comes before its
    twins, since it finds out their replies on the way.
    """
    arms = sorted(config.arms, key=lambda name: config.arms[name].calculator != "mutation")
    parts = [(part, task) for task, own in config.tasks.items() for part in range(len(own.parts))]
    for seed in config.seeds:
        for trained in dict.fromkeys(map(config.trained_arm, config.arms)):
            if trained:
                yield Cell(config, trained, seed, TRAINING)
            elif seed != config.seeds[0]:
                continue
            alike = [arm for arm in arms if config.trained_arm(arm) == trained]
            for (part, task), arm in itertools.product(sorted(parts, key=lambda each: each[0]), alike):
                if task in (config.arms[arm].tasks or config.tasks):
                    yield Cell(config, arm, seed, task, part)


def results_of(config: ExperimentConfig) -> Results:
    """Whatever is finished."""
    found = {arm: {task: list[Summary]() for task in (TRAINING, *config.tasks)} for arm in config.arms}
    for cell in cells_of(config):
        if summary := cell.summary:
            found[cell.arm][cell.task].append(summary)
    cells = {arm: {task: seeds for task, seeds in tasks.items() if seeds} for arm, tasks in found.items()}
    pairs = [(name, other) for name, arm in config.arms.items() for other in (arm.twin, arm.rival) if other]
    return Results(cells, pairs)


def take_over(config: ExperimentConfig, file: Path) -> int:
    """Copy another sitting's summaries to the cells that have their settings, and count them.

    Another machine may round otherwise, so cells that share trained weights or replies come all or none.
    """
    if not file.is_file() or not isinstance(theirs := read_json(file).get("cells"), dict):
        raise MutjaxError(f"finished={file} isn't the summaries.json of an experiment: give one")

    def offered(cell: Cell) -> Summary:
        summaries = theirs.get(cell.arm, {}).get(cell.task, [])
        return next((summary for summary in summaries if summary.get("recipe") == cell.recipe), {})

    taken = 0
    for _, group in itertools.groupby(cells_of(config), lambda cell: cell.shares):
        if all(map(offered, cells := list(group))) and not any(cell.has_begun for cell in cells):
            for cell in cells:
                cell.conclude(offered(cell))
            taken += len(cells)
    return taken
