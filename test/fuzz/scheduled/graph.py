"""What the fuzzer believes to exist in a database: views, dynamic tables and streams.

Only the thread that runs DDL changes it.  That thread adds an object after its
creation has committed, and marks it as dropped before it drops it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Iterable

from scope import Query

SHORT_LAGS = ["50 ms", "200 ms", "200 ms", "500 ms", "1 second"]
LONG_LAGS = ["downstream", "downstream", "1 hour"]  # Only a consumer gets such a table refreshed.


@dataclass(eq=False)
class Node:
    """A view, whose name starts with "v", or a dynamic table, whose name starts with "d"."""

    name: str
    query: str
    columns: list[str]
    lag: str = ""
    mode: str = ""
    shape: Query | None = None  # of a random query
    has_plain_types: bool = False  # No column has a type modifier, so another query can match.
    side: str = ""  # "credits" or "debits", if it has the same sum for each account as that
    violation: str = ""  # a condition that none of its rows may ever meet
    compares: Node | None = None  # the table from which it subtracts that table's query
    is_loaded: bool = True
    is_dropped: bool = False

    # These last until the table is next found to be right.
    may_rebuild: bool = True
    may_violate: bool = False

    @property
    def is_view(self) -> bool:
        return self.name.startswith("v")

    @property
    def inputs(self) -> set[str]:
        """The relations that the query names, and the one function that DDL replaces."""
        return set(re.findall(r"\b(?:[vdru]\d+|credits|debits|bucket)\b", self.query))


@dataclass(eq=False)
class Stream:
    """A stream, and a table that counts the copies of each row that the stream has told of."""

    name: str
    source: str
    columns: list[str]
    is_for_task: bool  # If not, sessions consume it.
    view: str = ""  # the condition of a view between the source and the stream
    unread: list[str] = field(default_factory=list)  # its columns that the copy leaves out
    is_dropped: bool = False

    @property
    def image(self) -> str:
        return f"ROW({', '.join(self.columns)})::text"

    @property
    def relation(self) -> str:
        return f"{self.name}_view" if self.view else self.source

    def create(self) -> str:
        return (f"SELECT dynamic_tables.create_stream('{self.name}', '{self.relation}', "
                "show_initial_rows => true, or_replace => true)")

    def consume(self) -> str:
        return (
            f"MERGE INTO {self.name}_copy c USING (SELECT {self.image} AS image, "
            "sum(CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END) AS copies "
            f"FROM {self.name} GROUP BY 1) s ON c.image = s.image "
            "WHEN MATCHED AND c.copies + s.copies = 0 THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET copies = c.copies + s.copies "
            "WHEN NOT MATCHED AND s.copies <> 0 THEN INSERT VALUES (s.image, s.copies)")


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)  # each after those that it reads
    streams: list[Stream] = field(default_factory=list)
    suspended: Node | None = None
    names_made: int = 0

    def new_number(self) -> int:
        self.names_made += 1
        return self.names_made + 9

    @property
    def tables(self) -> list[Node]:
        return [node for node in self.nodes if not node.is_view]

    @property
    def loaded_tables(self) -> list[Node]:
        return [table for table in self.tables if table.is_loaded]

    def descendants(self, name: str, through_tables: bool = True) -> list[Node]:
        names = {name}
        found = []
        for node in self.nodes:
            if node.inputs & names:
                found.append(node)
                if through_tables or node.is_view:
                    names.add(node.name)
        return found

    def scheduled(self) -> list[Node]:
        """The tables that the scheduler must keep fresh, once none is suspended."""
        needed: set[str] = set()
        for node in reversed(self.nodes):
            if node.lag in SHORT_LAGS or node.name in needed:
                needed |= {node.name} | node.inputs
        return [table for table in self.tables if table.name in needed]

    def streams_on(self, names: Iterable[str]) -> list[Stream]:
        wanted = set(names)
        return [stream for stream in self.streams if stream.source in wanted]

    def allow_rebuild(self, name: str) -> None:
        """Note a change of something that, by the manual, rebuilds the tables that read it."""
        for node in self.descendants(name, through_tables=False):
            node.may_rebuild = True

    def remove(self, nodes: list[Node], streams: list[Stream]) -> None:
        for each in [*nodes, *streams]:
            each.is_dropped = True
        self.nodes = [node for node in self.nodes if not node.is_dropped]
        self.streams = [stream for stream in self.streams if not stream.is_dropped]
        if self.suspended in nodes:
            self.suspended = None
