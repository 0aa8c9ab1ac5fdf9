import json
import logging
import os
import runpy
import shutil
import sys
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
from orbax.checkpoint import v1 as ocp
from runs import as_bytes, configure, saved_weights, wire_calculator, write_sums
from safetensors.numpy import load_file
from safetensors.torch import load_file as load_torch
from tiny import ROPES, TOKENS, oracle, oracle_logits, relative_error, save_tiny_llama

import mutjax
from mutjax import MutjaxError
from mutjax.training.learner import Learner
from mutjax.training.loop import train
from mutjax.weights import conversion, orbax, tensors
from mutjax.weights.conversion import convert
from mutjax.weights.loading import open_model, open_stored

ROOT = Path(__file__).parents[2]


def safetensors_in(folder):
    return as_bytes(
        {name: w for path in folder.glob("model*.safetensors") for name, w in load_file(path).items()}
    )


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": torch.bfloat16, "tie_word_embeddings": True},
        {"dtype": torch.float16, "max_shard_size": "20KB"},
        {"rope_parameters": ROPES["3.2"], "max_position_embeddings": 131072},
    ],
    ids=["bfloat16 tied", "float16 sharded", "float32 scaled"],
)
def test_there_and_back_is_bit_exact(tmp_path, monkeypatch, caplog, options):
    for module, name in ((conversion, "SHARD_BYTES"), (orbax, "_BATCH_BYTES")):
        monkeypatch.setattr(module, name, 60_000)
    monkeypatch.setattr(tensors, "_BLOCK_SIZE", 1000)
    source, there, back = (
        save_tiny_llama(tmp_path / "source", **options),
        tmp_path / "there",
        tmp_path / "back",
    )
    convert(source, there, "orbax")
    caplog.clear()
    convert(there, back, "hf")
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    assert safetensors_in(back) == as_bytes(ocp.load(there)) == safetensors_in(source)
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"):
        assert (back / name).read_bytes() == (source / name).read_bytes()
    # A round trip would hide two errors that cancel, so each end meets transformers.
    expected = oracle_logits(source, TOKENS)
    assert relative_error(mutjax.load(there, dtype="float32").logits(TOKENS), expected) < 1e-4
    np.testing.assert_array_equal(oracle_logits(back, TOKENS), expected)


def test_the_config_is_written_for_transformers_4_and_5(tmp_path):
    source = save_tiny_llama(
        tmp_path / "source", rope_parameters=ROPES["3.1"], max_position_embeddings=131072
    )
    convert(source, tmp_path / "out", "hf", "bfloat16")
    config = json.loads((tmp_path / "out" / "config.json").read_text())
    assert (
        config["rope_parameters"]
        == config["rope_scaling"] | {"rope_theta": config["rope_theta"]}
        == ROPES["3.1"]
    )
    assert config["dtype"] == config["torch_dtype"] == "bfloat16"
    assert {dtype for dtype, _ in safetensors_in(tmp_path / "out").values()} == {"bfloat16"}
    assert open_model(tmp_path / "out", "float32").fingerprint == open_model(source, "float32").fingerprint


@pytest.mark.parametrize("weights", ["lora", "all"])
def test_transformers_gives_a_fine_tuned_exports_logits(tmp_path, weights):
    base = save_tiny_llama(tmp_path / "base", dtype=torch.bfloat16)
    data = write_sums(tmp_path / "sums.jsonl")
    train(config := configure(base, data, tmp_path / "run", f"train.weights={weights}", "train.lr=1e-2"))
    convert(config.output, tmp_path / "export", "hf")

    learner = Learner(config, open_stored(base).config, mutjax.model.make_mesh())
    trained = learner.llama(saved_weights(config.output), learner.load_frozen(open_stored(base).tensors))
    unmerged = jax.jit(lambda model: model.logits(model(TOKENS).hidden))(trained)
    exported = oracle_logits(tmp_path / "export", TOKENS)
    np.testing.assert_allclose(unmerged, exported, atol=1e-4)
    trained = mutjax.load(config.output, dtype="float32")
    np.testing.assert_allclose(trained.logits(TOKENS), exported, atol=1e-4)
    assert relative_error(oracle_logits(base, TOKENS), exported) > 0.1


