import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from tiny import ROPES, TOKENS, load_llama, oracle_logits, relative_error, save_tiny_llama
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from mutjax import MutjaxError
from mutjax.backends import devices
from mutjax.backends.products import inner
from mutjax.model import Cache, Llama, LlamaConfig, random_weights, rope
from mutjax.model.layers import Adapter
from mutjax.weights.huggingface import model_folder


@jax.jit
def logits_of(model, tokens, segment_ids=None):
    return model.logits(model(tokens, segment_ids).hidden)


@pytest.fixture
def copied(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model")


def edit_config(folder, drop=(), **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if k not in drop}))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tie_word_embeddings": True},
        {"head_dim": 16},
        {"num_key_value_heads": 4},
        {"max_shard_size": "20KB"},
    ],
    ids=str,
)
def test_logits_match_transformers(tmp_path, options):
    folder = save_tiny_llama(tmp_path, **options)
    assert relative_error(logits_of(load_llama(folder), TOKENS), oracle_logits(folder, TOKENS)) < 1e-4


@pytest.mark.parametrize("name", ROPES)
def test_logits_match_transformers_at_long_positions(tmp_path, name):
    folder = save_tiny_llama(
        tmp_path, rope_parameters=ROPES[name], max_position_embeddings=131072, num_attention_heads=2
    )
    tokens = np.random.default_rng(0).integers(0, 256, (1, 3000))
    assert relative_error(logits_of(load_llama(folder), tokens), oracle_logits(folder, tokens)) < 1e-4


@pytest.mark.parametrize("name", ROPES)
def test_frequencies_match_transformers(name):
    theirs = transformers.LlamaConfig(
        rope_parameters=ROPES[name], head_dim=128, max_position_embeddings=131072
    )
    ours = rope.frequencies(LlamaConfig.from_hf(theirs.to_dict()))
    assert ours.dtype == np.float32
    np.testing.assert_allclose(ours, LlamaRotaryEmbedding(theirs).inv_freq, rtol=5e-7)


def test_both_generations_of_config_read_alike(tiny_folder):
    new = json.loads((tiny_folder / "config.json").read_text()) | {"rope_parameters": ROPES["3.2"]}
    scaling = {key: value for key, value in ROPES["3.2"].items() if key != "rope_theta"}
    old = new | {"rope_parameters": None, "rope_scaling": scaling, "rope_theta": 500000.0}
    assert LlamaConfig.from_hf(old) == LlamaConfig.from_hf(new)
    assert LlamaConfig.from_hf(old).rope_theta == 500000.0


@pytest.mark.parametrize(
    ("name", "count"),
    [("Llama-3.2-1B", 1_235_814_400), ("Llama-3.2-3B", 3_212_749_824), ("Llama-3.1-70B", 70_553_706_496)],
)
def test_real_configs_give_the_published_sizes(data_dir, name, count):
    config = LlamaConfig.from_hf(json.loads((data_dir / "llama3" / name / "config.json").read_text()))
    model = Llama(config, lambda spec: jax.ShapeDtypeStruct(spec.shape, jnp.bfloat16))
    assert sum(weight.size for weight in model.weights().values()) == count


def test_bfloat16_loads_bit_for_bit_and_stays_close(tmp_path):
    folder = save_tiny_llama(tmp_path, dtype=torch.bfloat16)
    model, stored = load_llama(folder, jnp.bfloat16), load_file(folder / "model.safetensors")
    assert {name: np.asarray(weight).tobytes() for name, weight in model.weights().items()} == {
        name: weight.tobytes() for name, weight in stored.items()
    }
    for tokens in (TOKENS, TOKENS[:1, :1]):
        assert relative_error(logits_of(model, tokens), oracle_logits(folder, tokens)) < 0.05


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_cached_decoding_equals_the_full_pass(tiny_folder, dtype, tolerance):
    model = load_llama(tiny_folder, dtype)
    step = jax.jit(lambda model, tokens, cache: model(tokens, cache=cache))
    cache, pieces = Cache.empty(model.config, 2, 32, model.dtype), []
    for tokens in np.split(TOKENS, range(20, 24), axis=1):
        output = step(model, tokens, cache)
        cache = output.cache
        pieces.append(model.logits(output.hidden))
    assert relative_error(np.concatenate(pieces, axis=1), logits_of(model, TOKENS)) < tolerance


