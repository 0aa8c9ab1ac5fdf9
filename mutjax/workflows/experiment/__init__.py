"""Arms × seeds × tasks, resumable cell by cell."""

from mutjax.workflows.experiment.config import ExperimentConfig
from mutjax.workflows.experiment.run import report, run_experiment

__all__ = ["ExperimentConfig", "report", "run_experiment"]
