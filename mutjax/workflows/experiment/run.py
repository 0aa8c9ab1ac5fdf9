"""Trains, fits and evaluates what an experiment still lacks, and writes its report."""

import functools
import json
import logging
from pathlib import Path

from mutjax import folders
from mutjax.backends.devices import log_devices
from mutjax.calculator import Calculator
from mutjax.errors import MutjaxError
from mutjax.evaluation.parts import Summary
from mutjax.evaluation.report import TRAINING, Results, write_report
from mutjax.evaluation.runner import Evaluation
from mutjax.files import write_whole
from mutjax.inference import load
from mutjax.training.loop import train
from mutjax.training.reporting import read_metrics
from mutjax.weights.loading import open_stored
from mutjax.weights.mutations import find_mutation, fingerprint, has_mutation
from mutjax.workflows.experiment import jobs
from mutjax.workflows.experiment.cells import Cell, cells_of, results_of, take_over
from mutjax.workflows.experiment.config import ExperimentConfig

log = logging.getLogger(__name__)

REPORT_FILE, SUMMARIES_FILE = "report.md", "summaries.json"
_OWN_ENTRIES = ("cells", "runs", SUMMARIES_FILE)


def run_experiment(config: ExperimentConfig) -> Path:
    sitting = _Sitting(config)
    for name, arm in config.arms.items():  # a mistake in the last arm shouldn't wait for the others
        if arm.training == "shared":
            jobs.training(config, name, 0)
    jobs.fitting(config, config.model, config.output, 0)

    log_devices()
    with folders.claim(config.output, _OWN_ENTRIES):
        if config.finished:
            log.info("Took %d finished cells from %s", take_over(config, config.finished), config.finished)
        for cell in cells_of(config):
            if not cell.is_settled:
                log.info("Arm %s, seed %d: %s", cell.arm, cell.seed, cell.folder.name)
                cell.conclude(sitting.training(cell) if cell.task == TRAINING else sitting.evaluation(cell))
                _write_summaries(config)
        return report(config)


def report(config: ExperimentConfig) -> Path:
    """The report, from the summaries alone."""
    write_report(_write_summaries(config), page := config.output / REPORT_FILE, config.title)
    return page


def _write_summaries(config: ExperimentConfig) -> Results:
    if not (results := results_of(config)).tasks:
        raise MutjaxError(f"{config.output} holds no finished cell of this experiment: run it first")
    write_whole(config.output / SUMMARIES_FILE, json.dumps(results._asdict()).encode() + b"\n")
    return results


class _Sitting:
    """Makes each model and mutation once, when a cell first needs it."""

    def __init__(self, config: ExperimentConfig) -> None:
        self.config = config
        self.evaluations = {
            name: [Evaluation.of(name, **part, data_dir=config.data_dir) for part in task.parts]
            for name, task in config.tasks.items()
        }
        self.trained, self.prepared = functools.cache(self._train), functools.cache(self._prepare)

    def training(self, cell: Cell) -> Summary:
        metrics = read_metrics(self.trained(cell.arm, cell.seed))
        counts = [step.get("targets") for step in metrics if step["step"]]  # which older runs lack
        return {
            "steps": metrics[-1]["step"],
            "target_tokens": None if None in counts else sum(filter(None, counts)),
            "validation_loss": metrics[-1].get("validation_loss"),
        }

    def evaluation(self, cell: Cell) -> Summary:
        config, (model, mutation) = self.config, self.prepared(cell.arm, cell.seed)
        lm = load(
            model,
            mutation=mutation,
            dtype=config.dtype,
            mesh=config.mesh.if_asked_for(),
            template_options=config.template_options,
        )
        return self.evaluations[cell.task][cell.part].run(
            lm,
            cell.folder,
            model_name=config.model,
            with_text_calculator=config.arms[cell.arm].calculator == "text",
            batch_size=config.batch_size,
            twins=[twin.folder for twin in cell.twins],
        )

    def _train(self, arm: str, seed: int) -> Path:
        train(run := jobs.training(self.config, arm, seed), keep_mutation=False)
        return run.output

    def _prepare(self, arm: str, seed: int) -> tuple[str, Path | None]:
        """The arm's model and mutation."""
        config, trained = self.config, self.config.trained_arm(arm)
        stored = open_stored(model := str(self.trained(trained, seed)) if trained else config.model)
        if config.arms[arm].calculator != "mutation":
            return model, stored.folder if trained and has_mutation(stored.folder) else None
        if not trained and (shipped := find_mutation(stored.folder, fingerprint(stored.tensors))):
            return model, shipped
        fitting = jobs.fitting(config, model, config.output / "runs" / arm / f"seed{seed}", seed)
        Calculator.fit(fitting)
        return model, fitting.output
