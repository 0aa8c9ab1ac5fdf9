"""Replays real replies through R with true keys and Llama 3's tokens, and counts what it would overrule.

    python scripts/replay_replies.py DATA_DIR [--file replies/gsm8k.jsonl] [--model Llama]

No model runs. The senses of the next token are the written token's, and no other sense fires.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

import jax
import numpy as np
import typer
from small_llama3 import llama3_tokenizer

from mutjax.calculator import Calculator
from mutjax.calculator.display.offers import LIFT
from mutjax.calculator.display.pieces import spell
from mutjax.calculator.fitting.targets import NEXT_SENSES, foreseen_tokens, piece_shifts
from mutjax.evaluation.steps import judge
from mutjax.weights.tokenizer import Tokenizer

CHUNK, SAMPLED = 64, 100
HEADER = "<|start_header_id|>{}<|end_header_id|>\n\n"
TURNS = HEADER.format("user") + "{}<|eot_id|>" + HEADER.format("assistant")


class Replayer:
    def __init__(self, tokenizer: Tokenizer) -> None:
        texts = tokenizer.token_texts()
        self.tokenizer, self.rule, self.foreseen = (
            tokenizer,
            Calculator.for_tokens(texts),
            foreseen_tokens(texts),
        )
        shifts = piece_shifts(self.rule.pieces, texts, tokenizer.eos_ids)
        self.shifts = np.stack(
            [shifts.get(piece, np.zeros(len(texts), np.float32)) for piece in self.rule.pieces]
        )
        self.run, self.fresh = jax.jit(self.rule), self.rule.init_state(1)

    def overruled(self, text: str) -> Iterator[tuple[int, str]]:
        """Where each token that R forbids begins, and the result that it stands by."""
        ids, spans = self.tokenizer.encode_with_offsets(text)
        reading = np.full((len(ids) + -len(ids) % CHUNK, self.rule.widths(0)[0]), -20, np.float32)
        reading[np.arange(len(ids)), self.rule.labels(text, spans)] = 20
        reading[: len(ids) - 1, len(self.rule.chords) + np.array(NEXT_SENSES)] += (
            40 * self.foreseen[:, ids[1:]].T
        )
        state, real = self.fresh, np.int32(np.arange(len(reading)) < len(ids) - 1)
        for start in range(0, len(ids), CHUNK):
            weights, state, trace = self.run(
                reading[None, start : start + CHUNK], state, real[None, start : start + CHUNK]
            )
            for at, row in enumerate(np.asarray(weights[0])):
                if (lit := np.flatnonzero(row)).size:
                    moved = row[lit] @ self.shifts[lit]
                    if moved[ids[start + at + 1]] < moved.max() - LIFT / 2:
                        readout = jax.tree.map(lambda leaf, at=at: np.asarray(leaf)[0, at], trace.readout)
                        yield spans[start + at + 1][0], "-" * int(readout.negative) + spell(readout.text)


def main(data_dir: Path, file: str = "replies/gsm8k.jsonl", model: str = "Llama", every: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        llama3_tokenizer(data_dir / "llama3/tokenizer.model").save_pretrained(folder)
        replayer = Replayer(Tokenizer(Path(folder)))
    rows = [json.loads(line) for line in (data_dir / file).read_text(encoding="utf-8").splitlines()]
    steps, forbidden, cases = Counter[str](), Counter[str](), []
    for row in [row for row in rows if model in row["model"]][::every]:
        opening = TURNS.format(row["question"])
        text = opening + row["text"] + "\n"
        signs = [sign.start() for sign in re.compile("=").finditer(text, len(opening))]
        verdicts = {at: judge(text[:at], text[at + 1 :]) for at in signs}
        steps.update(verdicts.values())
        seen = set()
        for at, result in replayer.overruled(text):
            sign = text.rfind("=", max(at - 24, len(opening)), at)
            if at > len(opening) and (sign, result) not in seen:
                seen.add((sign, result))
                forbidden[verdict := verdicts.get(sign, "no equals sign")] += 1
                false = sign >= 0 and judge(text[:sign], f" {result}\n") == "slip"
                cases.append((verdict, false, text[max(at - 90, 0) : at], text[at : at + 24], result))
    sampled = Random(0).sample(cases, min(SAMPLED, len(cases)))
    for case in sorted(sampled):
        print("{}, false={}: {!r} | {!r} -> {}".format(*case), file=sys.stderr)
    figures = {"steps": steps, "forbidden": forbidden, "sound_forbidden": forbidden["sound"] / steps["sound"]}
    print(
        json.dumps(
            figures | {"sampled": len(sampled), "false_by_the_checker": sum(case[1] for case in sampled)}
        )
    )


if __name__ == "__main__":
    typer.run(main)
