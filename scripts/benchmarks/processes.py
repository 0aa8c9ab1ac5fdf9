"""Whole commands, from start to exit."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, report
from benchmarks.subject import Subject

MUTJAX = [sys.executable, "-m", "mutjax"]


def _run(subject: Subject, command: list[str]) -> tuple[float, float]:
    """Seconds, and the host's peak memory in GB."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(subject.scratch / "compiled")}
    started = time.perf_counter()
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"this failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def start(subject: Subject) -> None:
    prompt, work = "Once upon a time", "a command that writes 64 tokens"
    commands = {
        "mutjax": [*MUTJAX, "generate", prompt, "--model", subject.model, "--mutation", subject.mutation],
        "transformers": [
            sys.executable,
            str(Path(__file__).with_name("rival.py")),
            subject.model,
            "bfloat16",
            prompt,
        ],
    }
    report(work, "mutjax, first time", f"{_run(subject, commands['mutjax'])[0]:.1f} s")
    peaks = {}

    def run(name: str) -> None:
        peaks[name] = _run(subject, commands[name])[1]

    seconds = medians({name: partial(run, name) for name in commands}, rounds=3, seconds=30)
    for name, taken in seconds.items():
        report(
            work, name, f"{taken:.1f} s", f"{seconds['transformers'] / taken:.2f}×", f"{peaks[name]:.1f} GB"
        )


def scale(subject: Subject) -> None:
    """At ten times the input, time should grow at most tenfold and memory hardly at all."""

    def generate(count: int) -> list[str]:
        options = ["--mutation", "none", "--dtype", "bfloat16", "--max-new-tokens", "8"]
        return [
            *MUTJAX,
            "generate",
            "--model",
            subject.model,
            "--input",
            str(subject.problem_file(count)),
            *options,
        ]

    def train(count: int) -> list[str]:
        sizes = ["train.steps=1", "train.batch_size=1", "data.holdout=0"]
        paths = [f"data.path={subject.problem_file(count)}", f"output={subject.scratch / f'run{count}'}"]
        return [*MUTJAX, "train", f"model={subject.model}", *paths, *sizes]

    for work, command, counts in [
        ("`generate --input`", generate, (64, 640)),
        ("`train`, one step", train, (10_000, 100_000)),
    ]:
        _run(subject, command(counts[0] - 1))  # compiles
        for count in counts:
            seconds, peak = _run(subject, command(count))
            report(work, f"{count:,} rows", f"{seconds:.1f} s", f"{peak:.1f} GB")
