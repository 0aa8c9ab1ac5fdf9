"""Which part of a reply is its answer. Nothing here sees the gold answer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mutjax.evaluation.values import SCALES, plain_text, read_value, same_value

_NEAR = 300  # characters; a reply stuck in a loop is one endless sentence
_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d{3})+(?!\d)|(?:[ ]\d{3})+(?![\d/-]))"
_DIGITS = rf"(?:{_GROUPED}|\d{{1,200}})(?:\.\d{{1,200}})?|\.\d{{1,200}}"
_MIXED = r"\d{1,200}(?:\ |\ and\ )\d{1,3}/\d{1,3}(?!\d)"
_GROUP = r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|\d)"
_ATOM = rf"\\[dt]?frac\ ?{_GROUP}{_GROUP}|\\sqrt(?:\[\d\])?\ ?{_GROUP}|√(?:\d+|\([^()]*\))|\\pi\b|π"
QUANTITY = rf"""
    (?:(?<![\w)}}])[-+])? (?:\\?[$€£¥₹]\ ?-?)?
    (?: {_MIXED} | (?:{_DIGITS})(?:[eE][-+]?\d{{1,3}}\b)? | {_ATOM} )
    (?: \ ?(?:{_ATOM}) | /(?:{_DIGITS}) | \ ?(?:[x×*]|\\times|\\cdot)\ ?10(?=\^)
      | \^(?:-?\d+|\(-?\d+\)|{_GROUP}) )*
    (?: \ ?\\?% | \ percent\b | \ (?i:{"|".join(SCALES)})\b )?"""
# A dollar sign opens mathematics only if another closes it, as in Pandoc's Markdown.
_CANDIDATE = re.compile(
    rf"""(?: \$\$(?P<display>[^$]+)\$\$ | \\\[(?P<block>[^\n]+?)\\\] | \\\((?P<inline>[^\n]+?)\\\)
           | (?<!\\)\$(?!\s)(?P<dollars>(?:\\\$|[^$\n])+?)(?<![\s\\(*])\$(?!\d) )
         (?P<after>\ ?%|\ (?:{"|".join(SCALES)})\b)?
       | (?<![\w^])(?:{QUANTITY})""",
    re.VERBOSE,
)
_ANNOUNCEMENT = re.compile(
    r"""(?P<box>\\(?:boxed|fbox)\ ?\{) | (?P<hashes>\#\#\#\#(?!\#)) | <answer>
      | \b(?:answer|(?:correct|right|best)\ (?:option|choice))(?:\ to\ [^.\n]*?)?\**
        (?:\ (?:is|(?:would|should|must|will)\ be)\b|\ ?[:=])
      | ^[\#*\ ]*(?:final\ )?answer[*\ ]*$""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_NEW_QUESTION = re.compile(
    r"""^[\#*\[\ ]*(?:(?:new|next|another)\ )?(?:question|q|problem|exercise|user|human)\ ?\d*[*\]]*(?:[:.]|$)
      | (?P<unlabelled>(?<=\n\n)[^\n]*\?\s*\n[\#*\ ]*(?:answer|a|solution)\**:)""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"\n|(?<=[^A-Z][.!?])(?<!\bRs\.)\**\s+(?![a-z])")
_REMARK = re.compile(r" \((?!\W*[A-Z]\W*\))[^()]*[A-Za-z]{2}[^()]*\)")
# What comes before a number that the sentence takes as given: a preposition, or a word that points back.
_SETTING = re.compile(
    r"\b(?:in|on|for|after|before|over|during|within|across|among|between|from|with|per|out of|than|not"
    r"|the|th[eo]se|all|each|every|his|her|their|its|step|day|week|year)\W*$",
    re.IGNORECASE,
)
_SIDE_CLAUSE = re.compile(
    r"\b(?:because|since|which(?! means| rounds)|if|when|while|given|assuming)\b"
    r"(?:(?!\b(?:so|then)\b|, ).)*$",
    re.IGNORECASE,
)
_ADJECTIVE = re.compile(r"-[a-z]|(?:st|nd|rd|th)\b")  # a 12-pack, the 3rd
_OPERATOR = r"[-+*/×÷x]|\\times|\\cdot|\\div"


class Announcement(NamedTuple):
    text: str  # the contents of a box, or the sentence that follows
    boxed: bool
    end: int


class _Candidate(NamedTuple):
    span: str
    before: str  # in its sentence
    after: str

    @property
    def is_operand(self) -> bool:
        follows = re.search(rf"[\d)%] ?(?:{_OPERATOR}) ?$", self.before)
        return bool(follows or re.match(rf"(?: [a-z]+){{0,2}} ?(?:=|(?:{_OPERATOR}) ?[\d$(])", self.after))

    @property
    def opens(self) -> bool:
        return not re.search(r"\w", self.before) and not self.is_operand


def own_part(reply: str) -> str:
    """Without private thinking, or a further question that the model went on to ask itself."""
    text = plain_text(reply.rpartition("</think>")[2]).replace("\r\n", "\n").strip()
    text = re.sub(
        r"(\\\[|\$\$)\s*(.+?)\s*(\\\]|\$\$)", lambda found: " ".join(found[0].split()), text, flags=re.S
    )
    for question in _NEW_QUESTION.finditer(text):
        earlier = text[: question.start()].rstrip()
        last_line = earlier.rpartition("\n")[2]
        concluded = re.search(r"\d|^\W*[A-J]\W*$", last_line) and not re.match(
            r"\s*[-*•#] |[\w ]+:", last_line
        )
        if any(found.text for found in announcements(earlier)) or (concluded and not question["unlabelled"]):
            return earlier
    return text


def announcements(text: str) -> Iterator[Announcement]:
    """The last first."""
    for found in reversed(list(_ANNOUNCEMENT.finditer(text))):
        rest = text[found.end() :]
        if found["box"]:
            said = _braced(rest)
        elif found["hashes"]:
            said, _, later = rest.strip().partition("\n")
            # Markdown's headings have the same mark. They have words, and text below them.
            units = "" if later else r"[A-Za-z .]*"
            if not re.fullmatch(rf"[*$\ ]*(?:(?:{QUANTITY}){units}|\(?[A-J]\)?)[*$\ ]*", said, re.VERBOSE):
                continue
        else:
            said = _SENTENCE_END.split(re.sub(r"^(?:[\s:]|\*\*(?=[\s:]))*", "", rest), maxsplit=1)[0]
        yield Announcement(said, bool(found["box"]), found.end() + rest.find(said) + len(said))


def _braced(text: str) -> str:
    """Up to the brace that closes one already open. A box that was cut off holds nothing."""
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", text):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return text[: brace.start()]
    return ""


def announced_span(text: str) -> str | None:
    for said, boxed, end in announcements(text):
        if boxed and said:
            return _last_side(said)
        if candidates := _candidates(said):
            if candidates[0].opens:
                return "" if _hedges(candidates) else candidates[0].span
            if "=" not in text[end:]:  # otherwise "Answer:" only opened the working
                return _likeliest(candidates, text[:end])
    return None


def _hedges(candidates: list[_Candidate]) -> bool:
    """As "5 or 6" does. "5 hours, or 300 minutes" and "1/2 or 0.5" don't."""
    if len(candidates) < 2 or not re.match(r"\W* or\b", candidates[0].after):
        return False
    first, second = (read_value(candidate.span) for candidate in candidates[:2])
    return bool(first and second and not same_value(second, first) and not same_value(first, second))


def answer_span(reply: str) -> str | None:
    """The last answer that is announced; failing that, the one that the closing sentence states."""
    if (span := announced_span(text := own_part(reply))) is not None:
        return span
    body = re.sub(r"^ *#+ .*\n|^ *\d+[.)] (?=\D)", "", text, flags=re.MULTILINE)
    found = next(filter(None, map(_candidates, reversed(_SENTENCE_END.split(body)))), None)
    return _likeliest(found, body) if found else None


def _candidates(sentence: str) -> list[_Candidate]:
    """Each number and each formula with a digit. Those of a remark in brackets count only alone."""
    for text in (_REMARK.sub("", sentence), sentence):
        if found := [
            _Candidate(span, text[max(start - _NEAR, 0) : start], text[end : end + _NEAR])
            for span, start, end in _mathematics(text)
        ]:
            return found
    return []


def _mathematics(text: str) -> Iterator[tuple[str, int, int]]:
    at = 0
    while found := _CANDIDATE.search(text, at):
        latex, at = found["display"] or found["block"] or found["inline"] or found["dollars"], found.end()
        if not latex:
            yield found[0], *found.span()
        elif re.search(r"[A-Za-z]{3} | [A-Za-z]{3}", re.sub(r"\\\w+(\{[^{}]*\})?", "", latex)):
            at = found.start() + 1  # prose between two prices
        elif re.search(r"\d|\\pi|\\infty", latex):
            yield _last_side(latex) + (found["after"] or ""), *found.span()


def _last_side(latex: str) -> str:
    """The result of a chain of equations."""
    sides = re.split(r"(?<![<>!])=|\\approx", latex)
    several = len(sides) > 2 and re.search(r", *[a-z] ?=", latex)  # x = 1, y = 2
    return (latex if several else sides[-1]).strip().rstrip(".,")


def _likeliest(candidates: list[_Candidate], text: str) -> str:
    """Of a sentence's numbers, the one that it asserts: "in 5 days she earns 70" is about 70."""
    _, equals, result = text.rpartition("=")
    worked_out = next((read_value(span) for span, start, _ in _mathematics(result) if start < 4), None)

    def rank(candidate: _Candidate) -> tuple[bool, ...]:
        in_bold = candidate.before.count("**") % 2 == 1
        is_result = bool(equals and worked_out) and read_value(candidate.span) == worked_out
        is_setting = _SETTING.search(candidate.before) or _ADJECTIVE.match(candidate.after)
        return (
            not candidate.is_operand,
            in_bold or bool(re.match(r"[a-z ]* is the (?:\w+ )?answer", candidate.after)),
            candidate.before.rstrip().endswith("=") or not _SIDE_CLAUSE.search(candidate.before),
            is_result or not is_setting,
        )

    return max(reversed(candidates), key=rank).span
