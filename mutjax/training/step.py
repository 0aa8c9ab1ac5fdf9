"""The optimizer, and the compiled programs that train and validate."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from mutjax.backends.compiling import tuned_jit
from mutjax.data.packing import Batch
from mutjax.model.sharding import BATCH_AXES, weight_sharding
from mutjax.training.learner import Learner, Weights
from mutjax.training.losses import Losses, summed_losses
from mutjax.weights.runs import MUTATION

if TYPE_CHECKING:  # `mutjax doctor` runs without pydantic
    from mutjax.training.config import RunConfig

FINAL_LR = 0.1  # of the peak


class State(NamedTuple):
    weights: Weights
    optimizer: optax.OptState


class Stepper:
    """Batches are `[microbatches, rows, time]`."""

    def __init__(self, learner: Learner, steps: int) -> None:
        self.learner, config = learner, learner.config
        self.schedule = make_schedule(config, steps)
        self.optimizer = make_optimizer(config, self.schedule)

        replicated = weight_sharding(learner.mesh)
        optimizer_state = optax.tree.map_params(
            self.optimizer,
            lambda _, weight: weight,  # Adam's moments are laid out like their weights
            jax.eval_shape(self.optimizer.init, learner.trainable),
            learner.trainable,
            transform_non_params=lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=replicated),
        )
        self.abstract_state = State(learner.trainable, optimizer_state)
        self._shardings = jax.tree.map(lambda x: x.sharding, self.abstract_state)

        microbatches = config.train.microbatches
        shape = (microbatches, config.train.batch_size // microbatches, config.data.length)
        by_rows = NamedSharding(learner.mesh, PartitionSpec(None, BATCH_AXES))
        self.abstract_batch = Batch(*[jax.ShapeDtypeStruct(shape, jnp.int32, sharding=by_rows)] * 4)

        self.step = tuned_jit(self._step, donate_argnums=0, out_shardings=(self._shardings, replicated))
        self.evaluate = tuned_jit(self._evaluate, out_shardings=replicated)

    def start(self, weights: Weights) -> State:
        return State(weights, jax.jit(self.optimizer.init, out_shardings=self._shardings.optimizer)(weights))

    def gradients(self, weights: Weights, frozen: Weights, batch: Batch) -> tuple[Weights, Losses]:
        """Of the mean over all the batch's tokens, however they fall into microbatches."""
        targets, tokens = jnp.maximum(batch.is_target.sum(), 1), jnp.maximum((batch.segment_ids > 0).sum(), 1)

        def objective(weights: Weights, microbatch: Batch) -> tuple[Array, Losses]:
            sums = summed_losses(self.learner, weights, frozen, microbatch)
            means = Losses(sums.language / targets, sums.keys / tokens, sums.contradicted)
            return means.language + self.learner.config.mutation.key_loss * means.keys, means

        def accumulate(total: Weights, microbatch: Batch) -> tuple[Weights, Losses]:
            gradients, losses = jax.grad(objective, has_aux=True)(weights, microbatch)
            total = optax.tree.add(total, gradients)
            return jax.lax.with_sharding_constraint(total, self._shardings.weights), losses

        gradients, losses = jax.lax.scan(accumulate, optax.tree.zeros_like(weights), batch)
        return gradients, jax.tree.map(jnp.sum, losses)

    def _step(self, state: State, frozen: Weights, batch: Batch) -> tuple[State, dict[str, Array]]:
        gradients, losses = self.gradients(state.weights, frozen, batch)
        updates, optimizer_state = self.optimizer.update(gradients, state.optimizer, state.weights)
        supervised = {"key_loss": losses.keys, "contradicted": losses.contradicted}
        metrics = {
            "loss": losses.language,
            **(supervised if self.learner.supervisor else {}),
            "gradient_norm": global_norm(gradients),
            "lr": self.schedule(optax.tree.get(state.optimizer, "ScaleByAdamState").count),
            "tokens": (batch.segment_ids > 0).sum(),
            "targets": batch.is_target.sum(),
        }
        return State(optax.apply_updates(state.weights, updates), optimizer_state), metrics

    def _evaluate(self, weights: Weights, frozen: Weights, batch: Batch) -> tuple[Array, Array]:
        """The summed language loss, and the number of tokens in that sum."""
        losses = jax.lax.map(lambda part: summed_losses(self.learner, weights, frozen, part), batch)
        return losses.language.sum(), batch.is_target.sum()


def global_norm(gradients: Weights) -> Array:
    """Rows are summed first. Under `tuned_jit`, one sum over a large matrix would be out by a part in 500."""
    by_row = {name: jnp.square(gradient).sum(axis=-1) for name, gradient in gradients.items()}
    return jnp.sqrt(optax.tree.sum(jax.lax.optimization_barrier(by_row)))


def make_schedule(config: "RunConfig", steps: int) -> optax.Schedule:
    train = config.train
    peak, warmup = config.peak_lr, int(train.warmup * steps)
    decay = {
        "cosine": optax.cosine_decay_schedule(peak, steps - warmup, alpha=FINAL_LR),
        "linear": optax.linear_schedule(peak, FINAL_LR * peak, steps - warmup),
        "constant": optax.constant_schedule(peak),
    }[train.schedule]
    return optax.join_schedules([optax.linear_schedule(peak / (warmup + 1), peak, warmup), decay], [warmup])


def make_optimizer(config: "RunConfig", schedule: optax.Schedule) -> optax.GradientTransformation:
    def in_mutation(weights: Weights) -> dict[str, bool]:
        return {name: name.startswith(MUTATION) for name in weights}

    def decays(weights: Weights) -> dict[str, bool]:
        return {name: weight.ndim == 2 and not name.startswith(MUTATION) for name, weight in weights.items()}

    def clipped(gradients: Any, _: Any) -> Any:
        return optax.tree.scale(train.clip / jnp.maximum(global_norm(gradients), train.clip), gradients)

    train = config.train
    return optax.chain(
        optax.stateless(clipped),
        optax.adamw(schedule, *train.betas, weight_decay=train.weight_decay, mask=decays),
        optax.masked(
            optax.scale(config.mutation.lr / config.peak_lr), in_mutation
        ),  # the rest pass as they are
    )
