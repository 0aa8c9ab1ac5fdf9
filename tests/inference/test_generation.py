"""Generation on a tiny random model, against transformers."""

import dataclasses
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from tiny import BOS, CHAT_TEMPLATE, endless, oracle, relative_error, save_tiny_llama
from transformers import TopKLogitsWarper, TopPLogitsWarper

import mutjax
from mutjax import MutjaxError
from mutjax.backends.softmax import argmax, row_max
from mutjax.inference import shapes
from mutjax.inference.engine import Engine
from mutjax.inference.replies import Options, Reply
from mutjax.inference.sampling import Sampling, sample, truncate
from mutjax.weights.tokenizer import Tokenizer

PROMPTS = ["a", "Hello there", "A longer prompt, which the others are padded to."]


@pytest.fixture(scope="module")
def lm(tiny_folder):
    return mutjax.load(tiny_folder, mutation=None, dtype="float32")


def test_greedy_tokens_match_transformers_alone_and_in_a_padded_batch(lm, tiny_folder):
    model = oracle(tiny_folder)
    for prompt, batched in zip(PROMPTS, lm.generate(PROMPTS, max_new_tokens=40), strict=True):
        ids = lm.tokenizer.encode(prompt)
        theirs = model.generate(torch.tensor([ids]), max_new_tokens=40, do_sample=False)[0, len(ids) :]
        assert batched.tokens == theirs.tolist()
        assert batched == lm.generate(prompt, max_new_tokens=40)


def test_weights_that_stay_narrow_give_transformers_float32_tokens(tmp_path):
    lm = mutjax.load(save_tiny_llama(tmp_path, dtype=torch.bfloat16), mutation=None, dtype="float32")
    ids = lm.tokenizer.encode(PROMPTS[2])
    theirs = oracle(tmp_path).generate(torch.tensor([ids]), max_new_tokens=40, do_sample=False)[0, len(ids) :]
    for copies in (1, 9):  # fused sums, and matrix kernels
        assert lm.generate(PROMPTS[2:] * copies, max_new_tokens=40)[-1].tokens == theirs.tolist()


@pytest.mark.parametrize("tied", [False, True])
def test_int8_is_the_model_with_each_row_rounded(tmp_path, monkeypatch, tied):
    monkeypatch.setattr("mutjax.weights.tensors.usual_dtype", lambda: np.dtype("float32"))  # on any device
    folder = save_tiny_llama(tmp_path, tie_word_embeddings=tied)
    lm, model = mutjax.load(folder, mutation=None, dtype="int8"), oracle(folder)
    assert {weight.dtype.name for weight in lm.model.weights().values() if weight.ndim == 2} == {"int8"}
    for weight in (each.data for each in model.parameters() if each.ndim == 2):
        scale = weight.abs().amax(1, keepdim=True) / 127
        weight.copy_((weight / scale).round() * scale)
    ids = lm.tokenizer.encode(PROMPTS[2])
    assert relative_error(lm.logits([ids]), model(torch.tensor([ids])).logits.detach().numpy()) < 1e-3
    theirs = model.generate(torch.tensor([ids]), max_new_tokens=20, do_sample=False)[0, len(ids) :]
    assert lm.generate(PROMPTS[2], max_new_tokens=20).tokens == theirs.tolist()


def test_logits_work_within_a_users_jit(lm):
    ids = np.array([lm.tokenizer.encode(PROMPTS[2] * 2)])
    assert relative_error(jax.jit(lm.logits)(ids), np.asarray(lm.logits(ids))) < 1e-5
    assert relative_error(jax.jit(lambda: lm.logits(ids))(), np.asarray(lm.logits(ids))) < 1e-5


def test_sampling_follows_the_seed_and_not_the_neighbours(lm):
    def run(prompts, seed):
        return lm.generate(prompts, max_new_tokens=12, temperature=1.0, seed=seed)

    assert run(PROMPTS, 1) == run(PROMPTS, 1) != run(PROMPTS, 2)
    assert run(PROMPTS, 1)[1] == run(PROMPTS[1], 1)
    assert run(PROMPTS, None) != run(PROMPTS, None)
    assert len({out.text for out in run(["same"] * 3, 1)}) == 3


