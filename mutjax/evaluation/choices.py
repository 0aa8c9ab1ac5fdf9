"""Which option a reply chooses."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from mutjax.evaluation.spans import announced_span, announcements, answer_span, own_part
from mutjax.evaluation.values import plain_text, read_value

_USUAL_LETTERS = "ABCDEFGHIJ"
_MARKUP = re.compile(r"\\(?:text\w*|math\w+|boxed)|\\[()\[\] ,]|[*_$`{}\"']")
_LETTER = re.compile(r"\s*(?:(?i:the )?(?i:option|choice|letter):? *)?(?:[(\[]([A-Za-z])[)\]]|([A-Z])\b)(.*)")
_VERDICT = re.compile(r"(?:(?i:option|choice) \(?|\()([A-Z])\)? is (?:the )?(?:correct|right|best|answer)\b")


def final_letter(reply: str, options: Sequence[str] | None = None) -> str | None:
    """A choice counts where it is announced, by its letter or its text, or opens or closes the reply."""
    text, letters = own_part(reply), ascii_uppercase[: len(options)] if options else _USUAL_LETTERS
    named = dict(zip(letters, map(_bare, options or [""] * len(letters)), strict=False))
    for found in announcements(text):
        if letter := _opening_letter(found.text, named, announced=True) or _described(found.text, named):
            return letter
    if verdicts := [letter for letter in _VERDICT.findall(_bare(text)) if letter in named]:
        return verdicts[-1]
    by_line = [_opening_letter(line, named, announced=False) for line in text.split("\n")]
    listed = len(set(by_line) - {None}) > 1  # the options, copied out
    return None if listed else by_line[0] or by_line[-1]


def _bare(text: str) -> str:
    return _MARKUP.sub("", plain_text(text)).strip()


def _opening_letter(text: str, options: dict[str, str], *, announced: bool) -> str | None:
    if not (found := _LETTER.match(_bare(text))) or (letter := (found[1] or found[2]).upper()) not in options:
        return None
    rest = found[3]
    if re.match(r"\)?(?:,| or| and|/) ?\(?[A-J]\b(?! [a-z]{3})", rest) or re.match(r", [A-J] and\b", rest):
        return None  # several
    quotes = options[letter] and rest.strip(" -").startswith(options[letter])
    # Before a word, "A" and "I" are words themselves, and any letter may name a person in the working.
    explains = announced and (letter not in "AI" or re.match(r" (?:because|since|as|which)\b| \W", rest))
    return letter if found[1] or quotes or explains or re.match(r"[).:,;]|\s*$| - ", rest) else None


def _described(said: str, options: dict[str, str]) -> str | None:
    """The option whose text or value is announced, or whose letter comes after the value."""
    if (
        len(cited := set(re.findall(r"(?:\(|(?i:option|choice) )([A-Z])\b(?![ \w]*[a-z]\))", _bare(said))))
        == 1
    ):
        return next((letter for letter in cited if letter in options), None)
    words = _bare(said).rstrip(".").casefold()
    matches = [
        letter for letter, option in options.items() if option and option.rstrip(".").casefold() == words
    ]
    if not matches and (span := announced_span(f"Answer: {said}")) and (value := read_value(span)):
        matches = [
            letter
            for letter, option in options.items()
            if len(re.findall(r"\d[\d,./]*", option)) == 1 and read_value(answer_span(option) or "") == value
        ]
    return matches[0] if len({options[letter] for letter in matches}) == 1 else None
