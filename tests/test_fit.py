"""Key labels on real tokenizers, and `mutjax train` fitting a calculator from nothing."""

import json
import runpy
from pathlib import Path
from random import Random

import numpy as np
import pytest
from keypad import LENGTH, run
from tiny import SMOL, save_tiny_llama

import mutjax
from mutjax.data.calculator import blank_calculator, key_labels, phrasings
from mutjax.data.calculator.problems import FORMS
from mutjax.data.calculator.targets import allowed_tokens
from mutjax.evaluation.answers import opens_with
from mutjax.mutation.calculator.display import Hint
from mutjax.mutation.calculator.machine import Machine
from mutjax.training.config import RunConfig
from mutjax.weights.huggingface import model_folder
from mutjax.weights.tokenizer import Tokenizer
from mutjax.workflows import fit


@pytest.fixture(scope="module", params=["SmolLM2", "Llama 3"])
def tokenizer(request, tmp_path_factory):
    if request.param == "SmolLM2":
        return Tokenizer(model_folder(SMOL))
    script = runpy.run_path(Path(__file__).parents[1] / "scripts/small_llama3.py")
    folder = tmp_path_factory.mktemp("llama3")
    script["llama3_tokenizer"](
        request.getfixturevalue("data_dir") / "llama3/tokenizer.model"
    ).save_pretrained(folder)
    return Tokenizer(folder)


@pytest.fixture(scope="module")
def rule(tokenizer):
    return blank_calculator(tokenizer)


def displayed(rule, tokenizer, prompt):
    """The pieces shown to a model that reads perfectly and obeys."""
    written = []
    while True:
        ids, offsets = tokenizer.encode_with_offsets(prompt + "".join(written))
        labels = np.pad(key_labels(rule, prompt + "".join(written), offsets), (0, LENGTH - len(ids)))
        keys = rule.key_table()[labels]
        readout = run(Machine.fresh(1), keys[None], np.ones((1, LENGTH), np.int32), rule.digit_group)[1]
        piece = rule.pieces[readout.piece[0, len(ids) - 1]] if readout.piece[0, len(ids) - 1] >= 0 else None
        if not isinstance(piece, str) and piece is not Hint.MONEY:
            return written
        written.append(piece if isinstance(piece, str) else " ")


def test_labels_press_the_keys_that_give_the_result(rule, tokenizer):
    rng = Random(0)
    for form in FORMS:
        text, answer = phrasings.statement(rng, form, phrasings.TRAINING, 3)
        assert opens_with("".join(displayed(rule, tokenizer, text)), answer), text


def test_pieces_are_the_tokens_that_the_tokenizer_would_choose(rule, tokenizer):
    for prompt in (
        "48213 * 9177 =",
        "3 - 10,000,000.0625 =",
        tokenizer.render_chat([{"role": "user", "content": "What is 1 / 7?"}]),
    ):
        pieces = displayed(rule, tokenizer, prompt)
        ids = tokenizer.encode(prompt + "".join(pieces))[len(tokenizer.encode(prompt)) :]
        assert len(pieces) > 3
        assert pieces == [tokenizer.decode([token]) for token in ids]


def test_the_end_of_a_result_forbids_what_would_change_it(rule, tokenizer):
    texts = tokenizer.token_texts()
    allowed = allowed_tokens(rule, tokenizer, len(texts))[Hint.END]
    assert not any(
        allowed[texts.index(text)] for text in ("0", "%", " +", "/", " plus", " ", " percent", "x")
    )
    assert all(allowed[texts.index(text)] for text in ("\n", ".", ",", " apples", ")", " (", "**"))


def test_an_empty_text_has_no_labels(rule):
    assert key_labels(rule, "", []).shape == (0,)


def test_held_out_phrasings_are_held_out():
    assert not set(sum(phrasings.TRAINING, ())) & set(sum(phrasings.HELD_OUT, ()))


def test_a_fit_makes_a_random_model_exact_and_resumes(tmp_path, monkeypatch):
    model = save_tiny_llama(tmp_path / "model", hidden_size=64, intermediate_size=256, initializer_range=0.05)
    small = {"tokens": 60_000, "replies": 0, "reader_steps": 1500, "writer_steps": 200, "checks": 16}
    config = RunConfig(model=str(model), output=tmp_path / "run", fit=small)

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fit, "fit_writer", interrupt)
        fit.fit_calculator(config)
    monkeypatch.setattr(fit, "fit_reader", interrupt)
    report = fit.fit_calculator(config)

    assert report["base_accuracy"] == 0
    assert report["accuracy"] >= 0.9
    assert report == json.loads((config.output / "report.json").read_text())
    assert mutjax.load(config.output).mutation.sites[0].layers[-1] == 1
