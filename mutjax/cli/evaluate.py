"""`mutjax eval`, `mutjax harness` and `mutjax experiment`."""

import json
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import mutjax
from mutjax.cli import options as opt
from mutjax.cli.process import quieten_libraries, tune_allocator
from mutjax.errors import MutjaxError
from mutjax.files import as_path

if TYPE_CHECKING:
    from jax.sharding import Mesh

_TASKS = "gsm8k, svamp, mawps, aqua, gsm_hard, gsm8k_steps, arithmetic, chains, wikitext, replies, or a file."


def evaluate(
    task: Annotated[str, Option(help=_TASKS)],
    output: Annotated[
        Path, Option(parser=as_path, metavar="DIR", help="A folder for samples.jsonl and summary.json.")
    ],
    model: opt.Model = opt.DEFAULT_MODEL,
    mutation: opt.Mutation = "auto",
    limit: Annotated[int | None, Option(min=1, help="A fixed random sample of so many problems.")] = None,
    skip: Annotated[int, Option(min=0, help="Leave out the problems that this --limit takes.")] = 0,
    shots: Annotated[int | None, Option(min=0, help="Worked examples before each question.")] = None,
    max_new_tokens: Annotated[int | None, Option(min=1, help="By default, the task's own.")] = None,
    text_calculator: Annotated[
        bool, Option("--text-calculator", help="Compute after = in the sampling loop.")
    ] = False,
    data_dir: Annotated[
        Path | None,
        Option(parser=as_path, metavar="DIR", help="Holds the public files; else they are downloaded."),
    ] = None,
    replies: Annotated[
        list[Path] | None,
        Option(
            parser=as_path, metavar="PATH", help="For --task replies: JSONL, or a folder; may be repeated."
        ),
    ] = None,
    batch_size: Annotated[int, Option(min=1)] = 32,
    dtype: opt.Dtype = "auto",
    template: opt.Template = None,
    mesh: Annotated[
        str, Option(metavar="AXIS=SIZE,...", help="Split the model over devices, as in fsdp=2,tensor=4.")
    ] = "",
) -> None:
    """Score a model on a task. The same command resumes."""
    tune_allocator()
    from mutjax.backends.devices import log_devices
    from mutjax.evaluation.replies import RepliesEvaluation
    from mutjax.evaluation.runner import Evaluation

    run: Callable[..., dict[str, Any]]
    if task.lower() == "replies":
        if shots or skip or text_calculator:
            raise MutjaxError("--task replies takes neither --shots, --skip nor --text-calculator")
        run = RepliesEvaluation.of(
            replies or [], limit=limit, max_new_tokens=max_new_tokens, data_dir=data_dir
        ).run
    elif replies:
        raise MutjaxError(f"--replies goes with --task replies, not with {task}")
    else:
        evaluation = Evaluation.of(
            task, limit=limit, skip=skip, shots=shots, max_new_tokens=max_new_tokens, data_dir=data_dir
        )
        run = partial(evaluation.run, with_text_calculator=text_calculator)
    log_devices()
    lm = mutjax.load(
        model,
        mutation=mutation,
        dtype=dtype,
        mesh=_mesh(mesh) if mesh else None,
        template_options=opt.template_options(template),
    )
    summary = run(lm, output, model_name=model, batch_size=batch_size)
    print(json.dumps({name: value for name, value in summary.items() if name not in ("by", "outcomes")}))


def _mesh(sizes: str) -> "Mesh | None":
    from mutjax.training.config_files import load_config
    from mutjax.training.job_config import MeshConfig

    if not all("=" in part for part in sizes.split(",")):
        raise MutjaxError(f"can't read --mesh {sizes}: give sizes such as fsdp=2,tensor=4")
    return load_config(MeshConfig, sizes.split(",")).if_asked_for()


def harness(context: Context) -> None:
    """Run lm-evaluation-harness, with lm_eval's own arguments and the further model `mutjax`."""
    if not find_spec("lm_eval"):
        raise MutjaxError('lm-evaluation-harness isn\'t installed: run pip install ".[harness]"')
    tune_allocator()
    import_module("mutjax.evaluation.harness")  # registers the model
    from lm_eval.__main__ import cli_evaluate

    sys.argv = ["mutjax harness", *context.args]  # it reads no other list
    cli_evaluate()


def experiment(
    arguments: Annotated[
        list[str],
        Argument(metavar="CONFIG [KEY=VALUE]...", help="A YAML file or a recipe's name, then settings."),
    ],
    report_only: Annotated[
        bool, Option("--report-only", help="Only rewrite the report from the summaries.")
    ] = False,
) -> None:
    """Run arms × seeds × tasks, and print the report's path. The same command resumes."""
    tune_allocator()
    from mutjax.training.config_files import load_config
    from mutjax.workflows.experiment import ExperimentConfig, report, run_experiment

    quieten_libraries()
    print((report if report_only else run_experiment)(load_config(ExperimentConfig, arguments)))
