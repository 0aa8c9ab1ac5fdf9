"""A model class for lm-evaluation-harness. Needs the `harness` extra; importing this registers it."""

from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model

from mutjax.errors import MutjaxError
from mutjax.evaluation.perplexity import log_probabilities
from mutjax.inference import DEFAULT_MODEL, load


@register_model("mutjax")
class MutjaxLM(LM):
    def __init__(
        self,
        pretrained: str = DEFAULT_MODEL,
        mutation: str | None = "auto",
        dtype: str = "auto",
        batch_size: int | str = 32,
        **_: Any,
    ) -> None:
        super().__init__()
        self.lm = load(pretrained, mutation=mutation, dtype=dtype)
        self.name, self.batch_size = pretrained, int(batch_size) if str(batch_size).isdecimal() else 32
        self.context_length = self.lm.model.config.max_position_embeddings

    def generate_until(self, requests: list[Instance]) -> list[str]:
        by_options: dict[str, list[int]] = {}
        for index, request in enumerate(requests):
            by_options.setdefault(repr(request.args[1]), []).append(index)
        texts: dict[int, str] = {}
        for indices in by_options.values():
            given = requests[indices[0]].args[1]
            outs = self.lm.generate(
                [requests[index].args[0] for index in indices],
                stop=given.get("until"),
                max_new_tokens=given.get("max_gen_toks", 256),
                temperature=given.get("temperature", 1.0) if given.get("do_sample") else 0.0,
                top_k=given.get("top_k"),
                top_p=given.get("top_p", 1.0),
                batch_size=self.batch_size,
            )
            texts |= {index: out.text for index, out in zip(indices, outs, strict=True)}
        return [texts[index] for index in range(len(requests))]

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        return [self._continuation(*request.args) for request in requests]

    def _continuation(self, context: str, continuation: str) -> tuple[float, bool]:
        # A space belongs to the word after it.
        given, ids = (self._encode(text, context) for text in (context.rstrip(), context + continuation))
        if (count := len(ids) - len(given)) >= self.context_length:
            raise MutjaxError(f"a continuation has {count} tokens, but the context is {self.context_length}")
        scores, likeliest = log_probabilities(self.lm, ids[-self.context_length :])
        return float(scores[len(scores) - count :].sum()), bool(likeliest[len(scores) - count :].all())

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        totals, stride = [], min(self.context_length, 2048) - 1
        for request in requests:
            ids = self._encode(request.args[0], "")
            windows = (ids[start : start + stride + 1] for start in range(0, len(ids) - 1, stride))
            totals.append(sum(float(log_probabilities(self.lm, window)[0].sum()) for window in windows))
        return totals

    def _encode(self, text: str, context: str) -> list[int]:
        """With no context and no BOS, an end token stands first, so that the first real one gets a score."""
        tokenizer = self.lm.tokenizer
        return [*tokenizer.eos_ids[: not tokenizer.encode(context.rstrip())], *tokenizer.encode(text)]

    @property
    def tokenizer_name(self) -> str:
        return self.name.replace("/", "__")

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        return self.lm.tokenizer.render_chat(chat_history, open_reply=add_generation_prompt)
