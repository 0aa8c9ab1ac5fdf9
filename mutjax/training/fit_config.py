"""Settings for fitting a calculator to a frozen model."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from mutjax.training.config_files import Section, Several


class FitConfig(Section):
    corpora: Several[Literal["gsm8k", "wikitext"]] = ()  # public text to add to the generated mix
    tokens: PositiveInt = 400_000  # of text
    vocabulary_passes: PositiveInt = 6  # each adds every token once more, in random order
    digits: Annotated[int, Field(ge=1, le=7)] = 6  # the longest generated operand
    replies: NonNegativeInt = 64  # of the model's own, sampled for the mix
    depth: PositiveInt = 4  # how many of the first layers may be read
    read_lanes: PositiveInt = 1216
    write_lanes: PositiveInt = 1024
    reader_steps: PositiveInt = 8000  # `train.steps` sets both
    writer_steps: PositiveInt = 400  # nine times as many where digits come in threes
    checks: PositiveInt = 128  # held-out problems to report on
    dtype: Literal["float32", "bfloat16"] = "bfloat16"  # of the frozen model; a fit serves both
