"""SQL text as a tree whose nodes know their own simpler forms.

The generator offers only replacements that leave a query with one right
answer.  They need not leave it valid: the shrinker finds that out by trying.
A node that is used in two places, as a group key is, changes in both.
"""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence


class Sql:
    """Parts in a row.  It is blank while the node that it `needs` is blank."""

    def __init__(self, *parts: str | Sql, simpler: Iterable[Sql] = (),
                 needs: Sql | None = None, is_query: bool = False) -> None:
        self.parts = parts
        self.simpler = list(simpler)
        self.needs = needs
        self.is_query = is_query
        self.replacement: Sql | None = None

    def __str__(self) -> str:
        if self.needs is not None and not str(self.needs):
            return ""
        if self.replacement is not None:
            return str(self.replacement)
        return self.combine([str(part) for part in self.parts])

    def combine(self, texts: list[str]) -> str:
        return "".join(texts)

    def walk(self) -> Iterator[Sql]:
        """The nodes that now shape the text, each before its parts."""
        if self.needs is not None:
            if not str(self.needs):
                return
            yield self.needs
        yield self
        for part in self.parts if self.replacement is None else (self.replacement,):
            if isinstance(part, Sql):
                yield from part.walk()


class Series(Sql):
    """The parts that are not blank, with separators, after a prefix if there are any."""

    def __init__(self, items: Iterable[str | Sql], separator: str = ", ",
                 prefix: str = "", if_empty: str = "") -> None:
        super().__init__(*items)
        self.separator = separator
        self.prefix = prefix
        self.if_empty = if_empty

    def combine(self, texts: list[str]) -> str:
        body = self.separator.join(text for text in texts if text)
        return self.prefix + body if body else self.if_empty


def optional(*parts: str | Sql) -> Sql:
    """Text that the shrinker may leave out."""
    return Sql(*parts, simpler=[Sql()])


def fill(template: str, arguments: Sequence[str | Sql], simpler: Iterable[Sql] = ()) -> Sql:
    """The template with an argument in the place of each "$"."""
    first, *rest = template.split("$")
    parts: list[str | Sql] = [first]
    for argument, text in zip(arguments, rest):
        parts += [argument, text]
    return Sql(*parts, simpler=simpler)
