"""How the machine's registers are laid out. Constants follow the last of these."""

import itertools

SLOTS = 48  # for an expression's operands, and the empty places beside its prefixes and suffixes
MAX_OUTPUTS = 10

_bounds = itertools.pairwise(itertools.accumulate([0, SLOTS, SLOTS, MAX_OUTPUTS, 2, 30]))
OPERANDS, JOINTS, OUTPUTS, SHAPE, LOCALS = itertools.starmap(range, _bounds)
