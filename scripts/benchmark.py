"""Times mutjax beside transformers and llama.cpp: the figures in docs/performance.md.

    python scripts/benchmark.py [--model M] [--dtype D] [--data-dir DIR] [PART ...]

A `config.json` as the model means random weights at that shape. Needs the `test` extra, and skips llama.cpp
unless `llama-cpp-python` and `gguf` are installed.
"""

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import compiling, processes, results, training
from benchmarks.measuring import alone, measure_limits, report
from benchmarks.subject import Subject, fit_quickly, save_random_model
from mutjax.cli import options as opt

# These start processes, so they come before this one takes any of the device's memory.
OWN_PROCESSES = {"start": processes.start, "training": training.training, "scale": processes.scale}
NO_RIVAL = {"jit": compiling.users_jit, "depth": compiling.depth, "results": results.results}
GENERATING = ["decode", "stream", "int8", "long", "problems", "calculator", "drafts", "copies"]
PARTS = [*OWN_PROCESSES, *NO_RIVAL, *GENERATING]


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"By default, all: {', '.join(PARTS)}.")] = None,
    model: opt.Model = opt.DEFAULT_MODEL,
    mutation: Annotated[str, typer.Option(help="auto or a folder. Random weights get a quick fit.")] = "auto",
    dtype: Annotated[str | None, typer.Option(help="Only this one, which takes less memory.")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Holds GSM8K; otherwise problems are generated.")
    ] = None,
) -> None:
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"{unknown.pop()} is no part: choose from {', '.join(PARTS)}")
    parts = [part for part in PARTS if part in (parts or PARTS)]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

    with tempfile.TemporaryDirectory() as folder:
        scratch, limits = Path(folder), alone(measure_limits)
        if Path(model).is_file():
            alone(save_random_model, Path(model), scratch / "model")
            model = str(scratch / "model")
            mutation = fit_quickly(model, scratch / "calculator")
        subject = Subject(model, mutation, data_dir, scratch, limits, dtype)

        report("work", "who", "result", "against each peer; share of the limit; peak memory")
        print("|---|---|---|---|")
        report("memory bandwidth", limits.device, f"{limits.bytes_per_second / 1e9:,.0f} GB/s")
        for name, flops in limits.flops.items():
            report("matrix rate", name, f"{flops / 1e9:,.0f} GFLOP/s")
        for part, run in (OWN_PROCESSES | NO_RIVAL).items():
            if part in parts:
                run(subject)
        if rest := [part for part in parts if part in GENERATING]:
            from benchmarks.generation import Generation

            generation = Generation(subject)
            for part in rest:
                getattr(generation, part)()


if __name__ == "__main__":
    typer.run(main)
