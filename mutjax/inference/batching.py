"""Drives decoding from the host. A row that finishes goes to the next prompt at once."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from mutjax.inference import drafting, prefilling, shapes
from mutjax.inference.decoding import MAX_STEPS, Programs, Rows, Steps, Until
from mutjax.inference.replies import Options, Reply
from mutjax.inference.sampling import Sampling
from mutjax.model import Cache
from mutjax.mutation.hooks import Drafts
from mutjax.weights.tokenizer import Tokenizer

_STEPS_BETWEEN_STOP_CHECKS = 4
_NEVER = 2**30

Job = tuple[Reply, np.ndarray]  # with its random key


def run_replies(
    programs: Programs, tokenizer: Tokenizer, replies: Sequence[Reply], options: Options, streaming: bool
) -> Iterator[None]:
    """Generate until every reply is finished, yielding whenever they have grown."""
    jobs = [job for job in zip(replies, _random_keys(replies, options.seed), strict=True) if job[0].room]
    steps = 1 if streaming or options.tool else _STEPS_BETWEEN_STOP_CHECKS if options.stop else MAX_STEPS
    for wave in _waves(jobs, options.batch_size, programs.slots_worth_a_pass):
        batch = _Batch(programs, tokenizer, wave, options)
        while batch.live or batch.waiting:
            batch.refill()
            batch.shrink()
            batch.advance(steps)
            yield
        del batch  # frees its cache before the next is made


def _waves(jobs: list[Job], rows: int, spare_slots: float) -> Iterator[list[Job]]:
    """Shortest first. Rows are all as long as the longest, so a far longer prompt starts a new batch."""
    wave = list[Job]()
    for job in sorted(jobs, key=lambda job: job[0].length):
        needs = [shapes.slots(reply.length, reply.room) for reply, _ in [*wave[-rows:], job][-rows:]]
        if len(needs) * needs[-1] - sum(needs) > max(sum(needs), spare_slots):
            yield wave
            wave = []
        wave.append(job)
    if wave:
        yield wave


def _random_keys(replies: Sequence[Reply], seed: int | None) -> Iterator[np.ndarray]:
    """A key for each reply, whatever its neighbours. Repeats of one prompt get different keys."""
    seen = Counter[tuple[int, ...]]()
    for reply in replies:
        seen[prompt := tuple(reply.prompt)] += 1
        yield np.random.SeedSequence([seed or 0, seen[prompt], *prompt]).generate_state(2)


class _Batch:
    def __init__(self, programs: Programs, tokenizer: Tokenizer, jobs: list[Job], options: Options) -> None:
        self.programs, self.tokenizer = programs, tokenizer
        self.size = min(shapes.bucket(len(jobs), 1), options.batch_size)
        vocabulary = programs.model.config.vocab_size
        top_k = int(min(options.top_k or vocabulary, vocabulary))
        self.sampling = Sampling(float(options.temperature), top_k, float(options.top_p))
        rule, greedy_alone = (
            programs.mutation and programs.mutation.rule,
            self.size == 1 and not options.temperature,
        )
        self.drafter = rule if isinstance(rule, Drafts) and greedy_alone and not options.tool else None

        self.waiting, self.live = deque(jobs), dict[int, Reply]()  # by row
        self.keys = np.zeros((self.size, 2), np.uint32)
        first = [reply for reply, _ in jobs[: self.size]]
        self.cache = programs.empty_cache(self.size, self._capacity(first))
        prompts = [reply.prompt[:-1] for reply, _ in jobs]
        group = min(self.size, shapes.tuning().prompts_at_once)
        self.prefilled = prefilling.read_in_groups(programs, prompts, group)
        if len(jobs) <= group == self.size and prefilling.read_well_together(programs, prompts, group):
            # One group is the whole job, so it can be read in place.
            self.cache = prefilling.read(programs, self.cache, prompts, drafting=bool(self.drafter))
            for row in range(len(jobs)):
                self.live[row], self.keys[row] = self.waiting.popleft()

    def _capacity(self, replies: Sequence[Reply]) -> int:
        return max(shapes.capacity(self.size, shapes.slots(reply.length, reply.room)) for reply in replies)

    def refill(self) -> None:
        for row in [row for row in range(self.size) if row not in self.live][: len(self.waiting)]:
            self.live[row], self.keys[row] = self.waiting.popleft()
            source, source_row = next(self.prefilled)
            self._make_room()
            self.cache = Cache.with_row(self.cache, row, source, source_row, self.programs.model.mesh)

    def shrink(self) -> None:
        """Drop finished rows, once that halves the batch."""
        size, room = shapes.bucket(len(self.live), 1), max(reply.room for reply in self.live.values())
        if 2 * size <= self.size and self.programs.worth_a_shape((self.size - size) * shapes.slots(0, room)):
            rows = np.resize(list(self.live), size).tolist()
            self.cache, self.keys = self.programs.only_rows(self.cache, rows), self.keys[rows]
            self.size, self.live = size, dict(enumerate(self.live.values()))

    def advance(self, steps: int) -> None:
        self._make_room()
        # Taken afresh from the replies, since a stop string or a tool may have overruled the device.
        tokens, remaining = np.zeros((2, self.size), np.int32)
        for row, reply in self.live.items():
            tokens[row], remaining[row] = reply.last_token, reply.room
        until = Until(
            steps=min(steps, self._free_slots()),
            live_below=len(self.live) if self.waiting else 1,
            draft_length=shapes.tuning().least_draft if self.drafter else _NEVER,
        )
        eos_ids = np.array(self.tokenizer.eos_ids, int)
        self.cache, rows, made = self.programs.decode(
            self.cache, Rows(tokens, remaining, self.keys), self.sampling, eos_ids, until
        )
        self.keys[:], made = jax.device_get((rows.key, made))
        self._hand_out(made)
        if self.drafter:
            self._follow_draft(self.drafter, made)
        self.live = {row: reply for row, reply in self.live.items() if reply.room}

    def _make_room(self) -> None:
        if self._free_slots() <= 0:
            self.cache = self.programs.grown(self.cache, self._capacity(list(self.live.values())))

    def _free_slots(self) -> int:
        return self.cache.capacity - max(reply.length - 1 for reply in self.live.values())

    def _hand_out(self, steps: Steps) -> None:
        for step, row in np.argwhere(steps.live):
            if (reply := self.live[row]).room:
                if steps.notable[step, row]:
                    reply.note(_trace_at(steps, step, row))
                reply.add(int(steps.tokens[step, row]))

    def _follow_draft(self, drafter: Drafts, steps: Steps) -> None:
        reply, last = self.live[0], int(steps.live.sum()) - 1
        text = drafter.draft(_trace_at(steps, last, 0))
        draft = self.tokenizer.encode_piece(text)[: min(reply.room, self._free_slots())] if text else []
        if len(draft) >= shapes.tuning().least_draft and draft[0] == reply.last_token:
            self.cache, tokens = drafting.check(self.programs, self.cache, draft)
            for token in tokens:
                if reply.room:
                    reply.add(token)


def _trace_at(steps: Steps, step: int, row: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[step, row].copy(), steps.traces)
