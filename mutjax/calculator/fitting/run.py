"""Fits a calculator to a frozen model, and reports how well it works."""

import dataclasses
import functools
import itertools
import json
import logging
import time
from collections.abc import Iterator
from random import Random

import jax
import jax.numpy as jnp
import numpy as np

from mutjax.calculator.fitting import lessons, mix, phrasings
from mutjax.calculator.fitting.checks import accuracy, attempt, without_thinking
from mutjax.calculator.fitting.config import FitConfig
from mutjax.calculator.fitting.lessons import Fact, Lesson
from mutjax.calculator.fitting.mix import Labelled
from mutjax.calculator.fitting.observing import Sample, observe, opening_of, parts_of, sensed_layers
from mutjax.calculator.fitting.problems import FORMS
from mutjax.calculator.fitting.reader import Reader, fit_reader
from mutjax.calculator.fitting.senses import Probes, fit_probes
from mutjax.calculator.fitting.stages import Stages, with_progress
from mutjax.calculator.fitting.targets import foreseen_tokens, piece_shifts
from mutjax.calculator.fitting.writer import Writer, fit_writer
from mutjax.calculator.rule import Calculator
from mutjax.data.arithmetic import binary
from mutjax.evaluation.answers import opens_with
from mutjax.evaluation.firing import firings
from mutjax.evaluation.steps import reaches
from mutjax.files import write_whole
from mutjax.inference import LanguageModel
from mutjax.model import LlamaConfig
from mutjax.mutation import Mutation, Params, Site, lane_mask
from mutjax.training import hosts
from mutjax.training.config import RunConfig
from mutjax.training.origin import open_origin
from mutjax.training.output import claim_output
from mutjax.weights.mutations import fingerprint, has_mutation, load_mutation, write_mutation
from mutjax.weights.tensors import build_llama
from mutjax.weights.tokenizer import Tokenizer

log = logging.getLogger(__name__)

REPORT_FILE = "report.json"
_TOKENS_PER_DIGIT_GROUP = 400
_FIRING_TOKENS_PER_CHECK = 128


def fit_calculator(config: FitConfig) -> dict[str, float]:
    """Write the mutation and its report to `config.output`, and return the report.

    In a cluster the hosts share the model's passes, and each solves the same small problems.
    """
    hosts.join(config.cluster)
    started, stored = time.monotonic(), open_origin(config.model, config.output)
    model = build_llama(
        stored.config, stored.tensors, jnp.dtype(config.fit.dtype), config.mesh.if_asked_for()
    )
    base, identity = LanguageModel(model, Tokenizer(stored.folder)), fingerprint(stored.tensors)
    with claim_output(config, stored.folder, identity) as output:
        if hosts.on_any_host(not has_mutation(output)):
            mutation = fit_mutation(base, config)
            hosts.leader_does(
                lambda: write_mutation(output, mutation, base_model=config.model, base_fingerprint=identity)
            )
            log.info("Saved the mutation in %s after %.0f s", output, time.monotonic() - started)
        hosts.leader_does(Stages(output).drop)
        report = _check(dataclasses.replace(base, mutation=load_mutation(output, identity)), config)
        content = json.dumps(report, indent=1).encode() + b"\n"
        hosts.leader_does(lambda: write_whole(output / REPORT_FILE, content))
    return report


def refit(base: LanguageModel, run: RunConfig) -> Mutation:
    """A calculator for the model that `run` has trained."""
    mutation = fit_mutation(base, FitConfig.after(run))
    Stages(run.output).drop()
    return mutation


def fit_mutation(base: LanguageModel, config: FitConfig) -> Mutation:
    model, fit, shape = base.model, config.fit, base.model.config
    base, kept = without_thinking(base), Stages(config.output, by_all_hosts=model.mesh is not None).kept
    texts = (base.tokenizer.token_texts() + [""] * shape.vocab_size)[: shape.vocab_size]
    rule = Calculator.for_tokens(texts)
    shifts = piece_shifts(rule.pieces, texts, base.tokenizer.eos_ids)
    rule, length = dataclasses.replace(rule, pieces=tuple(shifts)), min(512, shape.max_position_embeddings)

    def read_keys() -> Reader:
        log.info("Gathering text, with some replies of the model's own")
        documents = _documents(base, rule, config)
        log.info("Fitting the reader on %d tokens", sum(len(document.tokens) for document in documents))
        return fit_reader(
            model,
            mix.pack(documents, length),
            jax.random.key(config.seed),
            chords=len(rule.chords),
            depth=fit.depth,
            lanes=fit.read_lanes,
            steps=config.train.steps or fit.reader_steps,
            batch_size=config.train.batch_size,
        )

    reader = Reader(*kept("reader", read_keys))
    (written,) = kept("lessons", lambda: [json.dumps(_lessons(base, config)).encode()])
    taught = [Lesson(text, [*itertools.starmap(Fact, facts)]) for text, facts in json.loads(written.item())]
    parts = list(parts_of(base.tokenizer, taught, lessons.template_openings(base), length))
    observed = functools.partial(observe, model, groups=foreseen_tokens(texts), length=length)
    sample = Sample.joined(
        [
            Sample(*kept(f"sample-{number}", functools.partial(observed, part)))
            for number, part in with_progress("Reading the middle layers", list(enumerate(parts)))
        ]
    )
    log.info("Fitting the senses and the writer")
    moves, size = np.stack(list(shifts.values())), float(np.median(sample.sizes))
    writer = fit_writer(model, moves, sample.next_tokens, size, fit.lanes_to_write(len(moves)))
    return _join(rule, reader, fit_probes(sample, fit.sense_lanes), writer, shape)