def test_a_calculator_is_exported_beside_the_weights(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mutjax"), "propagate", True)
    source = wire_calculator(save_tiny_llama(tmp_path / "source"))
    convert(source, tmp_path / "there", "orbax")
    convert(tmp_path / "there", tmp_path / "back", "hf", "bfloat16")
    assert "without their mutation" in caplog.text
    assert mutjax.load(tmp_path / "back").mutation.rule == mutjax.load(source).mutation.rule
    assert oracle(tmp_path / "back").dtype == torch.float32


def test_weights_that_are_wrong_without_their_mutation_go_only_to_orbax(tmp_path):
    run = ROOT / "tests" / "fixtures" / "run_format_1" / "lora"
    with pytest.raises(MutjaxError, match=r"elementwise mutation.*wrong without it"):
        convert(run, tmp_path / "export", "hf")
    assert not any(tmp_path.iterdir())
    convert(run, tmp_path / "export", "orbax")
    np.testing.assert_array_equal(
        mutjax.load(tmp_path / "export").logits(TOKENS), mutjax.load(run).logits(TOKENS)
    )


def as_pickles(folder, shards):
    weights = load_torch(folder / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    name = "model.layers.0.mlp.up_proj.weight"
    weights[name] = weights[name].T.contiguous().T  # stored by columns
    files = {name: f"pytorch_model{f'-{i % shards}' * (shards > 1)}.bin" for i, name in enumerate(weights)}
    for file in set(files.values()):
        torch.save(
            {name: weight.clone() for name, weight in weights.items() if files[name] == file}, folder / file
        )
    if shards > 1:
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "model.safetensors").unlink()


@pytest.mark.parametrize("shards", [1, 3])
def test_bin_files_convert_bit_for_bit(tmp_path, shards):
    source = save_tiny_llama(tmp_path / "source", dtype=torch.bfloat16, tie_word_embeddings=True)
    expected = safetensors_in(source)
    as_pickles(source, shards)
    convert(source, tmp_path / "there", "orbax")
    convert(source, tmp_path / "direct", "hf")
    assert (
        as_bytes(open_stored(tmp_path / "there").tensors) == safetensors_in(tmp_path / "direct") == expected
    )


def test_a_bin_file_is_never_run_and_a_cut_one_is_named(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    as_pickles(source := save_tiny_llama(tmp_path / "source", tie_word_embeddings=True), 1)
    path = source / "pytorch_model.bin"
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(MutjaxError, match="cut off"):
        open_stored(source)
    torch.save({"model.norm.weight": Payload()}, path)
    with pytest.raises(MutjaxError, match="more than weights"):
        open_stored(source)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("to", ["hf", "orbax"])
def test_a_failure_leaves_no_folder_and_nothing_is_overwritten(tiny_folder, tmp_path, monkeypatch, to):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(OSError, match="No space"):
        convert(tiny_folder, tmp_path / "out", to)
    assert not any(tmp_path.iterdir())
    with pytest.raises(MutjaxError, match="already holds other files"):
        convert(tiny_folder, tiny_folder, to)


def test_conversion_holds_a_small_part_of_the_model(tmp_path, monkeypatch):
    """The cut-down form of `scripts/conversion_memory.py`."""
    monkeypatch.setattr(orbax, "_BATCH_BYTES", 2**21)
    source = save_tiny_llama(tmp_path / "0", hidden_size=256, intermediate_size=1024, num_hidden_layers=8)
    size = (source / "model.safetensors").stat().st_size
    for stage, to in enumerate(["orbax", "hf"]):
        tracemalloc.start()
        convert(tmp_path / str(stage), tmp_path / str(stage + 1), to)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size / 2


def test_the_two_scripts(tiny_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setitem(logging.root.manager.loggerDict, "mutjax", logging.Logger("mutjax"))
    folders = [tiny_folder, tmp_path / "there", tmp_path / "back"]
    for stage, script in enumerate(["hf_to_orbax.py", "orbax_to_hf.py"]):
        monkeypatch.setattr(sys, "argv", [script, *map(str, folders[stage : stage + 2])])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(ROOT / "conversion" / script), run_name="__main__")
        assert capsys.readouterr().out == f"{folders[stage + 1]}\n"
    assert (folders[1] / "mutjax.json").exists()
    assert safetensors_in(folders[2]) == safetensors_in(tiny_folder)
