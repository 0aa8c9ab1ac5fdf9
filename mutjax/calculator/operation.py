"""What an entry in the table of operations says."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, IntFlag, auto
from fractions import Fraction
from typing import Any, NamedTuple


class Level(IntEnum):
    """Precedence, loosest first. Among signs it is Python's."""

    QUERY = 1
    ROUNDING = auto()
    PHRASE = auto()  # the sum of a and b
    OR = auto()
    XOR = auto()
    AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    POWER = auto()  # and prefixes; from the right
    FUNCTION = auto()  # ranks as POWER, or as CALL before a bracket
    SUFFIX = auto()
    CALL = auto()
    MIXED = auto()
    LITERAL = auto()


class Domain(Enum):
    """What an operand may be. Generated problems are drawn from it."""

    NUMBER = auto()
    POSITIVE = auto()
    NATURAL = auto()
    SMALL = auto()  # whole, 2 to 12
    EXPONENT = auto()
    UNIT = auto()  # from -1 to 1
    ANGLE = auto()
    SHARE = auto()
    FRACTION = auto()
    STEP = auto()  # a power of ten
    LIST = auto()


class Trait(IntFlag):
    NONE = 0
    FOLDS = auto()  # takes a list two items at a time
    YES_OR_NO = auto()
    IRRATIONAL = auto()
    OF_ANGLE = auto()
    GIVES_ANGLE = auto()
    SELECTS = auto()  # gives one of its operands


class Notation(NamedTuple):
    text: str  # with `#a` and `#b` for the operands, or `#s` for a list
    constant: Fraction | None  # stands for `#b`


_CHOICE = re.compile(r"\{([^{}|]*\|[^{}]*)\}")


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    level: Level
    kernel: Callable[..., Any]
    reference: Callable[..., Any]  # on `Fraction`s, and independent of the kernel
    domain: Sequence[Domain]
    # `{this|that}` offers a choice. A space between two operands must be there, and no other matters.
    written: Sequence[str] = ()
    with_constant: Mapping[str, Fraction | int] = field(default_factory=dict)
    traits: Trait = Trait.NONE
    sign: str = ""  # how `calculations` spells it between two operands

    def notations(self) -> Iterator[Notation]:
        for pattern, constant in {**dict.fromkeys(self.written), **self.with_constant}.items():
            parts = _CHOICE.split(pattern)
            options = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
            for chosen in itertools.product(*options):
                yield Notation("".join(chosen), None if constant is None else Fraction(constant))
