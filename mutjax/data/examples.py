"""From a row to the text that the model reads, and the spans of it that the model learns to write."""

import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

import jinja2

from mutjax.data.rows import EXPECTED, LAYOUTS, Row
from mutjax.errors import MutjaxError

_ROLES = ("system", "user", "assistant", "tool", "ipython")


class Tokenizer(Protocol):
    hf: Any

    @property
    def has_chat_template(self) -> bool: ...
    def render_chat(self, messages: Sequence[Mapping[str, str]], *, open_reply: bool = True) -> str: ...
    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]: ...


class Example(NamedTuple):
    text: str
    answers: list[tuple[int, int]]  # spans of characters


def render(row: Row, tokenizer: Tokenizer) -> Example | None:
    """None for a row with nothing to learn from."""
    try:
        example = _render(row.fields, tokenizer)
        if example:
            example.text.encode()
    except UnicodeEncodeError as error:
        raise MutjaxError(f"{row.where}: half of a Unicode surrogate pair is no text; remove it") from error
    except (MutjaxError, jinja2.TemplateError) as error:
        raise MutjaxError(f"{row.where}: {error}") from error
    return example


def _render(fields: dict[str, Any], tokenizer: Tokenizer) -> Example | None:
    layouts = [layout for layout in LAYOUTS if set(layout) <= fields.keys()]
    if not layouts:
        raise MutjaxError(
            f"the row has {', '.join(map(repr, list(fields)[:8])) or 'no keys'}; give it {EXPECTED}"
        )
    layout = next((each for each in layouts if any(fields[key] not in (None, "", []) for key in each)), None)
    if layout is None:
        return None
    if layout == ("messages",):
        return _conversation(_messages(fields["messages"]), tokenizer)
    parts = [_text(fields[key], key) for key in layout]
    if not all(part.strip() for part in parts):
        return None
    if layout == ("question", "answer"):
        question, answer = (part.strip() for part in parts)
        if tokenizer.has_chat_template:
            turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
            return _conversation(turns, tokenizer)
        parts = [f"Question: {question}\nAnswer:", f" {answer}"]
    text = "".join(parts) + (tokenizer.hf.eos_token or "")
    return Example(text, [(len("".join(parts[:-1])), len(text))])


def _text(value: Any, key: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str):
        return value
    if isinstance(value, int | float | Decimal):
        return str(value).removesuffix(".0")  # a typed column makes floats of whole numbers
    raise MutjaxError(f"{key} is a {type(value).__name__}; make it text")


def _messages(value: Any) -> list[dict[str, str]]:
    try:
        turns = json.loads(value) if isinstance(value, str) else value  # a CSV cell holds them as JSON
        messages = [
            {"role": turn["role"].strip().lower(), "content": _text(turn["content"], "content")}
            for turn in turns
        ]
    except (json.JSONDecodeError, RecursionError, TypeError, KeyError, AttributeError) as error:
        raise MutjaxError('messages must be a list of {"role": ..., "content": ...}') from error
    if unknown := [message["role"] for message in messages if message["role"] not in _ROLES]:
        raise MutjaxError(f"the role {unknown[0]!r} is unknown; choose from {', '.join(_ROLES)}")
    return messages


def _conversation(messages: list[dict[str, str]], tokenizer: Tokenizer) -> Example | None:
    """Finds each reply by rendering the turns up to it, since Llama 3's template marks none."""
    replies = [
        i for i, turn in enumerate(messages) if i and turn["role"] == "assistant" and turn["content"].strip()
    ]
    if not replies:
        return None
    text, answers = tokenizer.render_chat(messages[: replies[-1] + 1], open_reply=False), []
    for index in replies:
        before = tokenizer.render_chat(messages[:index])
        after = (
            text if index == replies[-1] else tokenizer.render_chat(messages[: index + 1], open_reply=False)
        )
        if not (after.startswith(before) and text.startswith(after)):
            raise MutjaxError("the model's chat template rewrites earlier turns; use prompt and completion")
        answers.append((len(before), len(after)))
    return Example(text, answers)