def _lessons(base: LanguageModel, config: FitConfig) -> list[Lesson]:
    fit, rng = config.fit, Random(config.seed)
    solutions = [
        list(mix.public_text(rng, name, config.data.dir)) for name in fit.corpora if name != "wikitext"
    ]
    problems = [text.partition("\n")[0] for texts in solutions for text in texts[:1000] if len(text) < 500]
    openings = [problem.partition(". ")[0] + ".\n" for problem in problems] or ["Here is some working.\n"]

    frame = base.chat_prompt if base.tokenizer.has_chat_template else "{}\n".format
    asked = [frame(problem) for problem in rng.sample(problems, min(len(problems), 4 * fit.replies))]

    def public(texts: list[str]) -> Iterator[Lesson]:
        """Mostly without the question, which is long and has no `=`."""
        for question, _, solution in (text.partition("\n") for text in texts):
            lesson = lessons.worked(rng.choice([frame(question), f"{question}\n", "", "", "", ""]) + solution)
            if len(lesson.facts) > 2:
                yield lesson

    sources = [
        (lessons.statements(rng, openings), 8),
        (lessons.conversations(rng, base, problems), 12),
        (lessons.workings(rng, asked or [""]), 2),
        *((public(texts), 2) for texts in solutions),
    ]
    total, chosen = sum(share for _, share in sources), list[Lesson]()
    shared = lessons.template_openings(base)
    for source, share in sources:
        room = fit.sense_tokens * share / total
        while room > 0 and (lesson := next(source, None)):
            chosen.append(lesson)
            ids = base.tokenizer.encode(lesson.text)
            room -= len(ids) - len(opening_of(ids, shared))
    log.info("Letting the model write its own working")
    prompts = sorted(asked, key=len)[: fit.replies]
    replies = base.generate(prompts, max_new_tokens=160, batch_size=64)
    chosen += [lessons.worked(prompt + reply.text) for prompt, reply in zip(prompts, replies, strict=True)]
    chosen += lessons.continued(rng, base, chosen, fit.continuations)
    return rng.sample(chosen, len(chosen))


def _documents(base: LanguageModel, rule: Calculator, config: FitConfig) -> list[Labelled]:
    """Running text and drills on the vocabulary, in random order."""
    fit, rng = config.fit, Random(config.seed)
    public = {name: mix.public_text(rng, name, config.data.dir) for name in fit.corpora}
    sources = [
        (mix.solved_problems(rng, fit.digits), 6),
        (mix.known_words(rng), 7),
        (mix.python_source(rng), 1.5),
        ((lesson.text for lesson in lessons.workings(rng)), 1),
        ((lesson.text for lesson in lessons.statements(rng, [""])), 1),
        *((texts, 5 if name == "gsm8k" else 1.5) for name, texts in public.items()),
        (_conversations(base, rng, config), 2),
    ]
    total = sum(share for _, share in sources)
    texts = [
        document
        for source, share in sources
        for document in mix.take(mix.label(rule, base.tokenizer, source), fit.tokens * share / total)
    ]
    passes = (
        mix.shuffled_vocabulary(rng, rule, base.tokenizer, per_chord=32) for _ in range(fit.vocabulary_passes)
    )
    drills = list(itertools.chain(*passes))
    if rule.digit_group > 1:  # a thousand digit tokens are each too rare in running text
        sums = mix.label(rule, base.tokenizer, mix.plain_sums(rng, fit.digits))
        drills += mix.take(sums, _TOKENS_PER_DIGIT_GROUP * 10**rule.digit_group)
    return rng.sample(texts + drills, len(texts) + len(drills))


def _conversations(base: LanguageModel, rng: Random, config: FitConfig) -> Iterator[str]:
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
        if chats:
            yield base.tokenizer.render_chat(turns, open_reply=False, **base.template_options)
        else:
            yield f"{frame(question)} {answer}"


def _join(rule: Calculator, reader: Reader, probes: Probes, writer: Writer, shape: LlamaConfig) -> Mutation:
    depth, hidden = shape.num_hidden_layers, shape.intermediate_size
    early, deep = [int(layer) for layer in reader.layers], sensed_layers(depth)
    lanes = [
        reader.lanes,
        len(early) * hidden + probes.lanes,
        (len(early) + len(deep)) * hidden + writer.lanes,
    ]
    layers, bias = (*early, *deep, depth - 1), np.concatenate([reader.bias, probes.bias])
    arrays = {"w_pre": reader.weight, "b_pre": bias, "w_post": writer.weight, "w_deep": probes.weight}
    params = Params(rule, **jax.device_put(arrays), scale=jnp.asarray(writer.scale))
    return Mutation((Site(layers, lane_mask(len(layers) * hidden, np.concatenate(lanes)), params),))


def _check(lm: LanguageModel, config: FitConfig) -> dict[str, float]:
    """Longer operands, other phrasings and other code than the fit saw."""
    log.info("Checking on held-out text")
    rng, count = Random(f"held out {config.seed}"), config.fit.checks
    expressions = [binary(rng, 12) for _ in range(count)]
    expressions = [problem._replace(expression=f"{problem.expression} =") for problem in expressions]
    forms = itertools.islice(itertools.cycle(FORMS), count)
    phrased = [phrasings.statement(rng, form, phrasings.HELD_OUT, 4) for form in forms]
    fired, tokens = firings(lm, mix.python_source(rng, held_out=True), count * _FIRING_TOKENS_PER_CHECK)
    attempts = attempt(lm, expressions + phrased, is_right=reaches)  # together, to compile once
    return {
        "problems": count,
        "accuracy": sum(opens_with(reply, answer) for (_, answer), reply, _ in attempts[:count]) / count,
        "base_accuracy": accuracy(attempt(dataclasses.replace(lm, mutation=None), expressions)),
        "phrasing_accuracy": accuracy(attempts[count:]),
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