@pytest.mark.parametrize(("top_k", "top_p"), [(1, 1.0), (7, 1.0), (100, 0.6), (20, 0.8), (100, 1e-9)])
def test_truncation_keeps_the_tokens_that_transformers_keeps(top_k, top_p):
    logits = 2 * torch.randn(1, 100, generator=torch.Generator().manual_seed(0))
    theirs = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k)(None, logits))
    ours = truncate(jax.nn.softmax(logits.numpy()[0]), Sampling(1.0, top_k, top_p))
    np.testing.assert_array_equal(ours > 0, theirs[0].isfinite())


def test_the_integer_search_for_a_maximum_agrees_with_numpy():
    rows = np.array(
        [[-3, -1e-30, -2, -1e-30], [-np.inf, -7, -8, -np.inf], [0, 5, np.inf, 5], [2, -9, 2, 1]], np.float32
    )
    np.testing.assert_array_equal(argmax(jnp.asarray(rows)), rows.argmax(axis=1))
    np.testing.assert_array_equal(row_max(jnp.asarray(rows))[:, 0], rows.max(axis=1))


def test_samples_follow_the_tempered_distribution():
    logits = jnp.tile(jnp.array([0.0, 1.0, 2.0]), (4000, 1))
    tokens, _ = sample(logits, jax.random.split(jax.random.key(0), 4000), Sampling(2.0, 3, 1.0))
    np.testing.assert_allclose(np.bincount(tokens) / 4000, jax.nn.softmax(logits[0] / 2), atol=0.025)


def test_fifty_lengths_and_settings_in_one_bucket_compile_nothing_new(lm, caplog):
    lm.generate("warm up", max_new_tokens=8)
    with jax.log_compiles():
        for size in range(1, 51):
            options = {"temperature": size / 10, "top_k": size, "top_p": 1 / size, "stop": "ab"}
            lm.generate("x" * size, max_new_tokens=3 * size, **options)
        list(lm.stream("streamed", max_new_tokens=8))
        assert "Compiling" not in caplog.text
        lm.generate("x" * 100, max_new_tokens=1)
        assert caplog.text.count("Compiling jit(prefill)") == 1


@pytest.mark.parametrize("temperature", [0, 1])
def test_rows_that_are_refilled_or_outgrow_the_cache_equal_rows_alone(lm, temperature):
    prompts = [f"An opening that every prompt has. {'ab' * size}{size}" for size in (0, 30, 3, 9, 1, 20, 2)]
    options = {"max_new_tokens": 400, "temperature": temperature, "seed": 0, "stop": ["q", "7"]}
    together = lm.generate(prompts, batch_size=2, **options)
    assert len({len(out.tokens) for out in together}) > 2
    assert together == [lm.generate(prompt, **options) for prompt in prompts]


@pytest.fixture
def eager_to_compile(monkeypatch):
    """A tiny model saves too little work to be given a new shape."""
    monkeypatch.setattr(shapes, "tuning", lambda: shapes._CPU._replace(worth_a_shape=0))


def spy(monkeypatch, method):
    calls, original = [], getattr(Engine, method)
    monkeypatch.setattr(Engine, method, lambda *given: calls.append(given[1:]) or original(*given))
    return calls


def test_rows_that_change_batch_equal_rows_alone(lm, monkeypatch, eager_to_compile):
    prompts = [f"An opening that every prompt has. {size} {'ab' * size}" for size in (10, 40, 13, 12, 11)]
    options = {"max_new_tokens": 150, "temperature": 1, "seed": 0, "stop": list("q7az")}
    alone, moves = [lm.generate(prompt, **options) for prompt in prompts], spy(monkeypatch, "only_rows")
    assert lm.generate(prompts, batch_size=4, **options) == alone
    moves = [(len(cache.filled), len(rows), cache.capacity) for cache, rows in moves]
    assert moves[:2] == [(1, 4, 128), (4, 1, 128)]  # the opening is read once, and the long prompt alone
    assert moves[2][0] == 4 and moves[-1][1] == 1  # the batch shrinks as its rows finish


