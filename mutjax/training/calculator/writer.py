"""Chooses the lanes to write, and fits W_post so that each piece on the display becomes the next token.

The write is in the last layer. It never reaches the KV cache, and all that it meets can be computed once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mutjax.model import Llama
from mutjax.model.compiling import forward_jit
from mutjax.training.calculator.descent import minimise, storable

_BATCH = 64
# In logits, between the allowed tokens and all others. A wider margin would blur a free choice.
_FORCED_MARGIN, _NARROW_MARGIN, _FREE_MARGIN = 20.0, 10.0, 5.0
_FORCE = 12.0  # the length of a code that allows one token, in lengths of the hidden state
_SMALLEST_GAIN = 0.02  # fainter directions of the down projection would magnify rounding


class Writer(NamedTuple):
    lanes: Int[np.ndarray, "written"]
    weight: Float[Array, "written pieces"]
    scale: Float[Array, "written"]


@forward_jit
def hidden_states(model: Llama, tokens: Array, segment_ids: Array) -> Float[Array, "batch time embed"]:
    return model(tokens, segment_ids).hidden.astype(jnp.float32)


def fit_writer(
    model: Llama,
    hidden: Float[np.ndarray, "positions embed"],
    allowed: Bool[np.ndarray, "pieces vocab"],
    places: Sequence[np.ndarray],
    key: Array,
    *,
    lanes: int,
    steps: int,
) -> Writer:
    """`places` lists, for each piece, the positions in `hidden` at which to practise it."""
    down = np.asarray(model.blocks[-1].down_proj.weight[...], np.float32)
    chosen = np.sort(np.argsort(-np.linalg.norm(down, axis=0))[:lanes])
    basis, gains, mixtures = np.linalg.svd(down[:, chosen], full_matrices=False)
    strong = gains > _SMALLEST_GAIN * gains[0]
    basis = basis[:, strong] * np.median(np.linalg.norm(hidden, axis=1))

    head = model.unembedding.weight[...].astype(jnp.float32) * model.norm.weight[...]
    forced = allowed.sum(axis=1) == 1
    lengths = np.where(forced, _FORCE, 1)[:, None].astype(np.float32)
    free = allowed.mean(axis=1) > 0.5
    margins = jnp.select([forced, free], [_FORCED_MARGIN, _FREE_MARGIN], _NARROW_MARGIN)
    # Pieces that leave a choice are few but harder, so they fill most of each batch.
    shares = np.select([forced, free], [2 / forced.sum(), 1], 0.3)
    table = np.stack([np.resize(positions, len(hidden)) for positions in places])

    def loss(codes: Array, data: tuple[Array, ...], key: Array) -> Array:
        head, hidden, allowed, table, basis = data
        piece_key, place_key = jax.random.split(key)
        pieces = jax.random.choice(piece_key, len(codes), (_BATCH,), p=shares / shares.sum())
        states = hidden[table[pieces, jax.random.randint(place_key, (_BATCH,), 0, len(hidden))]]
        before, after = (
            _logits(head, state) for state in (states, states + (lengths * codes)[pieces] @ basis.T)
        )
        return _piece_loss(before, after, allowed[pieces], margins[pieces]).mean()

    start = _solved_codes(head @ basis, allowed) * forced[:, None]
    codes = minimise(
        loss, start, (head, hidden, allowed, table, basis), key, steps=steps, lr=0.1 / strong.sum() ** 0.5
    )

    # scale * (2 * sigmoid(w) - 1) is scale * tanh(w / 2), which can be solved for w.
    values = (np.asarray(lengths * codes) * np.linalg.norm(basis, axis=0) / gains[strong]) @ mixtures[strong]
    scale = 1.25 * np.abs(values).max(axis=0) + 1e-6
    return Writer(chosen, storable(2 * np.arctanh(values / scale).T), jnp.asarray(scale, jnp.float32))


def _logits(head: Array, states: Array) -> Array:
    return (states * jax.lax.rsqrt(jnp.mean(states**2, axis=-1, keepdims=True))) @ head.T


def _piece_loss(before: Array, after: Array, allowed: Array, margin: Array) -> Array:
    """The language loss with a margin, and among the allowed tokens the divergence from the base model."""
    inside, outside = (jax.nn.logsumexp(after, axis=-1, where=mask) for mask in (allowed, ~allowed))
    wanted = jax.nn.softmax(before, where=allowed)
    return jax.nn.softplus(outside - inside + margin) + inside - (wanted * after).sum(axis=-1)


def _solved_codes(head: Float[Array, "vocab basis"], allowed: np.ndarray) -> Float[Array, "pieces basis"]:
    """For each piece, the unit direction whose logits are nearest to a spike on its first token."""
    centred = head - head.mean(axis=0)
    gram = centred.T @ centred
    ridge = 0.1 * jnp.trace(gram) / len(gram) * jnp.eye(len(gram))
    codes = jnp.linalg.solve(gram + ridge, centred[allowed.argmax(axis=1)].T).T
    return codes / jnp.linalg.norm(codes, axis=1, keepdims=True)
