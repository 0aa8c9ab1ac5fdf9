"""How often R would make a GPU wait for the host."""

from functools import partial
from random import Random
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from keypad import FRESH, LENGTH, keypad, keys_of, press, run
from waits import Counts, counted

from mutjax.calculator import machine, pacing
from mutjax.calculator.keys import Key, Sense


@partial(jax.jit, static_argnums=4)  # traced once for each shape
def traced(*arguments):
    with mock.patch.object(pacing, "pace", lambda: pacing.ACCELERATOR):
        return machine.run(*arguments)


def inputs(keys):
    return keys, np.zeros((*keys.shape[:2], len(Sense)), bool), np.ones(keys.shape[:2], np.int32)


def counts(keys, state=FRESH):
    return counted(lambda *given: traced(*given, keypad()), state, *inputs(keys))


def worked_step(rng):
    a, b, price = rng.randint(2, 900), rng.randint(2, 60), rng.randint(101, 999) / 100
    return rng.choice(
        [
            f"She buys {a} + {b} = {a + b} pens in all.\n",
            f"Each of them gets {a * b}/{b} = {a} sweets.\n",
            f"The tickets cost {b} x ${price:.2f} = ${b * price:.2f}.\n",
            f"That takes {a} / {b} = {a / b:.2f} hours, and the rest of the day is free.\n",
            f"The discount is {b}% * {a} = {b * a / 100} dollars.\n",
            f"He keeps 2/3 * ({3 * a} - {3 * b}) = {2 * (a - b)} of the cards.\n",
        ]
    )


def test_the_counter_counts_branches_tests_and_steps():
    def program(limits):
        count_up = jax.vmap(lambda limit: jax.lax.while_loop(lambda n: n < limit, lambda n: n + 1, 0))
        total = jax.lax.scan(lambda n, _: (n + 1, None), count_up(limits).sum(), length=5)[0]
        return jax.lax.cond(total == 10, lambda: count_up(limits - 1), lambda: limits)

    assert counted(program, jnp.array([2, 3])) == Counts(waits=4 + 1 + 3, steps=3 + 5 + 2)


def test_worked_solutions_are_scored_or_prefilled_in_few_waits():
    rng = Random(0)
    found = counts(keys_of("".join(worked_step(rng) for _ in range(200)))[None, :2048])
    assert 3 < found.waits <= 50


def test_no_loop_goes_through_a_text_of_numbers_token_by_token():
    rng = Random(0)
    keys = keys_of(" ".join(f"{rng.randrange(10**5)}{rng.choice(['', ',', ' +', '.'])}" for _ in range(500)))
    assert counts(keys[None, :2048]).steps <= counts(keys[None, :512]).steps + 200


@pytest.mark.parametrize("batch", [1, 64])
@pytest.mark.parametrize("text", ["It was a fine ", "So 1234 * 5678 = 70"], ids=["dark", "lit"])
def test_a_decode_step_with_no_call_waits_once(batch, text):
    keys = keys_of(text)
    keys = np.pad(keys, ((0, LENGTH - len(keys)), (0, 0)), constant_values=Key.NOTHING)
    state, weights, _ = run(FRESH, *inputs(keys[None]), keypad())
    assert weights[0, -1].any() == ("=" in text)
    state = jax.tree.map(lambda leaf: np.repeat(leaf, batch, axis=0), state)
    assert counts(np.tile(keys_of("0"), (batch, 1, 1)), state) == Counts(waits=1, steps=0)


def test_rows_that_call_in_one_step_are_worked_out_together_and_get_what_they_would_alone():
    rng = Random(1)
    texts = [keys_of("".join(worked_step(rng) for _ in range(4)))[:48] for _ in range(32)]
    state, steps = machine.Machine.fresh(len(texts)), []
    for keys in np.stack(texts, axis=1):
        state, weights, _ = traced(state, *inputs(keys[:, None]), keypad())
        steps.append(weights)
    alone = [press(keys) for keys in texts]
    calls_in_a_step = sum(readout.computed.astype(int) for _, readout in alone)
    assert calls_in_a_step.max() > pacing.ACCELERATOR.calls_together(len(texts)) > 1
    np.testing.assert_array_equal(np.concatenate(steps, axis=1), [weights for weights, _ in alone])
