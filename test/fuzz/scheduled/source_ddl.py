"""Random DDL on source tables.  Each method makes one change, or none if it finds no target."""

from __future__ import annotations

from typing import Callable

from dice import Dice
from scheduled.client import Client
from scheduled.graph import Graph
from scheduled.sources import LASTING_PARTITIONS, Source, Sources, create_partition, ledger_rows
from session import SqlError

Choices = list[tuple[float, Callable[[], None]]]

MOST_SPARES = 3  # columns, indexes or partitions that DDL adds to one table


class SourceDdl:
    def __init__(self, client: Client, dice: Dice, sources: Sources, graph: Graph) -> None:
        self.client = client
        self.dice = dice
        self.sources = sources
        self.graph = graph

    def harmless(self) -> Choices:
        """Changes after which every table must go on incrementally."""
        return [(2, self.add_column), (1, self.drop_column), (1, self.rename), (2, self.vacuum),
                (2, self.index), (1, self.reindex), (1, self.replica_identity),
                (3, self.add_partition), (3, self.remove_partition)]

    def rebuilding(self) -> Choices:
        return [(2, self.rewrite), (2, self.truncate), (0.5, self.switch_logging)]

    def add_column(self, default: str = "") -> None:
        source = self.dice.choice(self.sources.all)
        if len(source.spare_columns) >= MOST_SPARES:
            return
        name = f"spare{self.graph.new_number()}"
        if default:
            self.graph.allow_rebuild(source.name)
        self.client.insist(f"ALTER TABLE {source.name} ADD {name} int "
                           f"DEFAULT {default or self.dice.choice(['NULL', '7'])}")
        source.spare_columns.append(name)

    def drop_column(self) -> None:
        if source := self._any(self._has_free_column):
            self.client.insist(f"ALTER TABLE {source.name} DROP {source.spare_columns.pop()}")

    def rename(self) -> None:
        """Others see only a spare column's new name, since their statements use the old ones."""
        source = self.dice.choice(self.sources.all)
        alter, column = f"ALTER TABLE {source.name} RENAME", self.dice.choice(source.columns)
        if self._has_free_column(source):
            old = source.spare_columns.pop()
            source.spare_columns.append(f"spare{self.graph.new_number()}")
            self.client.insist(f"{alter} {old} TO {source.spare_columns[-1]}")
        elif self.dice.chance(0.5):
            self.client.insist(f"{alter} {column} TO renamed", f"{alter} renamed TO {column}")
        else:
            self.client.insist(f"{alter} TO renamed",
                               f"ALTER TABLE renamed RENAME TO {source.name}")

    def rewrite(self) -> None:
        if source := self._any(self._has_free_column):
            column = source.spare_columns[-1]
            self.graph.allow_rebuild(source.name)
            self.client.insist(f"ALTER TABLE {source.name} ALTER {column} "
                               f"TYPE {self.dice.choice(['int', 'bigint'])} USING {column} + 1")
        else:
            self.add_column("(random() * 9)::int")

    def vacuum(self) -> None:
        command = self.dice.choice(["VACUUM FULL", "VACUUM FULL", "VACUUM FREEZE", "ANALYZE"])
        name = self._table_or_partition(self.dice.choice(self.sources.all))
        self.client.insist(f"{command} {name}")

    def index(self) -> None:
        source = self.dice.choice(self.sources.all)
        how = "CONCURRENTLY" if not source.is_partitioned and self.dice.chance(0.5) else ""
        if source.indexes and self.dice.chance(len(source.indexes) / MOST_SPARES):
            self.client.insist(f"DROP INDEX {how} {source.indexes.pop()}")
            return
        source.indexes.append(f"index{self.graph.new_number()}")
        self.client.insist(f"CREATE INDEX {how} IF NOT EXISTS {source.indexes[-1]} "
                           f"ON {source.name} ({self.dice.choice(source.columns[:3])})")

    def reindex(self) -> None:
        name = self._table_or_partition(self.dice.choice(self.sources.all))
        self.client.insist(f"REINDEX TABLE {self.dice.choice(['', 'CONCURRENTLY'])} {name}")

    def replica_identity(self) -> None:
        name = self._table_or_partition(self.dice.choice(self.sources.all))
        identity = self.dice.choice(["DEFAULT", "NOTHING", "FULL"])
        self.client.insist(f"ALTER TABLE {name} REPLICA IDENTITY {identity}")

    def truncate(self) -> None:
        source = self.dice.choice(self.sources.all)
        is_random = source.name in self.sources.random
        for name in [source.name] if is_random else ["credits", "debits"]:
            self.graph.allow_rebuild(name)
        self.client.insist(
            f"TRUNCATE {self._table_or_partition(source) if is_random else 'credits, debits'}")

    def switch_logging(self) -> None:
        """A stream would go stale.  A query of unlogged tables alone is refused as incremental."""
        source = self._any(lambda each: not each.is_partitioned and not each.is_unlogged
                           and not self.graph.streams_on([each.name]))
        if source:
            self.graph.allow_rebuild(source.name)
            self.client.insist(f"ALTER TABLE {source.name} SET UNLOGGED",
                               f"ALTER TABLE {source.name} SET LOGGED")

    def add_partition(self) -> None:
        source = self._any(lambda each: each.is_partitioned and len(each.partitions) < MOST_SPARES)
        if not source:
            return
        number = self.graph.new_number()
        name = f"{source.name}_{number}"
        if source.name == "debits":
            fill = (f"INSERT INTO {name} (id, account, amount, part) "
                    f"SELECT *, {number} FROM ({ledger_rows(number)}) entries")
            balance = [f"INSERT INTO credits {ledger_rows(number)}"]
        else:
            fill, balance = self.sources.random[source.name].fill(name, number), []
        create = f"CREATE TABLE {name} (LIKE {source.name})"
        attach = f"ALTER TABLE {source.name} ATTACH PARTITION {name} FOR VALUES IN ({number})"
        for transaction in self.dice.choice([
                [[create, fill], [*balance, attach]], [[*balance, create, fill, attach]],
                [[create_partition(source.name, number)], [*balance, fill]],
                [[*balance, create_partition(source.name, number), fill]]]):
            self.client.insist(*transaction)
        source.partitions.append(number)

    def remove_partition(self) -> None:
        source = self._any(lambda each: bool(each.partitions))
        if not source:
            return
        number = source.partitions.pop(self.dice.randrange(len(source.partitions)))
        name = f"{source.name}_{number}"
        detach = f"ALTER TABLE {source.name} DETACH PARTITION {name}"
        if source.name != "debits" and self.dice.chance(0.4):
            self.client.retry(lambda: self._detach_concurrently(detach, name))
        else:
            statements = [self.dice.choice([detach, f"DROP TABLE {name}"])]
            if source.name == "debits":
                statements.insert(0, f"DELETE FROM credits WHERE id / 1000 = {number}")
            streams = self.graph.streams_on([source.name])
            statements += [stream.consume() for stream in self.dice.some(streams, 0, 1)]
            self._remove_partition(statements)
        self.client.insist(f"DROP TABLE IF EXISTS {name}")

    def _remove_partition(self, statements: list[str]) -> None:
        """A stream with initial rows to show refuses to be read after its source has changed."""
        if statements[-1].startswith("MERGE"):
            try:
                for sql in ["BEGIN", *statements, "COMMIT"]:
                    self.client.do(sql)
                return
            except SqlError as error:
                self.client.excuse(error)
                statements = statements[:-1]
        self.client.insist(*statements)

    def _detach_concurrently(self, detach: str, name: str) -> None:
        is_begun = self.client.value(
            f"SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = '{name}'::regclass")
        self.client.do(f"{detach} {'FINALIZE' if is_begun else 'CONCURRENTLY'}")

    def _any(self, test: Callable[[Source], bool]) -> Source | None:
        sources = [source for source in self.sources.all if test(source)]
        return self.dice.choice(sources) if sources else None

    def _has_free_column(self, source: Source) -> bool:
        """Is its last spare column one that no stream shows?"""
        return bool(source.spare_columns) and not any(
            source.spare_columns[-1] in stream.columns + stream.unread
            for stream in self.graph.streams_on([source.name]))

    def _table_or_partition(self, source: Source) -> str:
        if source.is_partitioned and self.dice.chance(0.5):
            numbers = [*range(LASTING_PARTITIONS), *source.partitions]
            return f"{source.name}_{self.dice.choice(numbers)}"
        return source.name
