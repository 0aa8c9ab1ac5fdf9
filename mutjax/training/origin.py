"""The model that a run begins from. If that is another run's checkpoint, its owner may prune it any time."""

import logging
import os
import shutil
from pathlib import Path

from mutjax.weights import runs
from mutjax.weights.huggingface import read_config
from mutjax.weights.loading import StoredModel, open_base, open_stored
from mutjax.weights.staging import staged
from mutjax.weights.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def open_origin(model: str, run: Path) -> StoredModel:
    """`model`, but of another run the checkpoint that `run` began from, which may no longer be its newest."""
    path = Path(model).expanduser().resolve()
    names_a_run = (run / runs.BASE).exists() or (path / runs.RUN_FILE).exists()
    if names_a_run and (run / runs.RUN_FILE).exists() and runs.has_results(run):
        recorded = runs.read_versioned(run / runs.RUN_FILE)["model"]
        if (run / recorded).resolve() == path:
            log.info("Going on from %s as it was when this run began", model)
            return open_base(run)
    return open_stored(model)


def keep_checkpoint(model_folder: Path, run: Path) -> None:
    """Give `run` its own copy of the checkpoint that `model_folder` describes, if it describes one."""
    checkpoint = runs.checkpoint_of(model_folder)
    if checkpoint is None or (run / runs.BASE).exists():
        return
    owner = checkpoint.parents[1]
    record = runs.read_versioned(owner / runs.RUN_FILE)
    with staged(run / runs.BASE, last=runs.RUN_FILE) as copy:
        for part in (runs.WEIGHTS, runs.FILES):
            _share(checkpoint / part, copy / runs.CHECKPOINTS / checkpoint.name / part)
        if (owner / runs.BASE).exists() and record["settings"]["train.weights"] != "all":
            _share(owner / runs.BASE, copy / runs.BASE)
        runs.write_versioned(copy / runs.RUN_FILE, record | {"model": runs.base_model(owner, record)})


def _share(source: Path, destination: Path) -> None:
    """A checkpoint's files never change, so a hard link is as good as a copy, and takes no room."""

    def link_or_copy(file: str, new: str) -> None:
        try:
            os.link(file, new)
        except OSError:
            shutil.copyfile(file, new)

    shutil.copytree(source, destination, copy_function=link_or_copy)


def description_changes(model_folder: Path, run: Path) -> list[str]:
    """How the model's config and tokenizer differ from the copies that the run took at its start."""
    then, now = vars(read_config(run)), vars(read_config(model_folder))
    changes = [f"the model's {key} was {then[key]}, now {now[key]}" for key in now if then[key] != now[key]]
    if Tokenizer(run).digest() != Tokenizer(model_folder).digest():
        changes.append("the model's tokenizer, chat template or end tokens have changed")
    return changes
