"""Chooses the lanes to read, and fits W_pre to the key labels."""

import functools
import logging
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from mutjax.model import Llama
from mutjax.training.calculator.descent import minimise, storable

log = logging.getLogger(__name__)

_SCORED_TOKENS = 60_000
_LEAST_SHARE = 0.1  # of the lanes, for a layer to be worth reading
_RIDGE = 0.3  # keeps whitening from magnifying faint directions, and bfloat16's noise with them
_MARGIN = 4.0
_ROWS_AT_ONCE = 2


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
    layers, chosen = _choose_lanes(scores, lanes)
    log.info("Reading %d lanes of layers %s", len(chosen), ", ".join(map(str, layers)))

    tokens, labels, segment_ids = rows
    features = np.empty((*tokens.shape, len(chosen)), jnp.bfloat16)
    for start in range(0, len(tokens), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        features[span] = _activations(model, tokens[span], segment_ids[span], layers, chosen)
    features = features.reshape(-1, len(chosen))
    mean, whitener = _whitening(features[:_SCORED_TOKENS].astype(np.float32))
    for part in np.array_split(features, 1 + len(features) // 8192):
        part[:] = _whiten(part, mean, whitener)

    def loss(weights: tuple[Array, Array], data: tuple[Array, Array, Array], key: Array) -> Array:
        features, labels, usable = data
        batch = jax.random.choice(key, usable, (batch_size,))
        lanes = jax.lax.bitcast_convert_type(features[batch], jnp.bfloat16).astype(jnp.float32)
        logits = lanes @ weights[0].T + weights[1] - _MARGIN * jax.nn.one_hot(labels[batch], chords)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch]).mean()

    # As integers, since XLA's CPU backend widens a whole bfloat16 array to gather from it.
    data = (features.view(np.uint16), labels.ravel(), np.flatnonzero(segment_ids))
    start_ = (jnp.zeros((chords, len(chosen))), jnp.zeros(chords))
    weight, bias = minimise(loss, start_, data, key, steps=steps, lr=0.003, decay=0.1)
    weight = storable(jnp.matmul(weight, whitener.T, precision="highest"))
    return Reader(layers, chosen, weight, bias - jnp.matmul(weight, mean, precision="highest"))


@functools.partial(jax.jit, static_argnames="layers")
def _activations(
    model: Llama, tokens: Array, segment_ids: Array, layers: tuple[int, ...], lanes: Array
) -> Array:
    """Only the layers up to the last one named are computed."""
    activations = model(tokens, segment_ids).activations
    return jnp.concatenate([activations[layer] for layer in layers], axis=-1)[..., lanes]


def _separation(
    model: Llama, rows: tuple[np.ndarray, ...], chords: int, depth: int
) -> Float[np.ndarray, "depth hidden"]:
    """Fisher's ratio for each lane: the variance between chords over the variance within them."""
    tokens, labels, segment_ids = (part[: _SCORED_TOKENS // part.shape[1]] for part in rows)
    every_lane = np.arange(depth * model.config.intermediate_size)
    moments = jnp.zeros((2, chords, len(every_lane)))
    for start in range(0, len(tokens), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        lanes = _activations(model, tokens[span], segment_ids[span], tuple(range(depth)), every_lane)
        moments = _add_moments(moments, lanes, labels[span])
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
