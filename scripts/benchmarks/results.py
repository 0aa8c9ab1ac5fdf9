"""What R costs while decoding worked solutions. It needs no weights, since it is given the true keys."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measuring import medians, report
from benchmarks.subject import Subject

_STEPS = 512


def results(subject: Subject) -> None:
    for batch in (1, 16, 64):
        decode = decoder(subject, batch)
        seconds, found = medians({"R": decode}, rounds=3)["R"], decode()
        figure = f"{1000 * seconds / _STEPS:.2f} ms a step"
        report(f"worked solutions, batch {batch}", "R alone", figure, f"{found / _STEPS:.2f} results a step")


def decoder(subject: Subject, batch: int) -> Callable[[], int]:
    """Gives R each row's tokens one at a time, and counts the results."""
    import jax
    import jax.numpy as jnp

    from mutjax.backends.compiling import tuned_jit
    from mutjax.calculator import Calculator
    from mutjax.weights.huggingface import model_folder
    from mutjax.weights.tokenizer import Tokenizer

    tokenizer = Tokenizer(model_folder(subject.model))
    rule = Calculator.for_tokens(tokenizer.token_texts())
    text = "\n\n".join(row["answer"] for row in subject.problems(16 * batch))
    labels = np.resize(rule.labels(text, tokenizer.encode_with_offsets(text)[1]), (batch, _STEPS))

    def step(state: Any, chords: jax.Array) -> tuple[Any, tuple[jax.Array, jax.Array]]:
        reading = 100 * jax.nn.one_hot(chords[:, None], rule.widths(0)[0])
        weights, state, trace = rule(reading, state, jnp.ones((batch, 1), jnp.int32))
        return state, (trace.readout.computed.sum(), weights.sum())  # or the display would be left out

    run = tuned_jit(lambda labels: jax.lax.scan(step, rule.init_state(batch), labels.T)[1])
    return lambda: int(jax.device_get(run(labels))[0].sum())
