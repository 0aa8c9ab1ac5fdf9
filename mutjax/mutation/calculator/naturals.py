"""Natural numbers as int32 arrays of decimal digits, units first. No floats and no matrix products."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

WIDTH = 128
MAX_DIGITS = 120  # leaves room for the carries of one more step

Natural = Int[Array, "*batch 128"]

PLACES = np.arange(WIDTH, dtype=np.int32)


def natural(value: int | Array) -> Natural:
    """A number below 1000."""
    return jnp.where(PLACES < 3, value // 10 ** np.minimum(PLACES, 2) % 10, 0)


def length(a: Natural) -> Int[Array, "*batch"]:
    """How many digits `a` has. Zero has none."""
    return jnp.max(jnp.where(a != 0, PLACES + 1, 0), axis=-1)


def trailing_zeros(a: Natural) -> Int[Array, "*batch"]:
    return jnp.min(jnp.where(a != 0, PLACES, WIDTH), axis=-1)


def at_least(a: Natural, b: Natural) -> Bool[Array, "*batch"]:
    return length(a > b) >= length(a < b)


def shift(a: Natural, places: int | Array) -> Natural:
    """`a` times ten to the power `places`, rounded down."""
    source = PLACES - places
    return jnp.where((source >= 0) & (source < WIDTH), jnp.take(a, source, axis=-1, mode="clip"), 0)


def _up(a: Natural) -> Natural:
    return jnp.concatenate([jnp.zeros_like(a[..., :1]), a[..., :-1]], axis=-1)


def settle(columns: Natural) -> Natural:
    """Carry through columns of at most 18, all at once."""
    # The nearest lower column that isn't 9 decides whether a carry arrives.
    verdicts = jnp.where(columns == 9, 0, 2 * PLACES + (columns > 9))
    return (columns + _up(jax.lax.cummax(verdicts, axis=columns.ndim - 1) & 1)) % 10


def carry(columns: Natural) -> Natural:
    """Carry through columns of less than 100,000."""
    return settle(jax.lax.fori_loop(0, 4, lambda _, sums: sums % 10 + _up(sums // 10), columns))


def subtract(a: Natural, b: Natural) -> Natural:
    """`a - b` for `a >= b`, by nines' complement."""
    return 9 - settle(9 - a + b)


def multiply(a: Natural, b: Natural) -> tuple[Natural, Bool[Array, "*batch"]]:
    """The product, and whether it has too many digits."""
    padded = jnp.concatenate([jnp.zeros_like(b), b], axis=-1)

    def add_row(place: Array, columns: Natural) -> Natural:
        digit = jax.lax.dynamic_slice_in_dim(a, place, 1, axis=-1)
        return columns + digit * jax.lax.dynamic_slice_in_dim(padded, WIDTH - place, WIDTH, axis=-1)

    product = carry(jax.lax.fori_loop(0, length(a).max(), add_row, jnp.zeros_like(a)))
    return product, (length(a) + length(b) > MAX_DIGITS + 1) | (length(product) > MAX_DIGITS)


def divide(a: Natural, b: Natural, decimals: int = 0) -> tuple[Natural, Bool[Array, ""]]:
    """Long division of `a` times ten to the power `decimals`: the quotient, and whether it is exact."""
    multiples = carry(jnp.arange(10, dtype=jnp.int32)[:, None] * b)
    top = jnp.maximum(length(a) - length(b), -1)

    def unfinished(loop: tuple[Array, Natural, Natural]) -> Array:
        place, remainder, _ = loop
        return (place >= 0) | ((place >= -decimals) & remainder.any())

    def next_digit(loop: tuple[Array, Natural, Natural]) -> tuple[Array, Natural, Natural]:
        place, remainder, quotient = loop
        remainder = _up(remainder).at[0].set(jnp.where(place >= 0, a[jnp.maximum(place, 0)], 0))
        digit = at_least(remainder, multiples[1:]).sum(dtype=jnp.int32)
        quotient = jnp.where(place + decimals == PLACES, digit, quotient)
        return place - 1, subtract(remainder, multiples[digit]), quotient

    _, remainder, quotient = jax.lax.while_loop(
        unfinished, next_digit, (top, shift(a, -top - 1), jnp.zeros_like(a))
    )
    return quotient, ~remainder.any()


def halve(a: Natural) -> Natural:
    return a // 2 + 5 * (shift(a, -1) % 2)


def double(a: Natural) -> Natural:
    return 2 * a % 10 + _up(a // 5)
