"""Files of prompts."""

from pathlib import Path

from mutjax.data.rows import read_rows
from mutjax.errors import MutjaxError

_COLUMNS = ("prompt", "question", "text")
_TABLES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def read_prompts(path: Path) -> list[str]:
    """A table's `prompt`, `question` or `text` column, or else each line that isn't blank."""
    if path.suffix.lower() in _TABLES:
        prompts = []
        for where, fields in read_rows(str(path), layouts=[(name,) for name in _COLUMNS]):
            if not isinstance(prompt := next(filter(None, map(fields.get, _COLUMNS)), None), str):
                raise MutjaxError(f"{where} has no prompt: give it a text under {', '.join(_COLUMNS)}")
            prompts.append(prompt)
    else:
        try:
            prompts = [
                line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()
            ]
        except UnicodeDecodeError as error:
            raise MutjaxError(f"{path} isn't UTF-8 text: save it as UTF-8") from error
    if not prompts:
        raise MutjaxError(f"{path} holds no prompts: write one on each line")
    return prompts
