"""Writes docs/results.md and its appendix, from the prose and the summaries in `results/`.

To publish a new run, copy its `summaries.json` to `results/RECIPE.json` first.
"""

import json
import re
from pathlib import Path

from mutjax.evaluation.report import Results, headline, sections

ROOT = Path(__file__).parents[1]
MODELS = {  # by recipe
    "reasoning_3b": "SmolLM3-3B",
    "reasoning": "SmolLM2-1.7B-Instruct",
    "paper_cpu": "SmolLM2-135M-Instruct",
}


def write_results(folder: Path) -> None:
    results = {
        name: Results(**json.loads((ROOT / "results" / f"{name}.json").read_bytes())) for name in MODELS
    }
    prose = (ROOT / "results" / "page.md").read_text(encoding="utf-8")
    page = re.sub(r"\{\{(\w+)\}\}", lambda placeholder: headline(results[placeholder[1]]), prose)
    (folder / "results.md").write_text(page, encoding="utf-8")

    appendix, parts = (
        folder / "results_appendix.md",
        ["# Results in full", "The tables behind [Results](results.md)."],
    )
    for name, model in MODELS.items():
        parts += [
            f"## {model}",
            re.sub("^## ", "### ", sections(results[name], appendix), flags=re.MULTILINE),
        ]
    appendix.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_results(ROOT / "docs")
