"""What the user asks of a reply, and the reply as it grows."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal

from tokenizers.decoders import DecodeStream

from mutjax.errors import MutjaxError
from mutjax.inference.trace import Calculation
from mutjax.weights.tokenizer import Tokenizer

FinishReason = Literal["eos", "stop", "length", "context"]


@dataclass
class Options:
    """The keyword arguments of `generate`, `chat` and `stream`."""

    max_new_tokens: int = 256
    temperature: float = 0.0  # 0 is greedy
    top_k: int | None = None
    top_p: float = 1.0
    seed: int | None = None  # None draws a new one
    stop: str | Sequence[str] | None = None
    batch_size: int = 32
    # Called on the host with the text so far, before each token. What it returns is written next.
    tool: Callable[[str], str] | None = None

    def __post_init__(self) -> None:
        self.stop = (self.stop,) if isinstance(self.stop, str) else tuple(self.stop or ())
        self.seed = secrets.randbits(32) if self.seed is None else self.seed
        requirements = {
            "max_new_tokens": (_whole(self.max_new_tokens, 0), "a whole number, 0 or more"),
            "temperature": (0 <= self.temperature < math.inf, "0 or more"),
            "top_k": (self.top_k is None or _whole(self.top_k, 1), "a whole number, 1 or more"),
            "top_p": (0 < self.top_p <= 1, "above 0 and at most 1"),
            "seed": (_whole(self.seed, 0), "a whole number, 0 or more"),
            "stop": (all(isinstance(text, str) and text for text in self.stop), "strings that aren't empty"),
            "batch_size": (_whole(self.batch_size, 1), "a whole number, 1 or more"),
        }
        for name, (met, requirement) in requirements.items():
            if not met:
                raise MutjaxError(f"{name} must be {requirement}, not {getattr(self, name)!r}")


def _whole(value: object, least: int) -> bool:
    return isinstance(value, Integral) and int(value) >= least


@dataclass(frozen=True)
class Generation:
    text: str  # new text only, without the stop string
    finish_reason: FinishReason
    calculations: list[Calculation]  # those whose results the reply states
    tokens: list[int] = field(repr=False)  # all that were generated, an end token included


class Reply:
    """Takes one row's tokens one at a time, and knows when it is finished."""

    def __init__(
        self, prompt: list[int], tokenizer: Tokenizer, options: Options, context_length: int
    ) -> None:
        if not prompt:
            raise MutjaxError("the prompt is empty: give the model some text to continue")
        if len(prompt) >= context_length:
            raise MutjaxError(
                f"the prompt has {len(prompt)} tokens, but the context is {context_length}: shorten it"
            )
        self.prompt, self._tokenizer, self._stops = prompt, tokenizer, tuple(options.stop or ())
        self.limit = min(options.max_new_tokens, context_length - len(prompt))
        self._at_limit: FinishReason = "length" if self.limit == options.max_new_tokens else "context"
        self.finish_reason: FinishReason | None = None if self.limit else self._at_limit
        self._text, self._tokens = "", list[int]()
        self._decoder: DecodeStream | None = None
        self._tool, self._dictated = options.tool, list[int]()
        self._prompt_text = tokenizer.decode(prompt) if options.tool else ""
        self.calculations: dict[int, Calculation] = {}  # by serial number

    @property
    def last_token(self) -> int:
        return (self._tokens or self.prompt)[-1]

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self._tokens)

    @property
    def room(self) -> int:
        return 0 if self.finish_reason else self.limit - len(self._tokens)

    def add(self, token: int) -> None:
        """Take the model's next token, unless the tool has one to put in its place."""
        if self._tool and not self._dictated:
            dictation = self._tool(self._prompt_text + self._text)
            self._dictated = self._tokenizer.encode_piece(dictation) if dictation else []
        token = self._dictated.pop(0) if self._dictated else token
        self._tokens.append(token)
        if token in self._tokenizer.eos_ids:
            self.finish_reason = "eos"
            return
        # The decoder holds back the bytes of an unfinished character.
        self._decoder = self._decoder or DecodeStream(self.prompt, skip_special_tokens=True)
        searched = len(self.settled_text)
        self._text += self._decoder.step(self._tokenizer.hf.backend_tokenizer, token) or ""
        if found := [at for stop in self._stops if (at := self._text.find(stop, searched)) >= 0]:
            self._text, self.finish_reason = self._text[: min(found)], "stop"
        elif len(self._tokens) == self.limit:
            self.finish_reason = self._at_limit

    @property
    def settled_text(self) -> str:
        """The text so far, less an ending that may turn out to begin a stop string."""
        starts = (
            size for stop in self._stops for size in range(1, len(stop)) if self._text.endswith(stop[:size])
        )
        return self._text if self.finish_reason else self._text[: len(self._text) - max(starts, default=0)]

    def generation(self) -> Generation:
        assert self.finish_reason
        return Generation(self._text, self.finish_reason, list(self.calculations.values()), self._tokens)
