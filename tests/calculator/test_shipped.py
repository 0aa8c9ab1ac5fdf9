"""SmolLM2-135M-Instruct with the calculator that ships for it."""

import dataclasses
from pathlib import Path
from random import Random

import jax
import numpy as np
import pytest
import torch
from tiny import SMOL, oracle, relative_error

import mutjax
from mutjax.calculator.fitting import phrasings
from mutjax.calculator.fitting.checks import accuracy, attempt
from mutjax.calculator.fitting.problems import FORMS
from mutjax.data.arithmetic import Problem, binary
from mutjax.evaluation.steps import reaches
from mutjax.inference import Calculation, batching, scoring
from mutjax.weights.mutations import fingerprint, load_mutation

PROMPT = "48213 * 9177 ="
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "smollm2_135m_format_1"


@pytest.fixture(scope="module")
def lm():
    return mutjax.load(SMOL)


@pytest.fixture(scope="module")
def base(lm):
    return dataclasses.replace(lm, mutation=None)


def test_the_base_model_gives_transformers_greedy_tokens(base):
    prompt = "The capital of France is"
    ids = base.tokenizer.encode(prompt)
    theirs = oracle(SMOL).generate(torch.tensor([ids]), max_new_tokens=24, do_sample=False)
    assert base.generate(prompt, max_new_tokens=24).tokens == theirs[0, len(ids) :].tolist()


def test_it_multiplies_where_the_base_model_cannot(lm, base):
    out = lm.generate(PROMPT, max_new_tokens=12)
    assert out.text.split()[0] == "442450701"
    assert out.calculations == [Calculation("48213 * 9177", "442450701")]
    assert "442450701" not in base.generate(PROMPT, max_new_tokens=12).text


@pytest.mark.parametrize("prompt", ["84721093847561 * 99120384756123 =", "-1,234,567,891 * 987,654,321.5 ="])
def test_a_long_result_is_drafted_and_equals_plain_decoding(lm, prompt, monkeypatch):
    plain, passes, check = lm.generate(prompt, max_new_tokens=36, drafts=False), [], batching._Batch._check
    monkeypatch.setattr(batching._Batch, "_check", lambda *given: passes.append(check(*given)) or passes[-1])
    assert lm.generate(prompt, max_new_tokens=36) == plain
    assert [steps.live.sum() >= 25 for steps in passes] == [True]


def test_sampling_leaves_the_result_exact(lm):
    for seed in range(3):
        assert lm.generate(PROMPT, max_new_tokens=10, temperature=1.5, seed=seed).text == " 442450701"


def test_the_answer_comes_from_the_rule(lm, base):
    (site,) = lm.mutation.sites
    muted = mutjax.Mutation((site.replace(params=site.params.replace(w_post=0 * site.params.w_post)),))
    silenced = dataclasses.replace(lm, mutation=muted)
    assert silenced.generate(PROMPT, max_new_tokens=12).text == base.generate(PROMPT, max_new_tokens=12).text


def test_fresh_problems_of_every_form_in_one_padded_batch(lm):
    rng = Random("test")
    problems = [
        Problem(f"{text} =", answer) for text, answer in (binary(rng, 12) for _ in range(64 - len(FORMS)))
    ]
    # In a sentence, whether a number comes is the model's choice, so these open one.
    sentences = (phrasings.statement(rng, form, phrasings.HELD_OUT, 4) for form in FORMS)
    problems += [Problem(f"{text} ", answer) for text, answer in sentences]
    assert accuracy(attempt(lm, problems, is_right=reaches, batch_size=16)) >= 0.97


def test_a_row_alone_equals_the_row_in_a_batch_and_the_full_pass(lm):
    prompts = ["2 + 2 = 4\n1 / 7 =", *(f"{10**size} * 3 -" for size in range(8, 24))]
    alone = lm.generate(prompts[0], max_new_tokens=16)
    assert lm.generate(prompts, max_new_tokens=16, batch_size=16)[0] == alone
    ids = lm.tokenizer.encode(prompts[0])
    assert lm.logits([ids + alone.tokens])[0, len(ids) - 1 : -1].argmax(-1).tolist() == alone.tokens


def test_logits_are_untouched_until_the_display_lights(lm, base):
    ids = lm.tokenizer.encode(f"In 1990-1995 she wrote 2x + 3 = 7, and then {PROMPT} ")
    ours, theirs = lm.logits([ids]), base.logits([ids])
    np.testing.assert_array_equal(ours[:, :-1], theirs[:, :-1])
    assert relative_error(ours[:, -1], theirs[:, -1]) > 0.1


def test_chat_states_the_answer_and_stops(lm):
    out = lm.chat("What is 48213 times 9177?", max_new_tokens=16)
    assert (out.text, out.finish_reason, len(out.calculations)) == ("442450701", "eos", 1)


def test_the_checks_after_a_fine_tune_pass_with_the_calculator_only(lm, base):
    assert (lm.mutation.rule.soundness(lm), lm.mutation.rule.soundness(base) < 0.2) == (1, True)


def test_a_result_that_was_cut_off_is_no_calculation(lm):
    assert lm.generate(PROMPT, max_new_tokens=5).calculations == []
    assert lm.generate(PROMPT, max_new_tokens=12, stop="50").calculations == []


def test_a_mutation_of_format_1_still_computes(lm):
    old = dataclasses.replace(lm, mutation=load_mutation(FORMAT_1, fingerprint(lm.model.weights())))
    problems = [
        Problem(f"{text} =", answer) for text, answer in (binary(Random(seed), 12) for seed in range(8))
    ]
    ids = [lm.tokenizer.encode(f"{text} {answer}") for text, answer in problems]
    chosen = old.logits([row + [0] * (64 - len(row)) for row in ids]).argmax(axis=-1).tolist()
    for row, written, (_, answer) in zip(ids, chosen, problems, strict=True):
        assert written[: len(row) - 1][-len(answer) :] == row[-len(answer) :]


def test_inspect_shows_keys_results_and_reasons(lm):
    steps = lm.inspect("7 times 6 = 42\n1 / 0 =")
    assert [step.keys for step in steps[:2]] == [("7",), ("space", "times")]
    assert [step.display for step in steps[4:9]] == [" ", "4", "2", "<end>", None]
    assert steps[4].calculation == Calculation("7 * 6", "42")
    assert (steps[-1].display, steps[-1].reason) == (None, "zero divisor")


def test_the_program_has_no_host_callback_and_the_rule_no_float_product(lm):
    program = jax.jit(scoring.logits).lower(lm.model, lm.mutation, np.zeros((1, 8), np.int32)).as_text()
    assert "callback" not in program
    assert "custom_call" not in program
    rule = lm.mutation.rule
    alone = jax.jit(rule).lower(
        np.zeros((1, 8, rule.widths(0)[0])), rule.init_state(1), np.ones((1, 8), np.int32)
    )
    assert "dot_general" not in alone.as_text()


@pytest.mark.parametrize(
    ("name", "digit_group", "megabytes"),
    [*((f"SmolLM2-{size}-Instruct", 1, 1) for size in ("135M", "360M", "1.7B")), ("SmolLM3-3B", 3, 8.1)],
)
def test_each_shipped_mutation_opens_and_is_small(name, digit_group, megabytes):
    folder = mutjax.Calculator.shipped / name
    assert load_mutation(folder, None).rule.digit_group == digit_group
    assert sum(file.stat().st_size for file in folder.iterdir()) < megabytes * 1e6
