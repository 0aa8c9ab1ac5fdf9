"""Fine-tuning speed. Each contestant has the device to itself."""

import statistics
import time

from benchmarks.measuring import alone, report
from benchmarks.subject import Subject, matrix_weights
from mutjax.cli.process import keep_freed_memory

STEPS = 4  # the first is the warm-up
Steps = list[tuple[int, float]]  # target tokens and seconds


def training(subject: Subject) -> None:
    tokens = 1536 if subject.on_cpu else 8192  # in a step
    length = 512 if subject.on_cpu else 2048
    rates = {}
    for dtype in subject.dtypes:
        steps, peak = alone(_theirs, subject, dtype, tokens)
        rates[dtype] = _rate(steps)
        report(
            "fine-tune all weights",
            f"transformers, {dtype}",
            f"{rates[dtype]:,.0f} target tokens/s",
            f"{peak:.1f} GB",
        )

    modes = [("fine-tune all weights", dtype, ["train.weights=all"]) for dtype in subject.dtypes]
    if subject.on_cpu:
        modes += [("… with `train.remat=false`", "bfloat16", ["train.weights=all", "train.remat=false"])]
    modes += [
        ("LoRA", subject.dtypes[0], ["train.weights=lora"]),
        (
            "the calculator alone",
            subject.dtypes[0],
            ["train.weights=frozen", f"mutation.start={subject.mutation}"],
        ),
    ]
    for work, dtype, settings in modes:
        shape = [f"train.dtype={dtype}", f"train.batch_size={tokens // length}", f"data.length={length}"]
        (steps, flops), peak = alone(_ours, subject, [*shape, *settings])
        share = (
            flops
            * tokens
            / statistics.median(seconds for _, seconds in steps[1:])
            / subject.limits.flops[dtype]
        )
        whole = "train.weights=all" in settings
        notes = (
            [f"{_rate(steps) / max(rates.values()):.2f}×", f"{share:.0%} of the matrix rate"] if whole else []
        )
        report(work, f"mutjax, {dtype}", f"{_rate(steps):,.0f} target tokens/s", *notes, f"{peak:.1f} GB")


def _rate(steps: Steps) -> float:
    return sum(targets for targets, _ in steps[1:]) / sum(seconds for _, seconds in steps[1:])


def _ours(subject: Subject, settings: list[str]) -> tuple[Steps, float]:
    """The steps of `mutjax train`, without its checkpoints, and the FLOP that a token needs."""
    keep_freed_memory()
    import jax

    from mutjax.training.config import RunConfig
    from mutjax.training.config_files import load_config
    from mutjax.training.feeding import Feed
    from mutjax.training.preparation import make_learner
    from mutjax.training.step import Stepper
    from mutjax.weights.loading import open_stored
    from mutjax.weights.mutations import fingerprint
    from mutjax.weights.tokenizer import Tokenizer

    given = [f"model={subject.model}", "output=unused", f"data.path={subject.problem_file(1000)}", *settings]
    config, base = load_config(RunConfig, given), open_stored(subject.model)
    tokenizer = Tokenizer(base.folder)
    learner = make_learner(config, base, fingerprint(base.tensors), tokenizer)
    feed, stepper = Feed(config, tokenizer, learner.calculator), Stepper(learner, STEPS)
    state, frozen = stepper.start(learner.load_trainable(base.tensors)), learner.load_frozen(base.tensors)
    steps = []
    for step in range(STEPS):
        started, batch = time.perf_counter(), feed.batch(step, stepper.abstract_batch)
        state, _ = jax.block_until_ready(stepper.step(state, frozen, batch))
        steps.append((int(jax.device_get(batch.is_target).sum()), time.perf_counter() - started))
    shape = base.config
    attention = shape.num_hidden_layers * shape.num_attention_heads * shape.head_dim * config.data.length
    return steps, 6 * (matrix_weights(shape) + attention)


def _theirs(subject: Subject, dtype: str, tokens: int) -> Steps:
    """The same examples and targets, as many to a step as hold about `tokens`."""
    from benchmarks.rival import fine_tune
    from mutjax.data.corpus import tokenise
    from mutjax.data.rows import read_rows
    from mutjax.weights.huggingface import model_folder
    from mutjax.weights.tokenizer import Tokenizer

    corpus = tokenise(
        read_rows(str(subject.problem_file(1000))), Tokenizer(model_folder(subject.model)), 2048
    )
    size = round(tokens / corpus.lengths.mean())
    examples = [
        (row["tokens"].tolist(), (row["tokens"] * row["is_target"] - 100 * ~row["is_target"]).tolist())
        for row in corpus.table.take(STEPS * size)
    ]
    return fine_tune(subject.model, dtype, [examples[at : at + size] for at in range(0, len(examples), size)])
