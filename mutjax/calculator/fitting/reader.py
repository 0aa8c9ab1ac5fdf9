"""Chooses the lanes to read, and fits W_pre to the key labels."""

import functools
import logging
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.experimental import multihost_utils
from jaxtyping import Array, Float, Int

from mutjax.backends.compiling import forward_jit
from mutjax.calculator.fitting.descent import in_eight_bits, minimise
from mutjax.calculator.fitting.stages import with_progress
from mutjax.model import Llama
from mutjax.model.sharding import replicate

log = logging.getLogger(__name__)

_SCORED_TOKENS = 60_000
_LEAST_SHARE = 0.1  # of the lanes, for a layer to be worth reading
_RIDGE = 0.3  # keeps whitening from magnifying faint directions, and bfloat16's noise with them
_MARGIN = 4.0
_ROUNDS, _LEARNING_RATE, _DECAY = 5, 0.003, 0.1
_LEAST_DIFFICULTY = 0.03
_ROWS_AT_ONCE = 2


Projection = tuple[Float[Array, "chords read"], Float[Array, "chords"]]


class Reader(NamedTuple):
    layers: tuple[int, ...]
    lanes: Int[np.ndarray, "read"]  # into the layers' activations, side by side
    weight: Float[Array, "chords read"]
    bias: Float[Array, "chords"]


def fit_reader(
    model: Llama,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    key: Array,
    *,
    chords: int,
    depth: int,
    lanes: int,
    steps: int,
    batch_size: int,
) -> Reader:
    """`rows` holds tokens, labels and segment ids, in random order."""
    scores = _separation(model, rows, chords, min(depth, model.config.num_hidden_layers))
    if model.mesh is not None:  # hosts may round differently, and must ask the model for the same lanes
        scores = multihost_utils.broadcast_one_to_all(scores)
    layers, chosen = _choose_lanes(scores, lanes)
    log.info("Reading %d lanes of layers %s", len(chosen), ", ".join(map(str, layers)))

    (tokens, labels, segment_ids), (place, lane) = rows, np.divmod(chosen, model.config.intermediate_size)
    by_layer = {layer: lane[place == index] for index, layer in enumerate(layers)}
    features = np.empty((*tokens.shape, len(chosen)), jnp.bfloat16)
    for start in with_progress("Reading the first layers", range(0, len(tokens), _ROWS_AT_ONCE)):
        span = slice(start, start + _ROWS_AT_ONCE)
        features[span] = _activations(model, tokens[span], segment_ids[span], by_layer)
    labels = np.where(segment_ids > 0, labels, -1).ravel()
    weight, bias = _fit_projection(features.reshape(-1, len(chosen)), labels, key, chords, steps, batch_size)
    return Reader(layers, chosen, weight, bias)


