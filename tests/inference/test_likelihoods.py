"""`score`, and the samples and log-probabilities of `generate`."""

import numpy as np
import pytest
from scipy.special import log_softmax
from tiny import oracle_logits

import mutjax
from mutjax import MutjaxError
from mutjax.inference import prefilling


@pytest.fixture(scope="module")
def lm(tiny_folder):
    return mutjax.load(tiny_folder, mutation=None, dtype="float32")


def test_scores_are_transformers_log_probabilities(lm, tiny_folder):
    prompts, continuations = ["a", "Hello", "x" * 70, "", "q"], ["bc", " there", "yz", "first", ""]
    for prompt, continuation, scores in zip(
        prompts, continuations, lm.score(prompts, continuations), strict=True
    ):
        ids = lm.tokenizer.encode(prompt + continuation)
        theirs = log_softmax(oracle_logits(tiny_folder, [ids])[0], axis=1)[np.arange(len(ids) - 1), ids[1:]]
        np.testing.assert_allclose(scores, theirs[len(prompt) :], atol=1e-4)
    np.testing.assert_allclose(lm.score("a", "bc"), lm.score("a", ["bc", "d", "e", "f"])[0], atol=1e-5)


def test_n_samples_come_from_one_prefill_with_the_log_probabilities_that_score_gives(lm, monkeypatch):
    reads, read = [], prefilling.read
    monkeypatch.setattr(prefilling, "read", lambda *given: reads.append(given[2]) or read(*given))
    options = {"max_new_tokens": 12, "temperature": 0.8, "top_k": 20, "seed": 0}
    samples = lm.generate("Hello", n=4, logprobs=True, **options)
    assert reads == [[lm.tokenizer.encode("Hello")]]
    assert len({out.text for out in samples}) == 4
    for out, scores in zip(samples, lm.score("Hello", [out.tokens for out in samples]), strict=True):
        np.testing.assert_allclose(out.logprobs, scores, atol=1e-4)

    first, second = lm.generate(["Hello", "Bye"], n=2, **options)
    assert [out.tokens for out in first] == [out.tokens for out in samples[:2]]
    assert len(second) == 2 and second[0].logprobs is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lm: lm.score(["a", "b"], ["c"]), "2 prompts but 1 continuations"),
        (lambda lm: lm.score(["a"], "c"), "list of continuations"),
        (lambda lm: lm.score("a", ["b", None]), "prompt 2: a continuation must be"),
        (lambda lm: lm.score("a", [[999]]), "from 0 to 263"),
        (lambda lm: lm.score("a", "x" * 600), "context of 512"),
        (lambda lm: lm.score("a", "b", batch_size=0), "batch_size must be"),
        (lambda lm: lm.generate("a", n=0), "n must be"),
        (lambda lm: lm.generate("a", logprobs=5), "True or False"),
        (lambda lm: lm.generate("a", logprobs=True, tool=str), "tool's tokens"),
        (lambda lm: lm.stream("a", n=2), "use generate"),
    ],
)
def test_mistakes_are_named(lm, call, message):
    with pytest.raises(MutjaxError, match=message):
        call(lm)
