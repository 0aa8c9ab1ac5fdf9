"""Array idioms that stand in for loops. All work along the last axis."""

from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int

Tree = TypeVar("Tree")
Mask = Array | np.ndarray

_SHORT = 128  # up to here, comparing every pair of places is one small kernel, and beats a scan


def ints(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def lookup(table: Any, *indices: ArrayLike) -> Array:
    """`table[indices]`, for indices that aren't negative. Those past the end take the last entry."""
    table, broadcast = jnp.asarray(table), jnp.broadcast_arrays(*indices)
    axes, rank = tuple(range(len(indices))), broadcast[0].ndim
    kept = tuple(range(rank, rank + table.ndim - len(axes)))
    sizes = (1,) * len(axes) + table.shape[len(axes) :]
    numbers = jax.lax.GatherDimensionNumbers(kept, axes, axes)
    return jax.lax.gather(table, jnp.stack(broadcast, axis=-1, dtype=jnp.int32), numbers, sizes, mode="clip")


def among(value: Array, members: Iterable[int]) -> Bool[Array, "..."]:
    """Whether a small natural number is one of `members`."""
    chosen = [int(member) for member in members]
    if len(chosen) > 3:
        return lookup(np.isin(np.arange(max(chosen) + 2), chosen), value)
    found = value == chosen[0]
    for member in chosen[1:]:
        found |= value == member
    return found


def stored(tree: Tree) -> Tree:
    """Ends a stage. XLA would otherwise copy its steps into every later one, and compile each copy."""
    return jax.lax.optimization_barrier(tree)


def choose(condition: Array, chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def cases(*pairs: tuple[Any, Any], otherwise: Any) -> Array:
    """The value beside the first condition that holds."""
    for condition, value in reversed(pairs):
        otherwise = jnp.where(condition, value, otherwise)
    return otherwise


def places(values: Mask) -> np.ndarray:
    return np.arange(values.shape[-1], dtype=np.int32)


def ahead(values: Mask, steps: int, fill: ArrayLike = 0) -> Array:
    """What stands `steps` places further on. Negative steps look back."""
    edges = [(0, 0, 0)] * (values.ndim - 1) + [(-steps, steps, 0)]
    return jax.lax.pad(values, jnp.asarray(fill, values.dtype), edges)


def first(mask: Mask) -> Int[Array, "..."]:
    """The first place where `mask` holds, or else its length."""
    return jnp.min(jnp.where(mask, places(mask), mask.shape[-1]), axis=-1)


def last(mask: Mask) -> Int[Array, "..."]:
    """The last place where `mask` holds, or else -1."""
    return jnp.max(jnp.where(mask, places(mask), -1), axis=-1)


def running_max(values: Array) -> Array:
    if values.shape[-1] > _SHORT:
        return jax.lax.cummax(values, axis=values.ndim - 1)
    so_far = np.tri(values.shape[-1], dtype=bool)
    return jnp.where(so_far, values[..., None, :], np.iinfo(np.int32).min).max(axis=-1)


def running_sum(values: Mask) -> Array:
    if values.shape[-1] > _SHORT:
        return jnp.cumsum(values, axis=-1, dtype=jnp.int32)
    so_far = np.tri(values.shape[-1], dtype=bool)
    return jnp.where(so_far, values[..., None, :], 0).sum(axis=-1, dtype=jnp.int32)


def latest(mask: Mask) -> Int[Array, "..."]:
    """At each place, the last one so far where `mask` holds, or else -1."""
    return running_max(jnp.where(mask, places(mask), -1))


def packed(values: Array, keep: Mask, size: int, fill: ArrayLike) -> Array:
    """The first `size` of the kept values, with no gaps."""
    target = jnp.where(keep, running_sum(keep) - 1, size)
    return jnp.full(size, fill, values.dtype).at[target].set(values, mode="drop")
