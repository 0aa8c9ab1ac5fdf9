"""A run's metrics, as JSON Lines, TensorBoard events and a progress bar."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from mutjax.training import hosts
from mutjax.weights.runs import METRICS_FILE, TENSORBOARD

log = logging.getLogger(__name__)

_LOG_SECONDS = 30  # between lines, where there is no terminal for a bar

Metrics = dict[str, float]
Report = Callable[[int, Metrics], None]


@contextmanager
def reporting(run: Path, first_step: int, steps: int) -> Iterator[Report]:
    """Gives `report(step, metrics)`. What an earlier sitting logged from `first_step` on is replaced."""
    if not hosts.is_leader():
        yield lambda step, metrics: None
        return
    with (
        _json_lines(run / METRICS_FILE, first_step) as to_file,
        _tensorboard(run / TENSORBOARD, first_step) as to_board,
        _progress(first_step, steps) as to_screen,
    ):

        def report(step: int, metrics: Metrics) -> None:
            for write in (to_file, to_board, to_screen):
                write(step, metrics)

        yield report


def read_metrics(run: Path) -> list[Metrics]:
    """One record for each step. Step 0 has only the validation loss."""
    with (run / METRICS_FILE).open() as file:
        return [json.loads(line) for line in file if line.endswith("\n")]


@contextmanager
def _json_lines(path: Path, first_step: int) -> Iterator[Report]:
    with path.open("a+b", buffering=2**16) as file:
        file.seek(0)
        kept = (line for line in file if line.endswith(b"\n") and json.loads(line)["step"] < first_step)
        file.truncate(sum(map(len, kept)))

        def write(step: int, metrics: Metrics) -> None:
            file.write(json.dumps({"step": step, **metrics}).encode() + b"\n")
            file.flush()

        yield write


@contextmanager
def _tensorboard(folder: Path, first_step: int) -> Iterator[Report]:
    # Not `SummaryWriter`: its thread dies on a full disk, and the run then hangs on its queue.
    folder.mkdir(exist_ok=True)
    with closing(RecordWriter(str(folder / f"events.out.tfevents.{time.time_ns()}"))) as file:

        def add(**fields: object) -> None:
            file.write(Event(wall_time=time.time(), **fields).SerializeToString())

        def write(step: int, metrics: Metrics) -> None:
            for name, value in metrics.items():
                add(step=step, summary=scalar(name, value))
            file.flush()

        add(file_version="brain.Event:2")
        add(step=first_step, session_log=SessionLog(status=SessionLog.START))
        yield write


@contextmanager
def _progress(first_step: int, steps: int) -> Iterator[Report]:
    console, logged = Console(stderr=True), -float("inf")
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn())
    bar = Progress(*columns, console=console, disable=not console.is_terminal, speed_estimate_period=3600)
    with bar:
        task = bar.add_task("compiling", total=steps, completed=max(first_step - 1, 0))

        def show(step: int, metrics: Metrics) -> None:
            nonlocal logged
            if "loss" in metrics:
                status = f"loss {metrics['loss']:.4f}, {metrics['tokens_per_second']:,.0f} tokens/s"
                bar.update(task, completed=step, description=status)
                is_warm = step > max(first_step, 1)  # the first step's time is mostly compiling
                if bar.disable and is_warm and time.monotonic() - logged > _LOG_SECONDS:
                    left = (steps - step) * metrics["tokens"] / metrics["tokens_per_second"]
                    log.info("Step %d of %d: %s, %.0f min left", step, steps, status, left / 60)
                    logged = time.monotonic()
            if "validation_loss" in metrics:
                say = log.info if bar.disable else console.print  # which keeps the line clear of the bar
                say(f"Step {step}: validation loss {metrics['validation_loss']:.4f}")

        yield show
