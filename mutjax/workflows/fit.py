"""Fits a calculator to a frozen model, and reports how well it works."""

import dataclasses
import itertools
import json
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import jax
import jax.numpy as jnp
import numpy as np

from mutjax.data.arithmetic import binary
from mutjax.data.calculator import blank_calculator, mix, phrasings
from mutjax.data.calculator.mix import Labelled
from mutjax.data.calculator.problems import FORMS
from mutjax.data.calculator.targets import allowed_tokens, practice_places
from mutjax.evaluation.calculator import accuracy, attempt, firings
from mutjax.inference import LanguageModel
from mutjax.mutation import Calculator, Mutation, Params, Site, lane_mask
from mutjax.training.calculator.reader import Reader, fit_reader
from mutjax.training.calculator.writer import Writer, fit_writer, hidden_states
from mutjax.training.config import RunConfig
from mutjax.training.output import claim_output
from mutjax.weights.loading import open_model
from mutjax.weights.mutations import has_mutation, load_mutation, save_mutation
from mutjax.weights.tokenizer import Tokenizer

log = logging.getLogger(__name__)

REPORT_FILE = "report.json"
_READER_FILE = "reader.npz"  # kept until the mutation is whole, so that an interrupted fit resumes
_READER_BATCH = 512  # tokens
_TOKENS_PER_DIGIT_GROUP = 400
_WRITER_TOKENS = 16_000
_FIRING_TOKENS_PER_CHECK = 256


def fit_calculator(config: RunConfig) -> dict[str, float]:
    """Write the mutation and its report to `config.output`, and return the report."""
    started = time.monotonic()
    model, model_folder, fingerprint = open_model(config.model, jnp.dtype(config.fit.dtype))
    base = LanguageModel(model, Tokenizer(model_folder))
    with claim_output(config, model_folder, fingerprint) as output:
        if not has_mutation(output):
            mutation = _fit(base, config, output / _READER_FILE)
            save_mutation(output, mutation, base_model=config.model, base_fingerprint=fingerprint)
            log.info("Saved the mutation in %s after %.0f s", output, time.monotonic() - started)
        (output / _READER_FILE).unlink(missing_ok=True)
        report = _check(dataclasses.replace(base, mutation=load_mutation(output, fingerprint)), config)
        (output / REPORT_FILE).write_text(json.dumps(report, indent=1) + "\n")
    return report


def _fit(base: LanguageModel, config: RunConfig, reader_file: Path) -> Mutation:
    model, fit, train = base.model, config.fit, config.train
    rule = blank_calculator(base.tokenizer)
    allowed = allowed_tokens(rule, base.tokenizer, model.config.vocab_size)
    reader_key, writer_key = jax.random.split(jax.random.key(config.seed))
    length = min(512, model.config.max_position_embeddings)
    texts, drills = _documents(base, rule, config)

    if not reader_file.exists():
        documents = Random(config.seed).sample(texts + drills, len(texts) + len(drills))
        log.info("Fitting the reader on %d tokens", sum(len(document.tokens) for document in documents))
        reader = fit_reader(
            model,
            mix.pack(documents, length),
            reader_key,
            chords=len(rule.chords),
            depth=fit.depth,
            lanes=fit.read_lanes,
            steps=train.steps or fit.reader_steps,
            batch_size=train.batch_size if "batch_size" in train.model_fields_set else _READER_BATCH,
        )
        np.savez(partial := reader_file.with_suffix(".partial.npz"), *reader)
        partial.replace(reader_file)
    with np.load(reader_file) as saved:
        layers, *arrays = saved.values()
    reader = Reader(tuple(layers.tolist()), *arrays)

    log.info("Fitting the writer")
    equals = [index for index, chord in enumerate(rule.chords) if chord.endswith("EQUALS")]
    worked = (text for text in texts if np.isin(text.labels, equals).mean() > 0.02)
    tokens, labels, segment_ids = mix.pack(mix.take(worked, _WRITER_TOKENS), length)
    hidden = np.concatenate(
        [hidden_states(model, *row) for row in zip(tokens[:, None], segment_ids[:, None], strict=True)]
    )
    places = practice_places(rule, labels, segment_ids)
    writer = fit_writer(
        model,
        hidden.reshape(tokens.size, -1),
        allowed,
        places,
        writer_key,
        lanes=fit.write_lanes,
        steps=train.steps or fit.writer_steps * rule.digit_group**2,
    )
    return _join(rule, reader, writer, model.config.num_hidden_layers - 1, model.config.intermediate_size)


