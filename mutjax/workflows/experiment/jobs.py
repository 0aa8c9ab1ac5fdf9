"""The training runs and fits that an experiment's arms need."""

import json
import math
from pathlib import Path
from random import Random

from mutjax.calculator import Calculator
from mutjax.calculator.fitting import mix
from mutjax.calculator.fitting.config import FitConfig
from mutjax.files import write_whole
from mutjax.model.llama import weight_specs
from mutjax.training.config import RunConfig
from mutjax.training.config_files import Config, merged, validate
from mutjax.weights.loading import open_stored
from mutjax.weights.tokenizer import Tokenizer
from mutjax.workflows.experiment.config import ExperimentConfig, RunSettings


def _job(
    kind: type[Config], config: ExperimentConfig, model: str, output: Path, seed: int, *layers: RunSettings
) -> Config:
    own = {"model": model, "output": output, "seed": seed, "data.dir": config.data_dir}
    settings = {"mesh": config.mesh.model_dump(exclude_unset=True)} | merged(*layers, own)
    return validate(kind, settings)


def fitting(config: ExperimentConfig, model: str, output: Path, seed: int) -> FitConfig:
    return _job(FitConfig, config, model, output, seed, {"fit": config.fit})


def training(config: ExperimentConfig, name: str, seed: int) -> RunConfig:
    arm = config.arms[name]
    shared = config.training if arm.training == "shared" else _control(config)
    output = config.output / "runs" / name / f"seed{seed}"
    return _job(RunConfig, config, config.model, output, seed, shared, arm.settings)


def _control(config: ExperimentConfig) -> RunSettings:
    stored, fit = open_stored(config.model), fitting(config, config.model, config.output, 0).fit
    tokenizer = Tokenizer(stored.folder)
    rule = Calculator.for_tokens(tokenizer.token_texts())
    read = len(rule.chords) * (fit.read_lanes + 1) + len(rule.senses) * (fit.sense_lanes + 1)
    calculator_weights = read + (len(rule.pieces) + 1) * fit.lanes_to_write(len(rule.pieces))
    per_rank = sum(
        sum(spec.shape) for name, spec in weight_specs(stored.config).items() if name.endswith("proj.weight")
    )
    rank = math.ceil(calculator_weights / per_rank)

    lines, tokens = [], 0
    for text in mix.solved_problems(Random(0), fit.digits):
        lines.append(json.dumps({"text": text}) + "\n")
        if (tokens := tokens + len(tokenizer.encode(text))) >= fit.tokens:
            break
    (path := config.output / "runs" / "control.jsonl").parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, "".join(lines).encode())
    return {"data.path": str(path), "train.weights": "lora", "lora.rank": rank, "lora.alpha": 2 * rank}