def test_segments_and_padding_do_not_see_each_other(tiny_folder):
    model = load_llama(tiny_folder)
    packed = logits_of(model, TOKENS, np.tile(np.repeat([0, 1, 2], 8), (2, 1)))
    for span in (slice(8, 16), slice(16, 24)):
        assert relative_error(packed[:, span], logits_of(model, TOKENS[:, span])) < 1e-5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "only Llama"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "'yarn' isn't supported"),
        ({"attention_bias": True}, "attention_bias"),
        ({"num_hidden_layers": 1}, "no use for"),
        ({"num_hidden_layers": 3}, "lacks the tensor"),
        ({"intermediate_size": 64}, "config.json implies"),
        ({"drop": ["vocab_size"]}, "lacks vocab_size"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(copied, changes, message):
    edit_config(copied, **changes)
    with pytest.raises(MutjaxError, match=message):
        load_llama(copied)


def test_the_index_decides_which_shards_count(tmp_path):
    folder = save_tiny_llama(tmp_path, max_shard_size="20KB")
    save_file({"model.norm.weight": np.zeros(32, np.float32)}, folder / "model-stale.safetensors")
    assert load_llama(folder).weights()["model.norm.weight"].all()

    shard = sorted(folder.glob("model-0*"))[1]
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(MutjaxError, match=f"{shard.name} is cut off"):
        load_llama(folder)
    shard.unlink()
    with pytest.raises(MutjaxError, match=f"{shard.name} is missing"):
        load_llama(folder)


def test_stored_rotary_frequencies_are_ignored(copied):
    tensors = load_file(copied / "model.safetensors")
    extra = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(4, np.float32)}
    save_file(tensors | extra, copied / "model.safetensors")
    assert load_llama(copied).weights().keys() == tensors.keys()


def test_an_mlp_that_keeps_some_lanes_gives_them_as_before():
    model = Llama(LlamaConfig(64, 32, 48, 2, 4, 2, 8), random_weights(deviation=0.1))
    model.adapt({"model.layers.1.mlp.up_proj.weight": Adapter(jnp.ones((2, 32)), jnp.eye(48, 2))})
    tokens, lanes = np.arange(12)[None], np.array([1, 7, 40])
    whole = model(tokens).activations[1]
    model.layers[1].mlp.keep_lanes(lanes)
    assert relative_error(model(tokens).activations[1], np.asarray(whole[..., lanes])) < 1e-5


def test_a_path_that_is_no_folder_is_named(tmp_path):
    with pytest.raises(MutjaxError, match="neither a folder nor a model"):
        model_folder(tmp_path / "misspelt")


@pytest.mark.parametrize("rows", [2, 20])
def test_bfloat16_products_have_gradients_for_few_rows_and_many(rows):
    x, weight = np.ones((rows, 7), jnp.bfloat16), np.ones((300, 7), np.float32)
    of_x, of_weight = jax.jit(jax.grad(lambda *both: (inner(*both) ** 2).sum(), (0, 1)))(x, weight)
    np.testing.assert_allclose(of_x.astype(float), 14 * 300, rtol=0.01)
    np.testing.assert_array_equal(of_weight, 14 * rows)


@pytest.mark.parametrize("emulated", [False, True])
@pytest.mark.parametrize(("rows", "stored"), [(6, "bfloat16"), (20, "int8"), (100, "float32")])
def test_a_bfloat16_product_has_the_same_terms_on_any_cpu(rows, stored, emulated, monkeypatch):
    monkeypatch.setattr(devices, "cpu_emulates_bfloat16", lambda: emulated)
    rng = np.random.default_rng(0)
    x, weight = (rng.normal(0, 9, (count, 64)).astype(jnp.bfloat16) for count in (rows, 48))
    weight = weight.astype(stored)
    product = jax.jit(lambda *both: inner(*both))(x, weight)  # traced anew
    assert relative_error(product, np.float64(x) @ np.float64(weight).T) < 1e-6


@pytest.mark.parametrize("rows", [1, 3, 20, 100])
def test_every_way_to_multiply_by_narrow_weights_is_float32(rows):
    rng = np.random.default_rng(0)
    x, weight = (
        rng.standard_normal((rows, 512), np.float32),
        rng.normal(size=(4100, 512)).astype(jnp.bfloat16),
    )
    assert relative_error(jax.jit(inner)(x, weight), x @ weight.astype(np.float64).T) < 1e-5
