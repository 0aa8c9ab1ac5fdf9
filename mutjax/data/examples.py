"""From a row to the text that the model reads, and the spans of it that the model learns to write."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from mutjax.data.messages import Conversation, cell_text, earlier_turns, exchange, read_conversation
from mutjax.data.rows import EXPECTED, LAYOUTS, Row
from mutjax.errors import MutjaxError


class Tokenizer(Protocol):
    hf: Any

    @property
    def has_chat_template(self) -> bool: ...
    def render_chat(
        self, messages: Sequence[Mapping[str, Any]], *, open_reply: bool = True, tools: Any = None
    ) -> str: ...
    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]: ...
    def far_exceeds(self, text: str, tokens: int) -> bool: ...


class Example(NamedTuple):
    text: str
    answers: list[tuple[int, int]]  # spans of characters, in order


def render(row: Row, tokenizer: Tokenizer, length: int | None = None) -> Example | None:
    """None for a row with nothing to learn from. One that is far over `length` tokens gets no answers."""
    with blamed_on(row):
        read = _read(row.fields, tokenizer)
        if read is None:
            return None
        text = read.text if isinstance(read, Example) else _chat_text(read, tokenizer)
        if length and tokenizer.far_exceeds(text, length):
            return Example(text, [])
        return read if isinstance(read, Example) else Example(text, _reply_spans(read, text, tokenizer))


@contextmanager
def blamed_on(row: Row) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise MutjaxError(f"{row.where} is nested too deeply: flatten that row") from error
    except MutjaxError as error:
        raise MutjaxError(f"{row.where}: {error}") from error


def _read(fields: dict[str, Any], tokenizer: Tokenizer) -> Example | Conversation | None:
    layouts = [layout for layout in LAYOUTS if set(layout) <= fields.keys()]
    if not layouts:
        raise MutjaxError(
            f"the row has {', '.join(map(repr, list(fields)[:8])) or 'no keys'}; give it {EXPECTED}"
        )
    layout = next((each for each in layouts if any(fields[key] not in (None, "", []) for key in each)), None)
    if layout is None:
        return None
    if layout in (("messages",), ("conversations",)):
        conversation = read_conversation(fields[layout[0]], fields)
        return conversation if conversation.replies else None
    parts = [cell_text(fields[key], key) for key in layout]
    if layout == ("instruction", "output"):
        parts[0] = f"{parts[0].strip()}\n\n{cell_text(fields.get('input'), 'input').strip()}"
    if not all(part.strip() for part in parts):
        return None
    if layout in (("question", "answer"), ("instruction", "output")):
        question, answer = (part.strip() for part in parts)
        extras = fields if layout == ("instruction", "output") else {}
        turns = earlier_turns(extras.get("history")) + exchange(question, answer)
        conversation = read_conversation(turns, extras)
        if tokenizer.has_chat_template or len(conversation.messages) > 2 or conversation.tools:
            return conversation
        parts = [f"Question: {question}\nAnswer:", f" {answer}"]
    text = "".join(parts) + (tokenizer.hf.eos_token or "")
    return Example(text, [(len("".join(parts[:-1])), len(text))])


def _chat_text(conversation: Conversation, tokenizer: Tokenizer) -> str:
    """Up to the last reply. Templates pass over what they don't know, which would teach something else."""
    messages, tools = conversation.messages[: conversation.replies[-1] + 1], conversation.tools
    closed = partial(tokenizer.render_chat, open_reply=False)
    text = closed(messages, tools=tools)
    without_calls = [{key: each[key] for key in each if key != "tool_calls"} for each in messages]
    drops_tools = tools and text == closed(messages)
    if drops_tools or (without_calls != messages and text == closed(without_calls, tools=tools)):
        raise MutjaxError(
            f"the model's chat template leaves out {'tools' if drops_tools else 'tool_calls'}; "
            "write them into the messages' content, or use a model whose template takes them"
        )
    return text


def _reply_spans(conversation: Conversation, text: str, tokenizer: Tokenizer) -> list[tuple[int, int]]:
    """Finds each reply by rendering turns with and without it, since Llama 3's template marks none.

    Rendering all that comes before each would take quadratic time. So the opening exchange stands in for the
    turns already placed, wherever that gives the same text.
    """
    messages, chat = conversation.messages, partial(tokenizer.render_chat, tools=conversation.tools)

    def locate(turns: list[dict[str, Any]], skipped: int, at: int) -> tuple[int, int] | None:
        """The last turn's span, if what follows `skipped` characters of these turns stands `at` there."""
        before, after = chat(turns[:-1]), chat(turns, open_reply=False)
        fits = after.startswith(before) and text.startswith(after[skipped:], at)
        return (at + len(before) - skipped, at + len(after) - skipped) if fits else None

    first_reply = next(i for i, turn in enumerate(messages) if i and turn["role"] == "assistant")
    opening = messages[: first_reply + 1]
    opening_size = len(chat(opening, open_reply=False)) if conversation.replies[1:] else 0
    spans, placed = list[tuple[int, int]](), 0
    for index in conversation.replies:
        nearby = locate(opening + messages[placed : index + 1], opening_size, spans[-1][1]) if spans else None
        if not (span := nearby or locate(messages[: index + 1], 0, 0)):
            raise MutjaxError("the model's chat template rewrites earlier turns; use prompt and completion")
        spans.append(span)
        placed = index + 1
    return spans
