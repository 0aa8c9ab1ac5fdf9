"""The benchmark's work, done with transformers. Run alone, it is the rival of `mutjax generate`:

python scripts/benchmarks/rival.py MODEL DTYPE PROMPT
"""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
import transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Rival:
    def __init__(self, model: str, dtype: str, compiled: bool = False) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token
        self.model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype).to(DEVICE)
        self.compiled = compiled

    def generate(
        self, prompts: Sequence[str], tokens: int, batch_size: int = 64, **options: Any
    ) -> list[str]:
        """Greedy, in batches of similar length. With a static cache, `generate` compiles its step."""
        prompts, replies = sorted(prompts, key=len), []
        options |= {"max_new_tokens": tokens, "do_sample": False, "pad_token_id": self.tokenizer.pad_token_id}
        options |= {"use_cache": True}  # SmolLM3's config turns it off
        options |= {"cache_implementation": "static"} if self.compiled else {}
        for start in range(0, len(prompts), batch_size):
            inputs = self.tokenizer(prompts[start : start + batch_size], return_tensors="pt", padding=True)
            outputs = self.model.generate(**inputs.to(DEVICE), **options)
            replies += self.tokenizer.batch_decode(outputs[:, inputs.input_ids.shape[1] :])
        return replies


def fine_tune(
    model: str, dtype: str, batches: Iterable[list[tuple[list[int], list[int]]]]
) -> Iterator[tuple[int, float]]:
    """Target tokens and seconds for each padded batch of (ids, labels). Weights and AdamW are float32."""
    network = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="float32").to(DEVICE).train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)
    for batch in batches:
        started = time.perf_counter()
        ids, labels = (
            torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, part)), True, padding).to(DEVICE)
            for part, padding in zip(zip(*batch, strict=True), (0, -100), strict=True)
        )
        # Padding on the right needs no mask, which leaves transformers its fastest attention.
        with torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16"):
            network(ids, labels=labels, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield int((labels >= 0).sum()), time.perf_counter() - started


if __name__ == "__main__":
    print(Rival(*sys.argv[1:3]).generate(sys.argv[3:], 64)[0])
