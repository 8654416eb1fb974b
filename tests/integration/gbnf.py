"""Matches and draws texts of the GBNF that schemas become: rules without groups or comments."""

import functools
import random
import re
from dataclasses import dataclass

ITEM = re.compile(r'("(?:\\.|[^"\\])*"|\[(?:\\.|[^]\\])*\]|[\w-]+|\|)(?:\{(\d+),(\d*)\})?')


@dataclass(frozen=True)
class Repeat:
    item: "Item"
    least: int
    most: int | None

    def alternatives(self) -> list[tuple["Item", ...]]:
        rest = Repeat(self.item, max(self.least - 1, 0), None if self.most is None else self.most - 1)
        return [(self.item, rest)] * (self.most != 0) + [()] * (self.least == 0)


Ranges = tuple[tuple[str, str], ...]
Item = str | Ranges | Repeat  # A string is the name of a rule.
Stack = tuple[Item, ...]


def items_of(word: str) -> list[Item]:
    def unescape(text: str) -> str:
        return text.encode().decode("unicode_escape")

    if word[0] == '"':
        return [((character, character),) for character in unescape(word[1:-1])]
    if word[0] == "[":
        one = r"(\\x..|\\u....|\\U........|\\.|.)"
        ranges = re.findall(f"{one}(?:-{one})?", word[1:-1])
        return [tuple((unescape(first), unescape(last or first)) for first, last in ranges)]
    return [word]


class Grammar:
    def __init__(self, text: str):
        self.rules: dict[str, list[Stack]] = {}
        for line in text.splitlines():
            name, body = line.split(" ::= ", 1)
            alternatives = self.rules[name] = [()]
            for word, least, most in ITEM.findall(body):
                if word == "|":
                    alternatives.append(())
                elif least:
                    alternatives[-1] += (Repeat(*items_of(word), int(least), int(most) if most else None),)
                else:
                    alternatives[-1] += tuple(items_of(word))
        self._ready = functools.cache(self._expand)

    def _alternatives(self, item: str | Repeat) -> list[Stack]:
        return self.rules[item] if isinstance(item, str) else item.alternatives()

    def _expand(self, stack: Stack) -> set[Stack]:
        """The stacks that this one stands for, each empty or with a character on top."""
        if not stack or isinstance(stack[0], tuple):
            return {stack}
        return {ready for start in self._alternatives(stack[0]) for ready in self._ready(start + stack[1:])}

    def stacks_after(self, text: str) -> set[Stack]:
        stacks = self._ready(("root",))
        for character in text:
            moved = [s[1:] for s in stacks if s and any(low <= character <= high for low, high in s[0])]
            stacks = {ready for stack in moved for ready in self._ready(stack)}
        return stacks

    def matches(self, text: str) -> bool:
        return () in self.stacks_after(text)

    def draw(self, chance: random.Random, steps: int = 5000) -> str | None:
        """A text by random choices, which favour the ends of ranges. None if it does not end in time."""
        text = ""
        pending: list[Item] = ["root"]
        for _ in range(steps):
            if not pending:
                return text
            item = pending.pop()
            if isinstance(item, tuple):
                low, high = map(ord, chance.choice(item))
                text += chr(chance.choice([low, high, chance.randint(low, high)]))
            else:
                pending += reversed(chance.choice(self._alternatives(item)))
        return None
