"""The Python examples in the docs run, in order, page by page."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": __name__})
