"""Writes docs/results.md from `results/`: the prose in page.md, and each experiment's summaries.

To publish a new run, copy its `summaries.json` to `results/RECIPE.json` first.
"""

import json
import re
from pathlib import Path

from mutjax.evaluation.report import Results, sections

ROOT = Path(__file__).parents[1]


def write_results(page: Path) -> None:
    def tables(placeholder: re.Match[str]) -> str:
        results = Results(**json.loads((ROOT / "results" / f"{placeholder[1]}.json").read_bytes()))
        return re.sub("^## ", "### ", sections(results, page), flags=re.MULTILINE)

    prose = (ROOT / "results" / "page.md").read_text(encoding="utf-8")
    page.write_text(re.sub(r"\{\{(\w+)\}\}", tables, prose), encoding="utf-8")


if __name__ == "__main__":
    write_results(ROOT / "docs" / "results.md")
