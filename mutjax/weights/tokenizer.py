"""A model's tokenizer, chat template and end-of-sequence ids."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mutjax.errors import MutjaxError
from mutjax.weights.huggingface import read_json

Message = Mapping[str, str]

# Llama 3.2's template would read the clock. This is the date that Llama 3.1's has built in.
CHAT_DATE = "26 Jul 2024"


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        from transformers import PreTrainedTokenizerFast

        if not (folder / "tokenizer.json").exists():
            raise MutjaxError(f"{folder} has no tokenizer.json: copy the model's tokenizer files there")
        # This class follows tokenizer.json to the letter, and never runs code from the folder.
        self.hf = PreTrainedTokenizerFast.from_pretrained(folder)
        self.eos_ids = _eos_ids(folder, self.hf.eos_token_id)

    def encode(self, text: str) -> list[int]:
        return self.encode_with_offsets(text)[0]

    def encode_piece(self, text: str) -> list[int]:
        """Ids for text that continues other text, so without a BOS."""
        return self.hf.backend_tokenizer.encode(text, add_special_tokens=False).ids

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Ids, and each token's span of characters. A model that takes a BOS gets exactly one."""
        has_bos = bool(self.hf.bos_token) and text.startswith(self.hf.bos_token)
        encoding = self.hf.backend_tokenizer.encode(text, add_special_tokens=not has_bos)
        return encoding.ids, encoding.offsets

    def decode(self, ids: Sequence[int], *, special: bool = False) -> str:
        return self.hf.backend_tokenizer.decode(list(ids), skip_special_tokens=not special)

    def token_texts(self) -> list[str]:
        """Each token's own text, by id."""
        backend = self.hf.backend_tokenizer
        return backend.decode_batch(
            [[id_] for id_ in range(backend.get_vocab_size())], skip_special_tokens=False
        )

    @property
    def has_chat_template(self) -> bool:
        return bool(self.hf.chat_template)

    def render_chat(self, messages: Sequence[Message], *, open_reply: bool = True) -> str:
        """The conversation as text, by default ending where the assistant's reply begins."""
        if not self.has_chat_template:
            raise MutjaxError("this model has no chat template: continue raw text, or use an Instruct model")
        conversation = [dict(message) for message in messages]
        return str(
            self.hf.apply_chat_template(
                conversation, tokenize=False, add_generation_prompt=open_reply, date_string=CHAT_DATE
            )
        )


def _eos_ids(folder: Path, tokenizer_eos: int | None) -> tuple[int, ...]:
    """Each file may name different ones: Llama 3's config lacks the end of a turn."""
    found = {tokenizer_eos}
    for path in (folder / "config.json", folder / "generation_config.json"):
        ids = read_json(path).get("eos_token_id") if path.exists() else None
        found.update(ids if isinstance(ids, list) else [ids])
    return tuple(sorted(token for token in found if token is not None))
