"""The ways in which people write a conversation down, as the one form that chat templates take."""

import json
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from mutjax.data.rows import JsonNumber
from mutjax.errors import MutjaxError

_ROLES = ("system", "user", "assistant", "tool", "ipython")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}
_TEXT_PARTS = ("text", "input_text", "output_text")
_WEIGHTS = {"": True, "1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_MESSAGES = 'a list of {"role": ..., "content": ...} or of {"from": ..., "value": ...}'


class Conversation(NamedTuple):
    messages: list[dict[str, Any]]
    replies: list[int]  # the messages that the model learns to write
    tools: list[dict[str, Any]] | None = None


def cell_text(value: Any, key: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int | float | Decimal):
        return str(value).removesuffix(".0")  # a typed column makes floats of whole numbers
    raise MutjaxError(f"{key} is a {type(value).__name__}; make it text")


def content_text(content: Any) -> str:
    """A message's content, which may be a list of text parts."""
    if not isinstance(content, list | tuple):
        return cell_text(content, "content")
    return "".join(map(_part_text, content))


def _part_text(part: Any) -> str:
    if not isinstance(part, Mapping):
        return cell_text(part, "a part of the content")
    if (kind := part.get("type") or "text") not in _TEXT_PARTS:
        raise MutjaxError(f"the content has a part of type {kind!r}, but the model reads only text")
    if "text" not in part:
        raise MutjaxError('a part of the content has no text; write it as {"type": "text", "text": ...}')
    return cell_text(part["text"], "a part's text")


def read_conversation(turns: Any, fields: Mapping[str, Any]) -> Conversation:
    """OpenAI's or ShareGPT's turns, with the `system` and `tools` among the row's `fields`."""
    messages = [_message(turn) for turn in _list_of(dict, turns, f"messages must be {_MESSAGES}")]
    system = content_text(fields.get("system"))
    if system.strip() and messages and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    wanted = [_is_wanted(message.pop("weight", None)) for message in messages]
    replies = [i for i, message in enumerate(messages) if i and wanted[i] and _is_reply(message)]
    tools = _list_of(dict, _with_numbers(fields.get("tools")), "tools must be a list of JSON schemas")
    return Conversation(messages, replies, tools or None)


def earlier_turns(history: Any) -> list[dict[str, str]]:
    """Alpaca's `history`."""
    requirement = "history must be a list of [instruction, output] pairs"
    pairs = _list_of(list, history, requirement)
    if any(len(pair) != 2 for pair in pairs):
        raise MutjaxError(requirement)
    return [turn for question, answer in pairs for turn in exchange(question, answer)]


def exchange(question: str, answer: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def _list_of(kind: type, value: Any, requirement: str) -> list[Any]:
    if isinstance(value, str):  # a CSV cell holds it as JSON
        try:
            value = json.loads(value) if value.strip() else None
        except (json.JSONDecodeError, RecursionError) as error:
            raise MutjaxError(requirement) from error
    if value is not None and not (isinstance(value, list) and all(isinstance(each, kind) for each in value)):
        raise MutjaxError(requirement)
    return value or []


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    """Keys beside the role and the content, such as `name`, go to the template as they are."""
    given = {key.strip().lower(): value for key, value in turn.items()}
    is_sharegpt = given.get("role") is None
    speaker, body = ("from", "value") if is_sharegpt else ("role", "content")
    calls = _list_of(dict, given.pop("tool_calls", None), "tool_calls must be a list of objects")
    if not isinstance(given.get(speaker), str) or not (body in given or calls):
        raise MutjaxError(f"messages must be {_MESSAGES}")
    role, content = given.pop(speaker).strip().lower(), content_text(given.pop(body, None))
    role = _SHAREGPT_ROLES.get(role, role) if is_sharegpt else role
    if role not in _ROLES:
        known = (*_ROLES, *(_SHAREGPT_ROLES if is_sharegpt else ()))
        raise MutjaxError(f"the role {role!r} is unknown; choose from {', '.join(known)}")
    if given.get("function_call"):
        raise MutjaxError("chat templates don't read function_call; give the call under tool_calls")
    message = {key: _with_numbers(value) for key, value in given.items() if value is not None}
    message |= {"role": role, "content": content}
    return message | {"tool_calls": [_call(_with_numbers(call)) for call in calls]} if calls else message


def _call(call: dict[str, Any]) -> dict[str, Any]:
    """OpenAI gives the arguments as JSON text, which a template would quote a second time."""
    function = call.get("function", call)
    if isinstance(function, dict) and isinstance(arguments := function.get("arguments"), str):
        try:
            function["arguments"] = json.loads(arguments.strip() or "{}")
        except (json.JSONDecodeError, RecursionError) as error:
            raise MutjaxError("a tool call's arguments aren't valid JSON; correct them") from error
    return call


def _is_reply(message: dict[str, Any]) -> bool:
    return message["role"] == "assistant" and bool(message["content"].strip() or "tool_calls" in message)


def _is_wanted(weight: Any) -> bool:
    if (wanted := _WEIGHTS.get(cell_text(weight, "weight").strip().lower())) is None:
        raise MutjaxError(f"a message's weight is {weight}; make it 0 to leave out its loss, or 1")
    return wanted


def _with_numbers(value: Any) -> Any:
    """A copy in which numbers are numbers again: a template writes 3 and "3" differently."""
    if isinstance(value, dict):
        return {key: _with_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_numbers(each) for each in value]
    return json.loads(value) if isinstance(value, JsonNumber) else value
