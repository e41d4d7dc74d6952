"""Sessions that read tables and consume streams while those are written, altered and dropped."""

from __future__ import annotations

from typing import Callable, TypeVar

from dice import Dice
from scheduled.client import NOT_READY, Client, Fault
from scheduled.graph import Graph, Node, Stream
from scheduled.oracles import check_copy_invariant, check_invariant
from session import SqlError

Target = TypeVar("Target", Node, Stream)

# An object that was dropped is undefined, or no longer of its kind.
GONE = ("42P01", "42704", "42809")


class Reader:
    def __init__(self, client: Client, dice: Dice, graph: Graph) -> None:
        self.client = client
        self.dice = dice
        self.graph = graph

    def read(self) -> None:
        self._use([table for table in self.graph.loaded_tables if table.violation],
                  lambda table: check_invariant(self.client, table))
        if self.dice.chance(0.2):
            self._use(self.graph.streams, lambda stream: check_copy_invariant(self.client, stream))

    def consume(self) -> None:
        self._use([each for each in self.graph.streams if not each.is_for_task], self._consume)

    def verify(self) -> None:
        """A manual refresh, which competes with the scheduler's."""
        self._use(self.graph.tables, self._verify)

    def _use(self, targets: list[Target], action: Callable[[Target], None]) -> None:
        if not targets:
            return
        target = self.dice.choice(targets)
        try:
            action(target)
        except SqlError as error:
            if not (target.is_dropped and error.code in (*GONE, NOT_READY)):
                self.client.excuse(error)

    def _consume(self, stream: Stream) -> None:
        level = self.dice.weighted((4, "READ COMMITTED"), (1, "REPEATABLE READ"))
        self.client.do(f"BEGIN ISOLATION LEVEL {level}")
        self.client.do(stream.consume())
        self.client.do(self.dice.weighted((5, "COMMIT"), (1, "ROLLBACK")))
        self.client.counts["consumptions"] += 1

    def _verify(self, table: Node) -> None:
        rows = self.client.do(f"SELECT * FROM dynamic_tables.verify('{table.name}') LIMIT 10")
        if rows and not table.may_violate:
            raise Fault("verify() found wrong rows", f"{table.name}: {table.query}\n{rows}")
        self.client.counts["verifications"] += 1
