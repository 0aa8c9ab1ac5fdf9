"""A reply's text, token by token."""

from mutjax.weights.tokenizer import Tokenizer

_UNFINISHED = "\ufffd"  # what the bytes of half a character decode to


class Detokeniser:
    """Text once given is never decoded again, so bytes that aren't valid UTF-8 can't spoil it later."""

    def __init__(self, tokenizer: Tokenizer, prompt: list[int]) -> None:
        self._tokenizer = tokenizer
        self._follows_text = any(token not in tokenizer.special_tokens for token in prompt)
        self._pending, self._given = list[int](), 0  # tokens, and how many of their characters are out
        self.held = ""  # may yet become a character

    def step(self, token: int) -> str:
        self._pending.append(token)
        decode = self._tokenizer.decode_piece if self._follows_text else self._tokenizer.decode
        text = decode(self._pending)[self._given :]
        whole = text.rstrip(_UNFINISHED)
        self.held, self._given = text[len(whole) :], self._given + len(whole)
        if not self.held:
            self._pending, self._given = [], 0
            self._follows_text |= token not in self._tokenizer.special_tokens
        return whole
