"""A user's rule from end to end: the example, in a short form on a tiny model."""

import dataclasses
import json
import tomllib
from datetime import date
from functools import partial

import jax
import numpy as np
import optax
import pytest
from example import FOLDER, DaysBetween, write_questions
from runs import configure
from safetensors.numpy import load_file, save_file
from tiny import save_tiny_llama

import mutjax
from mutjax import MutjaxError, rules
from mutjax.evaluation.firing import firings
from mutjax.mutation import rule
from mutjax.training.preparation import make_learner
from mutjax.training.supervision import Supervisor
from mutjax.weights.loading import open_stored
from mutjax.weights.tokenizer import Tokenizer


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The example is known only by its entry point, beside that of a package which is broken."""
    entries = tomllib.loads((FOLDER / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {value}" for group in entries for name, value in entries[group].items()]
    (record := tmp_path / "days_between-0.1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: days-between\n")
    (record / "entry_points.txt").write_text("\n".join([*lines, "broken = no_such_module:Rule"]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.delitem(rule._RULES, DaysBetween.name)
    rules._import_rules.cache_clear()


def save_plain_llama(folder):
    """A random model understands nothing, so layer 0 sees each token alone, and one token marks a reply.

    Text is in lower case, since the held-out phrasings have a capital that training never shows.
    """
    weights = load_file(file := save_tiny_llama(folder) / "model.safetensors")
    weights["model.layers.0.self_attn.o_proj.weight"] *= 0
    save_file(weights, file, {"format": "pt"})
    (folder / "chat_template.jinja").write_text(
        "{% for turn in messages %}{{ '>' if turn.role == 'assistant' }}"
        "{{ turn.content | lower + eos_token }}{% endfor %}{{ '>' if add_generation_prompt }}"
    )


def test_the_example_trains_and_answers_held_out_questions(installed, mutjax_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_plain_llama(tmp_path / "model")
    write_questions(tmp_path / "train.jsonl", 200, held_out=False)
    write_questions(tmp_path / "test.jsonl", 32, held_out=True)

    short = [
        "model=model",
        "mutation.read_layers=0",
        "mutation.lanes=96",
        "data.holdout=0",
        "train.steps=100",
    ]
    assert not mutjax_command("train", FOLDER / "train.yaml", *short)[0]
    evaluate = ["eval", "--model", "runs/days", "--task", "test.jsonl", "--max-new-tokens", 8]
    assert json.loads(mutjax_command(*evaluate, "--output", "scores")[1])["accuracy"] >= 0.9

    lm = mutjax.load("runs/days")
    text = lm.chat_prompt("From 2023-02-28 to 2024-02-29?") + "366"
    rows = lm.inspect(text)[-5:]
    assert [row.display for row in rows] == [None, "3", "6", "6", "<end>"]
    assert [row.keys for row in rows[:3]] == [("other",), ("answer due",), ("3",)]
    (before,), _ = firings(lm, [text], tokens=512)
    assert before.endswith("2024-02-29?>")


def test_a_broken_entry_point_is_only_a_warning(installed, caplog):
    assert "days_between" in rules.known_rules()
    assert "broken is left out, because no_such_module:Rule fails" in caplog.text


def test_the_examples_calendar_agrees_with_pythons():
    days = np.random.default_rng(0).integers(1, date.max.toordinal(), (500, 2))
    days[:3] = [
        [1, date.max.toordinal()],
        [5, 5],
        [date(1900, 2, 28).toordinal(), date(1900, 3, 1).toordinal()],
    ]
    answers = [str(abs(last - first)) for first, last in days]
    texts = [
        f"{date.fromordinal(first)} {date.fromordinal(last)} {answer:<8}"
        for (first, last), answer in zip(days, answers, strict=True)
    ]
    example, spans = DaysBetween(), [(at, at + 1) for at in range(len(texts[0]))]
    reading = np.eye(12, dtype=np.float32)[[example.labels(text, spans) for text in texts]]
    *_, trace = jax.jit(example)(
        reading, example.init_state(len(texts)), np.ones(reading.shape[:2], np.int32)
    )
    assert [row[row >= 0].tolist() for row in np.asarray(trace.piece)] == [
        [*map(int, a), 10] for a in answers
    ]


def test_a_rule_without_hooks_can_be_inspected(tiny_folder):
    mutation = mutjax.Mutation.create(
        jax.random.key(0), mutjax.Elementwise(("max",)), layers=[1], hidden=96, lanes=4
    )
    (site,) = mutation.sites
    params = site.params.replace(w_pre=0 * site.params.w_pre, b_pre=np.float32([1, 2.5, 0, 0]))
    lm = mutjax.load(tiny_folder, mutation=mutjax.Mutation((site.replace(params=params),)))
    assert lm.inspect("ab")[1:] == [mutjax.TokenTrace(token, display="output[0] = 2.5") for token in "ab"]


def starting_mutation(model, settings):
    config = configure(model, "rows.jsonl", "run", *(f"mutation.{each}" for each in settings.split()))
    return make_learner(config, open_stored(model), "", Tokenizer(model)).mutation


@pytest.mark.parametrize(
    ("settings", "field", "value"),
    [
        ("start=days_between settings.inclusive=true", "inclusive", True),
        ("start=elementwise settings.operations=add,xor", "operations", ("add", "xor")),
        ("start=elementwise settings.operations=[min]", "operations", ("min",)),
        ("start=calculator settings.threshold=0.9", "threshold", 0.9),
    ],
)
def test_a_rules_settings_come_from_the_config(tiny_folder, settings, field, value):
    assert getattr(starting_mutation(tiny_folder, settings).rule, field) == value


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("start=days_between settings.inclusiv=true", "settings.inclusiv: choose from inclusive"),
        ("start=days_between settings.inclusive=maybe", "inclusive can't be 'maybe'"),
        ("start=elementwise settings.operations=plus", "operations must be among add"),
        ("start=auto settings.inclusive=true", "for a new mutation"),
        ("start=days_between read_layers=-1", "must come before layer 1"),
        ("start=days_between read_layers=7", "read_layers has 7"),
    ],
)
def test_a_mistake_in_them_gets_one_line(tiny_folder, settings, message):
    with pytest.raises(MutjaxError, match=message):
        starting_mutation(tiny_folder, settings)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0], "give 2, one a token"), ([0, 12], "gave 12: give integers from 0 to 11"), ([0, 0.5], "gave 0.5")],
)
def test_labels_that_cannot_be_learnt_are_refused(monkeypatch, labels, message):
    monkeypatch.setattr(DaysBetween, "labels", lambda *_: labels)
    with pytest.raises(MutjaxError, match=message):
        Supervisor(DaysBetween(), inputs=12).labels("ab", [(0, 1), (1, 2)])


def test_both_modes_of_derivative_take_a_mutation_through_logits(tiny_folder):
    lm = mutjax.load(tiny_folder, mutation=None, dtype="float32")
    mutation = mutjax.Mutation.create(
        jax.random.key(0), mutjax.Elementwise(("add",)), layers=[0], hidden=96, lanes=8
    )

    def loss(mutation):
        return dataclasses.replace(lm, mutation=mutation).logits([[1, 2, 3]])[0, -1, 4]

    gradients = jax.jit(jax.grad(loss))(mutation)
    _, slope = jax.jit(partial(jax.jvp, loss))([mutation], [gradients])
    assert slope > 0
    np.testing.assert_allclose(slope, optax.tree.vdot(gradients, gradients), rtol=1e-4)
