"""What is stored opens as the model that it was, or not at all."""

import errno
import json
import logging
import os
import re
import shutil
import signal
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from orbax.checkpoint import v1 as ocp
from runs import as_bytes, configure
from safetensors.numpy import load_file, save_file
from tiny import TOKENS, oracle_logits, relative_error, save_tiny_llama

import mutjax
from mutjax import MutjaxError
from mutjax.folders import publish
from mutjax.model import Adapter
from mutjax.training.origin import open_origin
from mutjax.training.output import claim_output
from mutjax.weights import identity, runs
from mutjax.weights.conversion import convert
from mutjax.weights.loading import open_stored
from mutjax.weights.mutations import fingerprint

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "run_format_1"


@pytest.fixture
def model(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model")


@pytest.fixture
def lora_run(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "stored") / "lora"


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def nudge(name):
    return lambda folder: edit_weights(folder, lambda weights: weights[name][-1:].__imul__(1.001))


def claim(model, run):
    """A sitting of a run, without the training: it leaves a mutation, as a fit does."""
    base = open_origin(str(model), run)
    config = configure(model, "rows.jsonl", run, "train.weights=frozen", "mutation.start=elementwise")
    with claim_output(config, base.folder, fingerprint(base.tensors)):
        (run / "mutation.json").touch()
    return run


WEIGHT_CHANGES = {
    "a last row": nudge("model.layers.1.mlp.up_proj.weight"),
    "a norm": nudge("model.norm.weight"),
}
CHANGES = WEIGHT_CHANGES | {
    "rope_theta": lambda folder: edit_json(folder / "config.json", rope_parameters={"rope_theta": 5e5}),
    "chat template": lambda folder: (folder / "chat_template.jinja").write_text("{{ messages }}"),
    "end tokens": lambda folder: edit_json(folder / "generation_config.json", eos_token_id=[3]),
    "tokenizer": lambda folder: edit_json(folder / "tokenizer.json", normalizer={"type": "Lowercase"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_all_that_decides_the_output_identifies_a_model(model, tmp_path, change):
    load = partial(mutjax.load, model, mutation=None, dtype="float32")
    run, before = claim(model, tmp_path / "run"), load().identity
    stored = open_stored(run)
    CHANGES[change](model)
    assert load().identity != before
    with pytest.raises(MutjaxError, match="model has changed" if change in WEIGHT_CHANGES else change):
        claim(model, run)
    if change in WEIGHT_CHANGES:
        with pytest.raises(MutjaxError, match="have changed since"):
            open_stored(run)
    else:  # the run has its own config and tokenizer
        assert open_stored(run).folder == stored.folder == run


def test_a_model_is_the_same_in_another_format(model, tmp_path):
    run, lm = claim(model, tmp_path / "run"), mutjax.load(model, mutation=None)
    convert(model, tmp_path / "orbax", "orbax")
    assert mutjax.load(tmp_path / "orbax", mutation=None).identity == lm.identity
    assert open_stored(claim(tmp_path / "orbax", run)).weights_digest() == open_stored(model).weights_digest()
    adapted = jax.tree.map(lambda leaf: leaf, lm.model)
    adapted.adapt({"lm_head.weight": Adapter(np.ones((1, 32)), np.ones((264, 1)))})
    assert replace(lm, model=adapted).identity != lm.identity


def test_weights_are_hashed_again_only_once_their_files_change(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(identity, "_CLOCK_TICK_NS", 0)
    first, times = open_stored(model).weights_digest(), (model / "model.safetensors").stat()
    with monkeypatch.context() as unreadable:
        unreadable.delattr(identity, "_values_digest")
        assert open_stored(model).weights_digest() == first
    CHANGES["a norm"](model)
    os.utime(model / "model.safetensors", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert open_stored(model).weights_digest() != first


@pytest.mark.parametrize(("source", "can_link"), [(".", True), ("checkpoints/2", False)])
def test_a_run_outlives_the_checkpoint_that_it_began_from(lora_run, tmp_path, monkeypatch, source, can_link):
    def other_disk(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", os.link if can_link else other_disk)
    expected, run = as_bytes(open_stored(lora_run).tensors), claim(lora_run / source, tmp_path / "second")
    shutil.rmtree(lora_run)
    assert as_bytes(open_stored(run).tensors) == expected
    assert as_bytes(open_stored(claim(lora_run / source, run)).tensors) == expected


def test_a_run_without_its_own_copy_finds_an_older_checkpoint_and_then_keeps_it(lora_run, tmp_path):
    expected, run = as_bytes(open_stored(lora_run).tensors), claim(lora_run, tmp_path / "second")
    shutil.rmtree(run / runs.BASE)
    newer = shutil.copytree(lora_run / "checkpoints/2", lora_run / "checkpoints/3")
    edit_json(newer / "files/progress.json", lora_scale=1.0)
    assert as_bytes(open_stored(run).tensors) == expected != as_bytes(open_stored(lora_run).tensors)
    claim(lora_run, run)
    shutil.rmtree(lora_run / "checkpoints/2")
    assert as_bytes(open_stored(run).tensors) == expected


def test_checkpoints_may_be_linked_from_or_to_another_folder(lora_run, tmp_path):
    expected = as_bytes(open_stored(lora_run).tensors)
    (tmp_path / "best").symlink_to(lora_run / "checkpoints/2")
    assert as_bytes(open_stored(claim(tmp_path / "best", tmp_path / "second")).tensors) == expected
    (lora_run / "checkpoints").symlink_to((lora_run / "checkpoints").rename(tmp_path / "scratch"))
    assert as_bytes(open_stored(claim(lora_run, tmp_path / "third")).tensors) == expected


def test_a_partial_copy_of_a_run_is_not_taken_for_its_base(lora_run, tmp_path):
    (lora_run / "checkpoints/2/files/mutation.json").unlink()
    with pytest.raises(MutjaxError, match="lacks the mutation"):
        mutjax.load(lora_run)
    shutil.rmtree(lora_run / "checkpoints")
    with pytest.raises(MutjaxError, match="lacks checkpoints/"):
        mutjax.load(lora_run, mutation=None)
    with pytest.raises(MutjaxError, match="lacks checkpoints/"):
        convert(lora_run, tmp_path / "export", "orbax")


@pytest.mark.parametrize("to", ["hf", "orbax"])
def test_sigterm_during_a_conversion_leaves_nothing(mutjax_command, tiny_folder, tmp_path, monkeypatch, to):
    def signalled_write(*arguments):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        written.append(write(*arguments))

    module, name = (ocp.partial, "save") if to == "orbax" else (runs, "copy_description")
    write, written = getattr(module, name), []
    monkeypatch.setattr(module, name, signalled_write)
    assert mutjax_command("convert", tiny_folder, tmp_path / "out", "--to", to) == (143, "")
    assert not any(tmp_path.iterdir())
    assert len(written) == (to == "orbax")  # only Orbax's write is waited for


@pytest.mark.parametrize("was_moving_in", [False, True])
def test_what_a_killed_conversion_left_is_cleared(tiny_folder, tmp_path, was_moving_in):
    (stage := tmp_path / "out/.mutjax.partial/contents").mkdir(parents=True)
    (stage / "stale").touch()
    if was_moving_in:
        (tmp_path / "out/.mutjax.arriving").write_text('["state", "stale", "config.json"]')
        (tmp_path / "out/state").mkdir()
        (users := tmp_path / "out/notes.txt").touch()
        with pytest.raises(MutjaxError, match="already holds other files"):
            convert(tiny_folder, tmp_path / "out", "hf")
        users.unlink()
    convert(tiny_folder, tmp_path / "out", "hf")
    assert {path.name for path in tmp_path.rglob("*")} == {"out", *os.listdir(tiny_folder)}  # noqa: PTH208


def test_a_mount_point_is_filled_from_within_by_one_conversion(tiny_folder, tmp_path):
    (volume := tmp_path / "volume").joinpath("lost+found").mkdir(parents=True)
    before = volume.stat().st_ino, tmp_path.stat().st_mtime_ns
    with publish(volume, "config.json") as held:
        held.mkdir()
        with pytest.raises(MutjaxError, match="in use"):
            convert(tiny_folder, volume, "hf")
    convert(tiny_folder, volume, "orbax")
    assert (volume.stat().st_ino, tmp_path.stat().st_mtime_ns) == before
    assert as_bytes(open_stored(volume).tensors) == as_bytes(open_stored(tiny_folder).tensors)


def test_a_rounded_export_says_how_much_of_the_update_it_lost(lora_run, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mutjax"), "propagate", True)
    edit_json(lora_run / "checkpoints/2/files/progress.json", lora_scale=0.05)
    convert(lora_run, tmp_path / "whole", "orbax")
    assert "loses" not in caplog.text
    convert(lora_run, tmp_path / "rounded", "orbax", "bfloat16")
    base, whole, rounded = (
        np.concatenate(
            [tensor[:].ravel().astype(float) for _, tensor in sorted(open_stored(each).tensors.items())]
        )
        for each in (lora_run.parent / "base", tmp_path / "whole", tmp_path / "rounded")
    )
    update, kept = whole - base, rounded - base.astype(jnp.bfloat16).astype(float)
    expected = [np.mean(kept[update != 0] == 0), np.linalg.norm(kept - update) / np.linalg.norm(update)]
    assert min(expected) > 0.1
    reported = [float(share) / 100 for share in re.findall(r"([\d.]+)%", caplog.text)]
    assert reported == pytest.approx(expected, abs=1e-3)


def test_a_tied_config_with_a_head_of_its_own_uses_that_head(model, tmp_path):
    edit_json(model / "config.json", tie_word_embeddings=True)
    convert(model, export := tmp_path / "export", "orbax")
    assert not json.loads((export / "config.json").read_text())["tie_word_embeddings"]
    for folder in (model, export):
        logits = mutjax.load(folder, dtype="float32").logits(TOKENS)
        assert relative_error(logits, oracle_logits(model, TOKENS)) < 1e-4


def test_a_tied_matrix_may_be_stored_under_the_heads_name(tmp_path):
    expected = as_bytes(open_stored(save_tiny_llama(tmp_path, tie_word_embeddings=True)).tensors)
    edit_weights(tmp_path, lambda w: w.update({"lm_head.weight": w.pop("model.embed_tokens.weight")}))
    assert as_bytes(open_stored(tmp_path).tensors) == expected
