"""Tokenised examples, kept on disk."""

import hashlib
import logging
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import datasets
import numpy as np

from mutjax.data.examples import Example, Tokenizer, blamed_on, render
from mutjax.data.rows import Row
from mutjax.errors import MutjaxError

log = logging.getLogger(__name__)

# From a text and its tokens' spans to the key that each token presses.
Labeller = Callable[[str, list[tuple[int, int]]], np.ndarray]

_COLUMNS = {"tokens": "int32", "is_target": "bool", "keys": "int32"}


@dataclass(frozen=True)
class Corpus:
    table: datasets.Dataset  # memory-mapped
    members: np.ndarray  # the rows of the table that belong to this corpus
    lengths: np.ndarray  # of every row of the table
    prompts: np.ndarray  # a hash of every row's prompt
    digest: str  # of all tokens and targets
    skipped: dict[str, int]  # rows, by reason

    def hold_out(self, count: int) -> tuple["Corpus", "Corpus"]:
        """The rest, and the examples of up to `count` prompts. No prompt is on both sides."""
        distinct = np.unique(self.prompts)
        held = np.isin(self.prompts, distinct[: min(count, len(distinct) // 20)])
        return replace(self, members=np.flatnonzero(~held)), replace(self, members=np.flatnonzero(held))


def tokenise(
    rows: Iterable[Row], tokenizer: Tokenizer, length: int, labeller: Labeller | None = None
) -> Corpus:
    """Rows that are empty or longer than `length` are left out, and the log says how many and where."""
    lengths, prompts, digest = array("i"), array("q"), hashlib.sha256()
    skipped: Counter[str] = Counter()
    first_skipped: dict[str, str] = {}

    def records() -> Iterator[dict[str, np.ndarray]]:
        for row in rows:
            example = render(row, tokenizer, length)
            with blamed_on(row):
                record = example and _encode(example, tokenizer, length, labeller)
            if example is None or not record or not record["is_target"].any():
                reason = "too_long" if example and not record else "empty"
                skipped[reason] += 1
                first_skipped.setdefault(reason, row.where)
                continue
            prompt = example.text[: example.answers[0][0]] or example.text
            prompts.frombytes(hashlib.blake2b(prompt.encode(), digest_size=8).digest())
            lengths.append(len(record["tokens"]))
            digest.update(lengths[-1:].tobytes() + record["tokens"].tobytes() + record["is_target"].tobytes())
            yield record
        if not lengths:
            raise MutjaxError(
                f"the data has no usable row ({skipped['empty']} empty, {skipped['too_long']} over "
                f"data.length={length} tokens): check the file, or raise data.length"
            )

    table = _store(records)
    for reason, count in skipped.items():
        fault = "empty" if reason == "empty" else f"over data.length={length} tokens"
        log.warning("Skipped rows that are %s: %d, the first at %s", fault, count, first_skipped[reason])
    members = np.arange(len(lengths))
    return Corpus(
        table, members, np.array(lengths), np.array(prompts), digest.hexdigest()[:32], dict(skipped)
    )


def _encode(
    example: Example, tokenizer: Tokenizer, length: int, labeller: Labeller | None
) -> dict[str, np.ndarray] | None:
    if not example.answers:
        return None
    tokens, offsets = tokenizer.encode_with_offsets(example.text)
    if len(tokens) > length:
        return None
    starts, ends = np.array(offsets).T
    answer_starts, answer_ends = np.array(example.answers).T
    begun, over = answer_starts.searchsorted(ends), answer_ends.searchsorted(starts, side="right")
    is_target = begun > over  # the token overlaps an answer
    is_target[0] = False  # nothing comes before it, except another example
    keys = labeller(example.text, offsets) if labeller else np.zeros(len(tokens))
    return {"tokens": np.array(tokens, np.int32), "is_target": is_target, "keys": keys.astype(np.int32)}


def _store(records: Callable[[], Iterator[dict[str, np.ndarray]]]) -> datasets.Dataset:
    features = datasets.Features({key: datasets.List(datasets.Value(kind)) for key, kind in _COLUMNS.items()})
    # The mapping outlives the files, so no copy of the user's data stays behind.
    with tempfile.TemporaryDirectory(prefix="mutjax-", ignore_cleanup_errors=True) as scratch:
        try:
            table = datasets.Dataset.from_generator(records, features, scratch, fingerprint="examples")
        except datasets.exceptions.DatasetGenerationError as error:
            raise error.__cause__ or error from None
    return table.with_format("numpy")
