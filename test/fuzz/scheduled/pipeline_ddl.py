"""Random DDL on views, functions, dynamic tables and streams.

Each method makes one change, or none if it finds no target.
"""

from __future__ import annotations

from dice import Dice
from scheduled.client import Client
from scheduled.definitions import Definitions, create
from scheduled.graph import Graph, Node, Stream
from scheduled.oracles import Inspector
from scheduled.source_ddl import Choices
from scheduled.sources import Sources

MOST_NODES = 14
MOST_STREAMS = 4
MAINTENANCE = ["VACUUM FULL", "VACUUM ANALYZE", "REINDEX TABLE", "REINDEX TABLE CONCURRENTLY"]


class PipelineDdl:
    def __init__(self, client: Client, dice: Dice, sources: Sources, graph: Graph,
                 inspector: Inspector) -> None:
        self.client = client
        self.dice = dice
        self.sources = sources
        self.graph = graph
        self.inspector = inspector
        self.definitions = Definitions(client, dice, sources, graph)

    def harmless(self) -> Choices:
        """Changes after which every table that was there must go on incrementally."""
        return [(4, self.create_nodes), (1.5, self.migrate), (2, self.drop_node),
                (3, self.alter_lag), (2, self.suspend_or_resume), (1, self.maintain_table),
                (2, self.create_stream), (0.7, self.replace_stream), (1, self.drop_stream),
                (1, self.maintain_private_relation)]

    def rebuilding(self) -> Choices:
        return [(2, self.alter_mode), (3, self.replace_query), (1, self.replace_function),
                (0.7, self.drop_everything)]

    def populate(self) -> None:
        self._create(self.definitions.ledger_nodes())
        for _ in range(self.dice.randint(1, 4)):
            self.dice.weighted((3, self.create_nodes), (1, self.migrate))()
        for _ in range(self.dice.randint(1, 2)):
            self.create_stream()

    def create_nodes(self) -> None:
        if len(self.graph.nodes) < MOST_NODES:
            nodes = self.definitions.new_nodes()
            nodes[-1].is_loaded = nodes[-1].is_view or self.dice.chance(0.8)
            self._create(nodes)

    def _create(self, nodes: list[Node]) -> None:
        for node in nodes:
            self.client.insist(create(node), may_lose=True)
            self.graph.nodes.append(node)

    def migrate(self) -> None:
        """Make a pipeline in one transaction, which may first alter a source or be given up."""
        if len(self.graph.nodes) >= MOST_NODES:
            return
        nodes = self.definitions.new_nodes() + self.definitions.new_nodes()
        statements = [create(node) for node in nodes]
        if self.dice.chance(0.3):
            statements.insert(0, "ALTER TABLE credits ALTER memo SET DEFAULT 'none'")
        if self.dice.chance(0.2):
            self.client.insist("SAVEPOINT start", *statements, "ROLLBACK TO start", may_lose=True)
        else:
            self.client.insist(*statements, "SELECT", may_lose=True)
            self.graph.nodes += nodes

    def drop_node(self) -> None:
        for node in self.dice.some(self.graph.nodes, 1, 1):
            self._drop([node, *self.graph.descendants(node.name)])

    def _drop(self, nodes: list[Node]) -> None:
        """The nodes must include all their descendants."""
        self.inspector.check_history([node for node in nodes if not node.is_view])
        for stream in self.graph.streams_on(node.name for node in nodes):
            self._drop_stream(stream)
        self.graph.remove(nodes, [])
        for node in nodes if self.dice.chance(0.5) else reversed(nodes):
            kind = "VIEW" if node.is_view else "MATERIALIZED VIEW"
            self.client.insist(f"DROP {kind} IF EXISTS {node.name} CASCADE")

    def drop_everything(self) -> None:
        """With nothing left to maintain, a database gives up its slot, and needs a new one."""
        for stream in self.graph.streams:
            self._drop_stream(stream)
        self._drop(self.graph.nodes)
        if self.dice.chance(0.5):
            self.inspector.check_slot_goes()
        elif self.dice.chance(0.4):
            self.client.insist("DROP EXTENSION dynamic_tables CASCADE")
            self.client.insist("CREATE EXTENSION dynamic_tables SCHEMA public")
        self.populate()

    def alter_lag(self) -> None:
        for table in self.dice.some(self.graph.tables, 1, 1):
            table.lag = self.definitions.lag()
            self._alter(table, "target_lag", table.lag)

    def alter_mode(self) -> None:
        """The query of a comparison need not be one that can be incremental."""
        tables = [table for table in self.graph.tables if not table.compares]
        for table in self.dice.some(tables, 1, 1):
            self.inspector.check_history([table])
            table.mode, table.may_rebuild = self.definitions.mode(), True
            self._alter(table, "refresh_mode", table.mode)

    def _alter(self, table: Node, option: str, value: str) -> None:
        self.client.insist(self.dice.choice([
            f"SELECT dynamic_tables.alter_dynamic_table('{table.name}', {option} => '{value}')",
            f"ALTER MATERIALIZED VIEW {table.name} SET (dynamic_tables.{option} = '{value}')"]))

    def suspend_or_resume(self) -> None:
        if self.graph.suspended:
            self.resume()
        elif self.graph.tables:
            self.graph.suspended = self.dice.choice(self.graph.tables)
            self.client.insist(f"SELECT dynamic_tables.suspend('{self.graph.suspended.name}')")

    def resume(self) -> None:
        if self.graph.suspended:
            self.client.insist(f"SELECT dynamic_tables.resume('{self.graph.suspended.name}')")
            self.graph.suspended = None

    def maintain_table(self) -> None:
        for table in self.dice.some(self.graph.loaded_tables, 1, 1):
            self.client.insist(f"{self.dice.choice(MAINTENANCE)} {table.name}")

    def maintain_private_relation(self) -> None:
        """Maintenance of a whole database reaches these too."""
        name = self.dice.choice(["_change_log", "_change_log", "_offsets", "_status", "_history",
                                 "_sources", "_capture"])
        self.client.insist(f"{self.dice.choice(MAINTENANCE)} dynamic_tables.{name}")

    def replace_query(self) -> None:
        nodes = [node for node in self.graph.nodes if node.side or node.has_plain_types]
        for node in self.dice.some(nodes, 1, 1):
            self._drop([each for each in self.graph.nodes if each.compares is node])
            if not node.is_view:
                self.inspector.check_history([node])
            node.query, node.may_rebuild = self.definitions.other_query(node), True
            if node.is_view:
                self.graph.allow_rebuild(node.name)
            self.client.insist(create(node, is_replacement=True), may_lose=not node.is_view)

    def replace_function(self) -> None:
        """PostgreSQL takes no lock for this, so a refresh that is under way may use both bodies."""
        self.graph.allow_rebuild("bucket")
        for node in self.graph.descendants("bucket"):
            node.may_violate = True
        self.client.insist("CREATE OR REPLACE FUNCTION bucket(x int) RETURNS int LANGUAGE sql "
                           f"IMMUTABLE RETURN coalesce(x, 0) / {self.dice.randint(1, 3)}")

    def create_stream(self) -> None:
        if len(self.graph.streams) >= MOST_STREAMS:
            return
        stream = self._new_stream()
        self.client.insist(f"CREATE TABLE {stream.name}_copy (image text, copies bigint)")
        if stream.view:
            self.client.insist(
                f"CREATE VIEW {stream.relation} AS SELECT {', '.join(stream.columns)} "
                f"FROM {stream.source} WHERE {stream.view}")
        self.client.insist(stream.create(), may_lose=True)
        if stream.is_for_task:
            self.client.insist(
                f"SELECT dynamic_tables.create_task('{stream.name}_task', "
                f"$q${stream.consume()}$q$, "
                f"condition => $q$dynamic_tables.stream_has_data('{stream.name}')$q$, "
                "suspend_after_failures => 0)",
                f"SELECT dynamic_tables.resume_task('{stream.name}_task')")
        self.graph.streams.append(stream)

    def _new_stream(self) -> Stream:
        name, is_for_task = f"stream{self.graph.new_number()}", self.dice.chance(0.5)
        tables = self.graph.loaded_tables
        if tables and self.dice.chance(0.35):
            table = self.dice.choice(tables)
            return Stream(name, table.name, table.columns, is_for_task)
        source = self.dice.choice([each for each in self.sources.all if not each.is_unlogged])
        view = f"{source.columns[1]} <> 1" if self.dice.chance(0.25) else ""
        return Stream(name, source.name, source.columns + source.spare_columns, is_for_task, view)

    def replace_stream(self) -> None:
        """The new stream of a table would show any column that was added since."""
        for stream in self.dice.some(self.graph.streams, 1, 1):
            self.client.insist(f"TRUNCATE {stream.name}_copy", stream.create(), may_lose=True)
            for source in self.sources.all:
                if source.name == stream.relation:
                    stream.unread = list(source.spare_columns)

    def drop_stream(self) -> None:
        for stream in self.dice.some(self.graph.streams, 1, 1):
            self._drop_stream(stream)

    def _drop_stream(self, stream: Stream) -> None:
        self.graph.remove([], [stream])
        if stream.is_for_task:
            self.client.insist(f"SELECT dynamic_tables.drop_task('{stream.name}_task')")
        self.client.insist(f"SELECT dynamic_tables.drop_stream('{stream.name}')")
        self.client.insist(f"DROP TABLE {stream.name}_copy")
        if stream.view:
            self.client.insist(f"DROP VIEW {stream.relation}")