def test_one_long_prompt_does_not_lengthen_the_other_rows(lm, monkeypatch):
    prompts, caches = ["x" * 480, *PROMPTS], spy(monkeypatch, "empty_cache")
    together = lm.generate(prompts, max_new_tokens=3)
    assert caches == [(4, 64), (1, 512)]
    assert together == [lm.generate(prompt, max_new_tokens=3) for prompt in prompts]


def test_a_long_reply_moves_to_a_larger_cache(lm):
    ids, out = lm.tokenizer.encode("xy"), endless(lm).generate("xy", max_new_tokens=420)
    assert lm.logits([ids + out.tokens])[0, len(ids) - 1 : -1].argmax(-1).tolist() == out.tokens


def test_stop_strings_act_on_each_row(lm):
    plain = lm.generate(PROMPTS, max_new_tokens=40)
    stop = next(c for c in plain[1].text[3:] if c.isascii() and c not in plain[0].text)
    stopped = lm.generate(PROMPTS, max_new_tokens=40, stop=stop)
    assert stopped[0] == plain[0]
    assert (stopped[1].text, stopped[1].finish_reason) == (plain[1].text.partition(stop)[0], "stop")


def test_streaming_gives_the_same_text(lm):
    pieces = list(lm.stream(PROMPTS[1], max_new_tokens=40))
    assert len(pieces) > 5
    assert "".join(pieces) == lm.generate(PROMPTS[1], max_new_tokens=40).text


def test_unfinished_characters_and_stop_strings_are_held_back(lm):
    reply, seen = Reply([0], lm.tokenizer, Options(stop="END"), 512), []
    for token in lm.tokenizer.encode("÷ENOEND")[1:]:
        reply.add(token)
        seen.append(reply.settled_text)
    assert seen == ["", "÷", "÷", "÷", "÷ENO", "÷ENO", "÷ENO", "÷ENO"]
    assert reply.finish_reason == "stop"


def test_the_end_of_the_context_is_a_finish_reason(lm):
    near_end, short = endless(lm).generate(["x" * 505, "x"], max_new_tokens=20)
    assert (len(near_end.tokens), near_end.finish_reason) == (6, "context")
    assert (len(short.tokens), short.finish_reason) == (20, "length")
    ids = lm.tokenizer.encode("x" * 505) + near_end.tokens
    assert lm.logits([ids])[0, 505:-1].argmax(-1).tolist() == near_end.tokens
    assert lm.generate("x", max_new_tokens=0).text == ""


def test_every_config_files_end_tokens_count(lm, tiny_folder, tmp_path):
    third = lm.generate("a", max_new_tokens=3).tokens[2]
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [third]}))
    edited = dataclasses.replace(lm, tokenizer=Tokenizer(folder))
    assert edited.tokenizer.eos_ids == (third, 257)
    out = edited.generate("a", max_new_tokens=9)
    assert (out.finish_reason, out.tokens[-1]) == ("eos", third)


def test_an_end_token_inside_a_prompt_is_not_padding(lm):
    prompts = ["a<|end|>b", "a much longer prompt"]
    ids = lm.tokenizer.encode(prompts[0])
    assert lm.generate(prompts, max_new_tokens=1)[0].tokens == [lm.logits([ids])[0, -1].argmax()]


def test_every_path_has_exactly_one_bos(lm):
    for text in ("raw", f"{BOS}raw", lm.chat_prompt("hello")):
        assert lm.tokenizer.encode(text).count(256) == 1
    assert lm.chat("hello", max_new_tokens=5) == lm.chat(
        [{"role": "user", "content": "hello"}], max_new_tokens=5
    )


def test_text_parts_are_joined_in_a_chat(lm):
    parts = [{"type": "text", "text": "hel"}, {"type": "text", "text": "lo"}]
    assert lm.chat_prompt([{"role": "user", "content": parts}]) == lm.chat_prompt("hello")


