"""How much of what a run learned is lost when its weights are rounded."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mutjax.weights.tensors import Tensor


class RoundingLoss(NamedTuple):
    reverted: float  # the share of changed weights that round to what the base's round to
    error: float  # the norm of what rounding does to the update, over the update's


def rounding_loss(base: Mapping[str, Tensor], tuned: Mapping[str, Tensor], dtype: str) -> RoundingLoss | None:
    """None if the update, `tuned - base`, comes through whole."""
    changed = reverted = 0
    update_squares = error_squares = 0.0
    for name, tensor in tuned.items():
        for blocks in zip(base[name].blocks(), tensor.blocks(), strict=True):
            before, after = (block.astype(np.float32, copy=False) for block in blocks)
            update = after - before
            kept = after.astype(dtype).astype(np.float32) - before.astype(dtype).astype(np.float32)
            changed += int(np.count_nonzero(update))
            reverted += int(np.count_nonzero((update != 0) & (kept == 0)))
            update_squares += float(np.square(update).sum(dtype=np.float64))
            error_squares += float(np.square(kept - update).sum(dtype=np.float64))
    if not error_squares:
        return None
    return RoundingLoss(reverted / changed, math.sqrt(error_squares / update_squares))
