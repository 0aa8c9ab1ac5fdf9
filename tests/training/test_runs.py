"""Whole runs: what they leave in their folder, what they refuse, and how they fail."""

import json
import re
import shutil
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from runs import as_bytes, configure, losses, saved_steps, saved_weights, write_sums
from tensorboardX import SummaryWriter
from tiny import save_tiny_llama

import mutjax
from mutjax import MutjaxError
from mutjax.calculator.fitting.config import FitConfig
from mutjax.training import loop, preparation, tensorboard
from mutjax.training.loop import train
from mutjax.training.output import claim_output
from mutjax.training.preparation import make_learner
from mutjax.training.step import Stepper
from mutjax.weights.loading import open_model, open_stored
from mutjax.weights.mutations import fingerprint, load_mutation
from mutjax.weights.tokenizer import Tokenizer

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "run_format_1"
MUTATION_ALONE = (
    "train.weights=frozen",
    "mutation.start=elementwise",
    "mutation.lanes=8",
    "mutation.lr=0.05",
)
SETTINGS = (*MUTATION_ALONE, "train.steps=7", "train.save_every=2", "train.validate_every=3")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_sums(tmp_path_factory.mktemp("data") / "sums.jsonl")


@pytest.fixture(scope="module")
def finished(tiny_folder, data, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    train(configure(tiny_folder, data, run, *SETTINGS))
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.parent.name != "tensorboard"
    }


def test_a_mutation_trains_alone_and_leaves_the_model_as_it_was(finished, tiny_folder):
    validation = losses(finished, "validation_loss")
    assert len(validation) == 4  # at steps 0, 3, 6 and 7
    assert validation[-1] < validation[0]
    assert all(name.startswith("mutation.") for name in saved_weights(finished))
    assert as_bytes(open_stored(finished).tensors) == as_bytes(open_stored(tiny_folder).tensors)

    for lm in (mutjax.load(finished), mutjax.load(tiny_folder, mutation=finished)):
        np.testing.assert_array_equal(
            lm.mutation.sites[0].params.w_post, saved_weights(finished)["mutation.0.w_post"]
        )


def test_the_newest_checkpoints_are_kept_and_each_opens(finished):
    assert sorted(path.name for path in (finished / "checkpoints").iterdir()) == ["6", "7"]
    older, newer = (mutjax.load(finished / "checkpoints" / step).mutation.sites[0].params for step in "67")
    assert not np.array_equal(older.w_post, newer.w_post)
    progress = json.loads((finished / "checkpoints/7/files/progress.json").read_text())
    assert progress.items() >= {"format_version": 1, "step": 7, "rows_seen": 56, "seed": 0}.items()


def test_tensorboard_has_the_losses(finished):
    (path,) = (finished / "tensorboard").iterdir()
    found = re.findall(rb"\x0a\x04loss\x15(.{4})", path.read_bytes(), re.DOTALL)
    assert np.frombuffer(b"".join(found), "<f4").tolist() == losses(finished)


def test_events_are_the_bytes_that_tensorboardx_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1.5e9)
    with SummaryWriter(str(tmp_path), purge_step=300) as writer:
        writer.add_scalar("loss", 0.1, 70_000)
        writer.add_scalar("tokens", 4096, 70_000)
    theirs = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert theirs.endswith(tensorboard.scalars(70_000, 1.5e9, {"loss": 0.1, "tokens": 4096}))
    assert tensorboard.opening(300, 1.5e9) in theirs


def test_a_finished_run_is_left_alone_even_if_its_files_moved(run, tiny_folder, data, tmp_path):
    moved = shutil.copytree(tiny_folder, tmp_path / "model"), shutil.copy(data, tmp_path)
    before = contents(run / "checkpoints"), losses(run)
    assert train(configure(*moved, run, *SETTINGS))["step"] == 7
    assert (contents(run / "checkpoints"), losses(run)) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("seed=1", "seed was 0, now 1"),
        ("train.batch_size=4", "train.batch_size was 8, now 4"),
        ("mutation.lanes=12", "mutation.lanes was 8, now 12"),
        ("model={tmp}/other", "the model has changed"),
        ("data.path={tmp}/other.jsonl", "the data has changed"),
        ("train.steps=5", "already at step 7"),
    ],
)
def test_another_run_is_refused_by_name_and_changes_nothing(
    run, tiny_folder, data, tmp_path, change, message
):
    save_tiny_llama(tmp_path / "other", seed=1)
    write_sums(tmp_path / "other.jsonl", seed=1)
    before = contents(run)
    with pytest.raises(MutjaxError, match=message):
        train(configure(tiny_folder, data, run, *SETTINGS, change.format(tmp=tmp_path)))
    assert contents(run) == before


def test_a_run_cannot_start_from_itself(run, data):
    with pytest.raises(MutjaxError, match="holds the model to start from"):
        train(configure(run, data, run, *SETTINGS))


def test_a_calculator_fit_cannot_take_a_training_runs_folder(run, tiny_folder):
    fit = FitConfig(model=str(tiny_folder), output=run)
    with pytest.raises(MutjaxError, match="the job was training"), claim_output(fit, tiny_folder, "any"):
        pass