def test_the_chat_template_does_not_read_the_clock(tiny_folder):
    tokenizer = Tokenizer(tiny_folder)
    tokenizer.hf.chat_template = (
        "{{ date_string if date_string is defined else strftime_now('%Y') }}" + CHAT_TEMPLATE
    )
    assert tokenizer.render_chat([{"role": "user", "content": "hi"}]).startswith("26 Jul 2024")


def test_a_templates_own_options_reach_it(lm, tiny_folder):
    thinking = dataclasses.replace(lm, tokenizer=Tokenizer(tiny_folder))
    thinking.tokenizer.hf.chat_template += (
        "{% if enable_thinking %}{{ strftime_now('%B') }}{% endif %} max_tokens"
    )
    prompt = thinking.chat_prompt("hi", enable_thinking=True)
    assert prompt == lm.chat_prompt("hi") + "July max_tokens"
    assert thinking.chat("hi", enable_thinking=True, max_new_tokens=5) == lm.generate(
        prompt, max_new_tokens=5
    )
    with pytest.raises(MutjaxError, match="unknown option max_tokens"):
        thinking.chat("hi", max_tokens=5)
    with pytest.raises(MutjaxError, match="no option enable_thinking"):
        lm.chat_prompt("hi", enable_thinking=True)

    always = dataclasses.replace(thinking, template_options={"enable_thinking": True})
    assert always.chat_prompt("hi") == prompt != always.chat_prompt("hi", enable_thinking=False)
    with pytest.raises(MutjaxError, match="no option enable_thinking"):
        mutjax.load(tiny_folder, template_options=always.template_options)


def test_decoding_keeps_spaces(tiny_folder):
    tokenizer = Tokenizer(tiny_folder)
    tokenizer.hf.clean_up_tokenization_spaces = True
    assert tokenizer.decode(tokenizer.encode("3 , 4 . it 's")) == "3 , 4 . it 's"


def test_a_model_without_a_mutation_says_so(tiny_folder, caplog):
    assert mutjax.load(tiny_folder).mutation is None
    assert "No mutation exists" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lm: lm.generate(""), "prompt is empty"),
        (lambda lm: lm.chat(""), "prompt is empty"),
        (lambda lm: lm.generate("x" * 511), "context is 512"),
        (lambda lm: lm.stream("x", temperature=-1), "temperature must be"),
        (lambda lm: lm.generate("x", temperature=None), "temperature must be a number"),
        (lambda lm: lm.generate("x", top_p="0.5"), "top_p must be a number"),
        (lambda lm: lm.generate("x", stop=5), "stop must be"),
        (lambda lm: lm.generate("x", tool="calculator"), "tool must be"),
        (lambda lm: lm.chat("x", max_tokens=5), "max_tokens: did you mean max_new_tokens"),
        (lambda lm: lm.stream("x", echo=True), "echo: choose from"),
        (lambda lm: lm.generate("x\ud83d"), "surrogate pair"),
        (lambda lm: lm.chat("x\udc80"), "surrogate pair"),
        (lambda lm: lm.generate(None), "must be a string"),
        (lambda lm: lm.chat(None), '"role" and "content"'),
        (lambda lm: lm.chat([{"role": "user", "content": [{"type": "image_url"}]}]), "reads only text"),
        (lambda lm: lm.chat([{"role": "user", "content": [{"type": "text", "text": ""}]}]), "is empty"),
        (lambda lm: lm.generate("x" * 10**7), "10000000 characters, but the context is 512"),
        (lambda lm: lm.logits(np.array([[2**32 + 1]])), "from 0 to 263"),
        (lambda lm: lm.generate("x", top_p=0), "top_p must be"),
        (lambda lm: lm.generate("x", stop=[""]), "stop must be"),
        (lambda lm: lm.generate([{"role": "user"}]), "use chat"),
        (lambda lm: lm.chat(["hello"]), '"role" and "content"'),
        (lambda lm: lm.logits([[264]]), "from 0 to 263"),
        (lambda lm: lm.logits([1, 2]), "shape"),
        (lambda lm: lm.inspect("1 + 1 ="), "nothing to trace"),
    ],
)
def test_mistakes_are_named(lm, call, message):
    with pytest.raises(MutjaxError, match=message):
        call(lm)