def _fit_projection(
    features: np.ndarray, labels: np.ndarray, key: Array, chords: int, steps: int, batch_size: int
) -> tuple[Array, Array]:
    """Softmax regression with a margin, on whitened features. A label of -1 marks padding."""
    mean, whitener = _whitening(features[:_SCORED_TOKENS].astype(np.float32))
    parts = [slice(start, start + 8192) for start in range(0, len(labels), 8192)]
    for part in parts:
        features[part] = _whiten(features[part], mean, whitener)
    # As integers, since XLA's CPU backend widens a whole bfloat16 array to gather from it.
    bits = jnp.asarray(features.view(np.uint16))

    def loss(weights: Projection, data: tuple[Array, Array, Array], key: Array) -> Array:
        bits, labels, pool = data
        batch = jax.random.choice(key, pool, (batch_size,))
        return _losses(weights, bits[batch], labels[batch]).mean()

    # Most tokens are soon read surely. Each round after the first dwells on those that aren't.
    weights, difficulty = (jnp.zeros((chords, features.shape[1])), jnp.zeros(chords)), np.zeros(len(labels))
    for round_, round_key in with_progress(
        "Fitting the keys", list(enumerate(jax.random.split(key, _ROUNDS)))
    ):
        shares = (labels >= 0) * (difficulty + _LEAST_DIFFICULTY)
        pool = np.random.default_rng(round_).choice(len(labels), len(labels), p=shares / shares.sum())
        rate = _LEARNING_RATE * (1 - round_ / _ROUNDS)
        weights = minimise(
            loss, weights, (bits, labels, pool), round_key, steps=-(-steps // _ROUNDS), lr=rate, decay=_DECAY
        )
        losses = np.concatenate([_losses(weights, bits[part], labels[part]) for part in parts])
        difficulty = difficulty / 2 + np.minimum(losses, 1)

    weight = in_eight_bits(jnp.matmul(weights[0], whitener.T, precision="highest"))
    return weight, weights[1] - jnp.matmul(weight, mean, precision="highest")


@jax.jit
def _losses(weights: Projection, bits: Array, labels: Array) -> Array:
    features = jax.lax.bitcast_convert_type(bits, jnp.bfloat16).astype(jnp.float32)
    wanted = jax.nn.one_hot(labels, len(weights[1]))
    return optax.softmax_cross_entropy(features @ weights[0].T + weights[1] - _MARGIN * wanted, wanted)


@forward_jit
def _activations(model: Llama, tokens: Array, segment_ids: Array, lanes: dict[int, Array]) -> Array:
    """These lanes of these layers. No later layer is computed, and no other lane of the last one."""
    (*earlier, last), model = sorted(lanes), nnx.clone(model)
    model.layers[last].mlp.keep_lanes(lanes[last])
    activations = model(tokens, segment_ids).activations
    parts = [*(activations[layer][..., lanes[layer]] for layer in earlier), activations[last]]
    return replicate(model.mesh, jnp.concatenate(parts, axis=-1))


def _separation(
    model: Llama, rows: tuple[np.ndarray, ...], chords: int, depth: int
) -> Float[np.ndarray, "depth hidden"]:
    """Fisher's ratio for each lane: the variance between chords over the variance within them."""
    tokens, labels, segment_ids = (part[: _SCORED_TOKENS // part.shape[1]] for part in rows)
    every_lane = dict.fromkeys(range(depth), np.arange(model.config.intermediate_size))
    moments = jnp.zeros((2, chords, depth * model.config.intermediate_size))
    for start in range(0, len(tokens), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        lanes = _activations(model, tokens[span], segment_ids[span], every_lane)
        moments = _add_moments(moments, lanes.addressable_data(0), labels[span])  # on one device
    counts = np.bincount(labels.ravel(), minlength=chords)[:, None]
    means, squares = np.asarray(moments) / np.maximum(counts, 1)
    shares = np.sqrt(counts) / np.sqrt(counts).sum()  # between counting tokens and counting chords
    between = (shares * (means - (shares * means).sum(axis=0)) ** 2).sum(axis=0)
    within = (shares * np.maximum(squares - means**2, 0)).sum(axis=0)
    return (between / (within + 1e-12)).reshape(depth, -1)


@functools.partial(jax.jit, donate_argnames="moments")
def _add_moments(moments: Array, lanes: Array, labels: Array) -> Array:
    lanes = lanes.astype(jnp.float32)
    return moments.at[0, labels].add(lanes).at[1, labels].add(lanes**2)


def _choose_lanes(scores: np.ndarray, count: int) -> tuple[tuple[int, ...], np.ndarray]:
    def best(scores: np.ndarray) -> np.ndarray:
        return np.sort(np.argsort(-scores, axis=None)[:count])

    votes = np.bincount(best(scores) // scores.shape[1])
    layers = np.flatnonzero(votes >= min(_LEAST_SHARE * votes.sum(), votes.max()))
    return tuple(layers.tolist()), best(scores[layers])


def _whitening(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, deviation = sample.mean(axis=0), sample.std(axis=0) + 1e-6
    standard = (sample - mean) / deviation
    variances, axes = np.linalg.eigh(standard.T @ standard / len(sample))
    return mean, (axes / np.sqrt(variances + _RIDGE)) @ axes.T / deviation[:, None]


@jax.jit
def _whiten(features: Array, mean: Array, whitener: Array) -> Array:
    return jnp.matmul(features - mean, whitener, precision="highest").astype(features.dtype)