def test_a_folder_in_use_or_with_other_files_is_refused(tiny_folder, data, tmp_path):
    config = configure(tiny_folder, data, tmp_path / "run")
    with claim_output(config, tiny_folder, "any"), pytest.raises(MutjaxError, match="is in use"):
        train(config)
    with pytest.raises(MutjaxError, match="has saved nothing yet"):
        open_stored(tmp_path / "run")
    with claim_output(configure(tiny_folder, data, tmp_path / "run", "seed=1"), tiny_folder, "other"):
        pass  # the first run made nothing, so it doesn't hold the folder
    for output, message in ((tiny_folder, "already holds other files"), (data, "is a file")):
        with pytest.raises(MutjaxError, match=message):
            train(configure(tiny_folder, data, output))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["mesh.tensor=2"], "takes 2 devices, but JAX sees 1"),
        (["train.microbatches=3"], "choose a multiple of 3"),
        (["data.length=4096"], "at most 512"),
        (["mutation.start=auto"], "no mutation is known"),
        (["mutation.start=elementwize"], "choose from calculator, .*elementwise"),
        (["mutation.start=elementwise", "mutation.layers=2"], "0 to 1"),
        (["mutation.start=elementwise", "mutation.lanes=400"], "from the 96"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_writes(tiny_folder, data, tmp_path, settings, message):
    with pytest.raises(MutjaxError, match=message):
        train(configure(tiny_folder, data, tmp_path / "run", *settings))
    assert not (tmp_path / "run").exists()


def test_a_mutation_that_the_weights_were_trained_with_goes_on_training(finished, data, tmp_path):
    def starting(*settings):
        base, config = open_stored(finished), configure(finished, data, tmp_path, *settings)
        return make_learner(config, base, fingerprint(base.tensors), Tokenizer(base.folder)).mutation

    assert starting().rule.name == "elementwise"
    assert starting("mutation.start=none") is None


@pytest.mark.parametrize(
    ("setting", "message", "saved"),
    [
        ("train.save_every=1", r"isn't finite at step 3.*checkpoint of step 2 is kept", [2]),
        ("train.save_minutes=1e-9", r"isn't finite at step 3.*checkpoint of step 2 is kept", [2]),
        ("train.steps=5", r"isn't finite at step 4.*nothing was saved", []),  # found as step 5 runs
    ],
)
def test_weights_that_give_a_non_finite_loss_are_never_saved(
    tiny_folder, data, tmp_path, monkeypatch, setting, message, saved
):
    def step(self, state, *inputs):
        state, metrics = real_step(self, state, *inputs)
        factor = 1e30 ** (state.optimizer[1][0].count == 3)  # huge but finite, after a finite loss
        return state._replace(weights=jax.tree.map(lambda weight: weight * factor, state.weights)), metrics

    def metrics(self, step, on_device):
        steps_ahead.append(self.step - step)
        return real_metrics(self, step, on_device)

    real_step, real_metrics, steps_ahead = Stepper._step, loop._Run._metrics, []
    monkeypatch.setattr(Stepper, "_step", step)
    monkeypatch.setattr(loop._Run, "_metrics", metrics)
    settings = ("train.steps=5", "train.keep=1", "lora.targets=up_proj", setting)
    with pytest.raises(MutjaxError, match=message):
        train(configure(tiny_folder, data, tmp_path, *settings))
    assert saved_steps(tmp_path) == saved
    assert set(steps_ahead) == {0 if saved else 1}  # only a save or a validation waits for its step
    if saved:
        assert all(np.abs(weight).max() < 1 for weight in saved_weights(tmp_path).values())


def test_a_damaged_or_newer_run_is_named(run, tiny_folder, data):
    for path in (run / "checkpoints/7/state").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:20])
    for use in (lambda: open_stored(run), lambda: train(configure(tiny_folder, data, run, *SETTINGS))):
        with pytest.raises(MutjaxError, match="7 is cut off or damaged"):
            use()
    (run / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(MutjaxError, match="format 2, from a newer mutjax"):
        open_stored(run)


def test_a_run_whose_base_is_gone_or_changed_says_so(run, tmp_path):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"model": str(tmp_path / "base")}))
    with pytest.raises(MutjaxError, match="needs the model that it began from"):
        open_stored(run)
    save_tiny_llama(tmp_path / "base", seed=1)
    with pytest.raises(MutjaxError, match="have changed since"):
        open_stored(run)


def test_a_stored_run_of_format_1_opens_and_resumes(tmp_path, monkeypatch):
    """`lora` trained adapters and a mutation on `base`. Never remake these files."""
    monkeypatch.setattr(preparation, "usual_dtype", lambda: np.dtype("float32"))  # as on the CPU that made it
    folder = shutil.copytree(FORMAT_1, tmp_path / "stored")
    expected = json.loads((folder / "expected.json").read_text())
    llama, files, fingerprint = open_model(folder / "lora", "float32")
    output = llama(np.array([expected["tokens"]]), mutation=load_mutation(files, fingerprint))
    np.testing.assert_allclose(llama.logits(output.hidden)[0, -1, :8], expected["logits"], atol=1e-5)

    train(configure(folder / "base", folder / "sums.jsonl", folder / "lora", *expected["settings"]))
    np.testing.assert_allclose(losses(folder / "lora"), expected["losses"], atol=1e-5)
