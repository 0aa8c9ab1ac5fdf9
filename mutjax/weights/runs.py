"""The layout of a run's output folder, and the version that all our Orbax folders carry."""

import json
import shutil
from pathlib import Path
from typing import Any

from mutjax.errors import MutjaxError
from mutjax.files import write_whole
from mutjax.weights.huggingface import read_json

FORMAT_VERSION = 1
RUN_FILE = "run.json"  # the base model, and the settings that make it this run and no other
METRICS_FILE = "metrics.jsonl"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"  # a folder for each step, which holds the next three
WEIGHTS = "state"  # Orbax: what trains, by name. `orbax.checkpoint.v1.load` looks for this name.
OPTIMIZER = "optimizer"  # Orbax
FILES = "files"  # the config, the tokenizer, the mutation and PROGRESS_FILE
PROGRESS_FILE = "progress.json"
MUTATION = "mutation."  # begins the names of the mutation's arrays in WEIGHTS
ORBAX_FILE = "mutjax.json"  # marks a converted model: WEIGHTS, beside the config and the tokenizer

_DESCRIPTION = (
    *("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "tokenizer.model"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "vocab.json", "merges.txt"),
)


def copy_description(source: Path, destination: Path) -> None:
    """Copy a model's config and tokenizer, unchanged."""
    for name in _DESCRIPTION:
        if (source / name).exists():
            shutil.copyfile(source / name, destination / name)


def is_description(path: Path) -> bool:
    return path.name in _DESCRIPTION


def write_versioned(path: Path, content: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1).encode() + b"\n")


def read_versioned(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(version := content.get("format_version"), int):
        raise MutjaxError(f"{path} wasn't written by mutjax: choose another folder")
    if version > FORMAT_VERSION:
        raise MutjaxError(f"{path.parent} has format {version}, from a newer mutjax: upgrade")
    return content


def checkpoints(run: Path) -> list[Path]:
    """Oldest first. Orbax gives a folder its step's name only once it is whole."""
    whole = [path for path in run.glob(f"{CHECKPOINTS}/*") if path.name.isdecimal()]
    return sorted(whole, key=lambda path: int(path.name))


def latest_checkpoint(run: Path) -> Path | None:
    return next(reversed(checkpoints(run)), None)
