"""A run's data, from the config to batches on the mesh."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from mutjax.data.benchmarks import training_rows
from mutjax.data.corpus import tokenise
from mutjax.data.examples import Tokenizer
from mutjax.data.packing import Batch, PackedRows
from mutjax.data.rows import read_rows
from mutjax.mutation.hooks import Supervises
from mutjax.training.config import RunConfig

log = logging.getLogger(__name__)


class Feed:
    """A batch is a function of the seed and the step, so neither a restart nor the mesh changes it."""

    def __init__(self, config: RunConfig, tokenizer: Tokenizer, supervisor: Supervises | None) -> None:
        labeller = supervisor.labels if supervisor else None
        data, self._batch_size = config.data, config.train.batch_size
        read = functools.partial(tokenise, tokenizer=tokenizer, length=data.length, labeller=labeller)
        given = read(read_rows(data.validation, "validation")) if data.validation else None
        own = read_rows(data.path) if data.path else ()
        whole = read(itertools.chain(own, *(training_rows(name, data.dir) for name in data.sets)))
        training, validation = (whole, given) if given else whole.hold_out(data.holdout)

        self.digest = f"{whole.digest}:{len(training.members)}"  # a validation file frees the held-out rows
        self.training = PackedRows(training, data.length, pack=data.pack, seed=config.seed)
        self.validation = PackedRows(validation, data.length, pack=data.pack)
        self.counts = {
            "examples": len(training.members),
            "validation_examples": len(validation.members),
            "skipped_empty": whole.skipped.get("empty", 0),
            "skipped_too_long": whole.skipped.get("too_long", 0),
        }
        log.info(
            "Training on %d examples in %d rows of %d tokens; validating on %d%s",
            *(len(training.members), len(self.training), data.length, len(validation.members)),
            "" if given else " held out",
        )

    def batch(self, step: int, like: Batch) -> Batch:
        """The batch that follows `step` finished steps."""
        return _place(self.training.shuffled, step * self._batch_size, like)

    def validation_batches(self, like: Batch) -> Iterator[Batch]:
        for first in range(0, len(self.validation), self._batch_size):
            yield _place(self.validation.take, first, like)


def _place(build: Callable[[Sequence[int]], Batch], first: int, like: Batch) -> Batch:
    """Each host builds only the rows that its own devices take."""
    shape, sharding = like.tokens.shape, like.tokens.sharding
    positions = first + np.arange(shape[0] * shape[1]).reshape(shape[:2])

    @functools.cache
    def share(start: int | None, stop: int | None) -> Batch:
        rows = build(positions[:, start:stop].ravel().tolist())
        return Batch(*(field.reshape(shape[0], -1, shape[2]) for field in rows))

    def field(number: int) -> jax.Array:
        return jax.make_array_from_callback(shape, sharding, lambda i: share(i[1].start, i[1].stop)[number])  # type: ignore[index]

    return Batch(*map(field, range(len(like))))