def _documents(
    base: LanguageModel, rule: Calculator, config: RunConfig
) -> tuple[list[Labelled], list[Labelled]]:
    """Running text in random order, and drills on the vocabulary."""
    fit, rng = config.fit, Random(config.seed)
    public = {name: mix.public_text(rng, name, config.data.dir) for name in fit.corpora}
    sources = [
        (mix.solved_problems(rng, fit.digits), 4),
        (mix.known_words(rng), 7),
        (mix.python_source(rng), 2),
        *((texts, 6 if name == "gsm8k" else 2) for name, texts in public.items()),
        (_conversations(base, rng, config), 2),
    ]
    total = sum(share for _, share in sources)
    texts = [
        document
        for source, share in sources
        for document in mix.take(mix.label(rule, base.tokenizer, source), fit.tokens * share / total)
    ]
    rng.shuffle(texts)
    passes = (
        mix.shuffled_vocabulary(rng, rule, base.tokenizer, per_chord=32) for _ in range(fit.vocabulary_passes)
    )
    drills = list(itertools.chain(*passes))
    if rule.digit_group > 1:  # a thousand digit tokens are each too rare in running text
        sums = mix.label(rule, base.tokenizer, mix.plain_sums(rng, fit.digits))
        drills += mix.take(sums, _TOKENS_PER_DIGIT_GROUP * 10**rule.digit_group)
    return texts, drills


def _conversations(base: LanguageModel, rng: Random, config: RunConfig) -> Iterator[str]:
    """Questions with the model's own replies, then questions with their answers."""
    questions, chats = mix.questions(rng, config.fit.digits), base.tokenizer.has_chat_template
    frame = base.chat_prompt if chats else "Q: {}\nA:".format
    prompts = [frame(question.expression) for question in itertools.islice(questions, config.fit.replies)]
    replies = base.generate(prompts, max_new_tokens=80, temperature=0.7, seed=config.seed, batch_size=64)
    yield from (prompt + reply.text for prompt, reply in zip(prompts, replies, strict=True))
    for question, answer in questions:
        turns = [{"role": "system", "content": "Help."}][: rng.randrange(2)]
        turns += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
        ] * rng.randint(1, 2)
        yield base.tokenizer.render_chat(turns, open_reply=False) if chats else f"{frame(question)} {answer}"


def _join(rule: Calculator, reader: Reader, writer: Writer, last_layer: int, hidden: int) -> Mutation:
    layers = (*reader.layers, last_layer)
    mask = lane_mask(
        len(layers) * hidden, np.concatenate([reader.lanes, len(reader.layers) * hidden + writer.lanes])
    )
    params = Params(rule, reader.weight, reader.bias, writer.weight, scale=writer.scale)
    return Mutation((Site(layers, mask, params),))


def _check(lm: LanguageModel, config: RunConfig) -> dict[str, float]:
    """Longer operands, other phrasings and other code than the fit saw."""
    log.info("Checking on held-out text")
    rng, count = Random(f"held out {config.seed}"), config.fit.checks
    expressions = [binary(rng, 12) for _ in range(count)]
    expressions = [problem._replace(expression=f"{problem.expression} =") for problem in expressions]
    forms = itertools.islice(itertools.cycle(FORMS), count)
    phrased = [phrasings.statement(rng, form, phrasings.HELD_OUT, 4) for form in forms]
    fired, tokens = firings(lm, mix.python_source(rng, held_out=True), count * _FIRING_TOKENS_PER_CHECK)
    return {
        "problems": count,
        "accuracy": accuracy(attempt(lm, expressions)),
        "base_accuracy": accuracy(attempt(dataclasses.replace(lm, mutation=None), expressions)),
        "phrasing_accuracy": accuracy(attempt(lm, phrased)),
        "false_firings": len(fired),
        "firing_tokens": tokens,
    }


def describe_report(report: dict[str, float]) -> str:
    return (
        "Held-out accuracy on {problems} problems of 1 to 12 digits: {accuracy:.1%} "
        "(base model: {base_accuracy:.1%})\n"
        "Held-out accuracy on {problems} new phrasings: {phrasing_accuracy:.1%}\n"
        "False firing: {false_firings} in {firing_tokens:,} tokens of Python source"
    ).format(**report)
