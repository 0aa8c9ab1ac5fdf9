"""The arithmetic of a step: against PyTorch, and against other ways to lay out the same batch."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from runs import configure, losses, saved_weights, wire_calculator, write_sums
from tiny import oracle, save_tiny_llama

from mutjax.backends.compiling import tuned_jit
from mutjax.data.packing import Batch
from mutjax.training.feeding import Feed
from mutjax.training.loop import train
from mutjax.training.losses import cross_entropy
from mutjax.training.preparation import make_learner
from mutjax.training.step import Stepper, global_norm, make_schedule
from mutjax.weights.loading import open_stored
from mutjax.weights.mutations import fingerprint
from mutjax.weights.tokenizer import Tokenizer

torch.set_num_threads(1)  # tensors this small only lose time to threads


class Parts:
    def __init__(self, model, tmp_path, *settings):
        data = write_sums(tmp_path / "sums.jsonl")
        self.config = configure(model, data, tmp_path / "run", "train.dtype=float32", *settings)
        base, tokenizer = open_stored(model), Tokenizer(model)
        self.learner = make_learner(self.config, base, fingerprint(base.tensors), tokenizer)
        self.stepper = Stepper(self.learner, self.config.train.steps)
        self.feed = Feed(self.config, tokenizer, self.learner.supervisor)
        self.weights, self.frozen = (
            self.learner.load_trainable(base.tensors),
            self.learner.load_frozen(base.tensors),
        )
        self._gradients = jax.jit(self.stepper.gradients)

    def batch(self, step=0):
        return jax.device_get(self.feed.batch(step, self.stepper.abstract_batch))

    def gradients(self, batch):
        return jax.device_get(self._gradients(self.weights, self.frozen, batch))


def examples(batch):
    for row in zip(*(field.reshape(-1, field.shape[-1]) for field in batch), strict=True):
        for segment in range(1, Batch(*row).segment_ids.max() + 1):
            yield Batch(*(field[Batch(*row).segment_ids == segment] for field in row))


def torch_loss(model, batch, weights=None):
    """transformers' own loss, with each example alone."""
    total = 0
    for example in examples(batch):
        tokens = torch.tensor(example.tokens[None], dtype=torch.long)
        labels = tokens.where(torch.tensor(example.is_target[None] > 0), -100)
        output = torch.func.functional_call(model, weights or {}, (tokens,), {"labels": labels})
        total += output.loss * example.is_target.sum()
    return total / batch.is_target.sum()


def assert_same(actual, expected, tolerance=1e-4):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        limit = tolerance * np.abs(np.asarray(array)).max()
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=limit, err_msg=name)


@pytest.mark.parametrize("tied", [False, True])
def test_accumulated_packed_gradients_match_pytorch(tmp_path, tied):
    folder = save_tiny_llama(tmp_path / "model", tie_word_embeddings=tied)
    parts, model = Parts(folder, tmp_path, "train.weights=all", "train.microbatches=4"), oracle(folder)
    batch = parts.batch()
    assert len(set(batch.is_target.sum(axis=(1, 2)))) > 1  # or a mean of means would pass
    gradients, ours = parts.gradients(batch)
    (theirs := torch_loss(model, batch)).backward()
    assert ours.language == pytest.approx(theirs.item(), abs=1e-5)
    assert_same(gradients, {name: weight.grad for name, weight in model.named_parameters()})


def test_lora_gradients_match_pytorch_and_reach_nothing_else(tiny_folder, tmp_path):
    parts, model = (
        Parts(tiny_folder, tmp_path, "lora.targets=q_proj,down_proj", "lora.alpha=8"),
        oracle(tiny_folder),
    )
    assert len(parts.weights) == 2 * 2 * 2
    rng = np.random.default_rng(0)
    parts.weights = {
        name: rng.normal(0, 0.1, w.shape).astype(np.float32) for name, w in parts.weights.items()
    }
    adapters = {name: torch.tensor(weight, requires_grad=True) for name, weight in parts.weights.items()}
    merged = {
        name: weight + 8 / 4 * adapters[f"{name}.lora_up"] @ adapters[f"{name}.lora_down"]
        for name, weight in model.named_parameters()
        if f"{name}.lora_up" in adapters
    }
    torch_loss(model, parts.batch(), merged).backward()
    assert_same(parts.gradients(parts.batch())[0], {name: weight.grad for name, weight in adapters.items()})


def test_a_whole_run_matches_pytorchs_adamw(tiny_folder, tmp_path):
    settings = (
        "train.weights=all",
        "train.lr=1e-2",
        "train.weight_decay=0.5",
        "train.warmup=0.4",
        "train.steps=5",
    )
    parts, model = Parts(tiny_folder, tmp_path, *settings), oracle(tiny_folder)
    train(parts.config)

    groups = [
        {"params": [w for w in model.parameters() if w.ndim == rank], "weight_decay": decay}
        for rank, decay in ((1, 0), (2, 0.5))
    ]
    optimizer, theirs = torch.optim.AdamW(groups, betas=(0.9, 0.95)), []
    rates = [1e-2 / 3, 2e-2 / 3] + [1e-3 + 9e-3 * (1 + math.cos(math.pi * step / 3)) / 2 for step in range(3)]
    for step, rate in enumerate(rates):
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        (loss := torch_loss(model, parts.batch(step))).backward()
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0) > 1
        optimizer.step()
        theirs.append(loss.item())
    np.testing.assert_allclose(losses(parts.config.output), theirs, atol=1e-4)
    np.testing.assert_allclose(losses(parts.config.output, "lr"), rates, rtol=1e-5)
    assert_same(saved_weights(parts.config.output), model.state_dict(), 1e-3)


