"""Generated word problems of a chosen number of steps, since GSM8K has almost no long ones."""

from random import Random
from typing import NamedTuple

MAX_STEPS = 10

_PLACES = ["warehouse", "depot", "library", "factory", "harbour", "farm"]
_GOODS = ["boxes", "books", "bolts", "sacks", "tiles", "bottles"]
_EVENTS = {
    "+": ["{n} more arrive.", "It receives {n} more.", "A supplier brings {n}."],
    "-": ["{n} are sold.", "It ships {n}.", "{n} are thrown away."],
    "*": ["The stock is multiplied by {n}."],
    "/": ["The stock is divided by {n}."],
}


class Chain(NamedTuple):
    question: str
    solution: str
    answer: int


def word_chain(rng: Random, steps: int, digits: int = 4) -> Chain:
    """A stock changes `steps` times, staying whole and positive. Amounts have `digits` digits."""
    least, goods = 10 ** (digits - 1), rng.choice(_GOODS)
    stock = rng.randrange(least, 10 * least)
    events, lines = [f"A {rng.choice(_PLACES)} has {stock} {goods}."], []
    for _ in range(steps):
        amount, factor = rng.randrange(least, 10 * least), rng.randint(2, 9)
        options = [("+", amount, stock + amount)]
        options += [("-", amount, stock - amount)] * (stock - amount >= least)
        options += [("*", factor, stock * factor)] * (stock < 10 * least)
        options += [("/", factor, stock // factor)] * (stock % factor == 0 and stock // factor >= least)
        sign, operand, after = rng.choice(options)
        events.append(rng.choice(_EVENTS[sign]).format(n=operand))
        lines.append(f"{stock} {sign} {operand} = {after}")
        stock = after
    question = " ".join([*events, f"How many {goods} are there now?"])
    return Chain(question, "\n".join([*lines, f"The answer is {stock}."]), stock)