def test_with_a_calculator_packed_equals_unpacked_and_accumulated_equals_whole(tmp_path):
    folder = wire_calculator(save_tiny_llama(tmp_path / "model"))
    parts = Parts(folder, tmp_path, "train.weights=all", "mutation.start=auto")
    packed = parts.batch()
    alone = list(examples(packed))
    assert len(alone) > 16
    unpacked = Batch(
        *np.zeros((4, 4, 8, 32), np.int32)
    )  # four microbatches, with an example or none in a row
    for index, example in enumerate(alone):
        for field, values in zip(unpacked, example._replace(segment_ids=1), strict=True):
            field[(*divmod(index, 8), slice(len(example.tokens)))] = values

    (expected, expected_losses), (actual, actual_losses) = parts.gradients(packed), parts.gradients(unpacked)
    assert np.abs(expected["mutation.0.w_post"]).max() > 1e-3  # the display was lit
    assert expected_losses.keys > 0
    np.testing.assert_allclose(actual_losses, expected_losses, atol=1e-5)
    assert_same(actual, expected)

    # With the first digit of each sum wrong, and nothing else asked for, there is nothing to learn.
    first = (packed.is_target > 0) & (np.roll(packed.is_target, 1, axis=-1) == 0)
    one, two = (Tokenizer(folder).encode_piece(digit)[0] for digit in "12")
    wrong = np.where(first, np.where(packed.tokens == one, two, one), packed.tokens)
    losses = parts.gradients(packed._replace(tokens=wrong, is_target=np.int32(first)))[1]
    assert (expected_losses.contradicted, losses.contradicted, losses.language) == (0, first.sum(), 0)


def test_bfloat16_computes_over_float32_weights_that_small_steps_move(tiny_folder, tmp_path):
    parts = Parts(tiny_folder, tmp_path, "train.weights=all", "train.dtype=bfloat16", "train.lr=1e-5")
    before, batch = jax.tree.map(np.array, parts.weights), parts.batch()
    state, metrics = parts.stepper.step(parts.stepper.start(parts.weights), parts.frozen, batch)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state) if leaf.ndim} == {"float32"}
    assert np.all(state.weights["model.norm.weight"] != before["model.norm.weight"])

    (exact := torch_loss(model := oracle(tiny_folder), batch)).backward()
    assert 1e-5 < abs(metrics["loss"] - exact.item()) < 0.05
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
    assert metrics["gradient_norm"] == pytest.approx(norm, rel=0.05)


def test_a_batch_without_targets_has_zero_gradients(tiny_folder, tmp_path):
    parts = Parts(tiny_folder, tmp_path, "lora.targets=v_proj", "train.remat=false")
    gradients, ours = parts.gradients(jax.tree.map(np.zeros_like, parts.batch()))
    assert ours.language == 0
    assert not any(gradient.any() for gradient in gradients.values())


def test_rematerialisation_and_the_chunked_loss_save_memory(tmp_path):
    folder = save_tiny_llama(tmp_path / "model", num_hidden_layers=6, vocab_size=2048)

    def working_bytes(setting):
        parts = Parts(folder, tmp_path, "data.length=128", "lora.targets=v_proj", setting)
        step = parts.stepper.step.lower(parts.stepper.abstract_state, parts.frozen, parts.batch())
        return step.compile().memory_analysis().temp_size_in_bytes

    frugal = working_bytes("train.remat=true")
    assert frugal < 0.6 * working_bytes("train.remat=false")
    assert frugal < 0.6 * working_bytes("train.loss_chunk=128")


def test_the_norm_of_a_large_gradient_does_not_drift():
    gradient = np.random.default_rng(0).standard_normal((49152, 576), np.float32)
    exact = np.linalg.norm(gradient.astype(float))
    assert float(tuned_jit(global_norm)({"embedding": gradient})) == pytest.approx(exact, rel=1e-5)


def test_cross_entropy_is_finite_for_large_logits():
    loss, gradient = jax.value_and_grad(cross_entropy)(
        jnp.array([[1e4, -1e4]]), jnp.array([1]), jnp.array([1])
    )
    assert loss == 2e4
    np.testing.assert_array_equal(gradient, [[1, -1]])


@pytest.mark.parametrize(
    ("name", "middle", "end"), [("cosine", 0.55, 0.1), ("linear", 0.55, 0.1), ("constant", 1, 1)]
)
def test_schedules(name, middle, end):
    schedule = make_schedule(
        configure("m", "d", "o", "train.lr=1", "train.warmup=0.2", f"train.schedule={name}"), 20
    )
    np.testing.assert_allclose([schedule(step) for step in (0, 4, 12, 20)], [0.2, 1, middle, end], rtol=1e-5)
