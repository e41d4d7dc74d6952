"""What must hold of tables, streams and the history of refreshes."""

from __future__ import annotations

import re
from datetime import datetime, timezone

from scheduled.client import Client, Fault, tries
from scheduled.graph import Graph, Node, Stream
from trial import general

# No DDL of the fuzzer's accounts for these reasons to rebuild.
NEVER_A_REASON = re.compile("after an error|missing from the log|unknown format|could not keep")

# The manual has refresh() recompute in this case, where the scheduler starts again.
ATTACHED_MEANWHILE = "gained or lost a partition or child during the refresh"


def difference(client: Client, stored: str, right: str) -> str:
    """Both queries give rows as text, with their numbers of copies."""
    rows = client.run(
        f"SELECT sum(copies), left(image, 200) FROM ({stored} UNION ALL "
        f"SELECT image, -copies FROM ({right}) r (image, copies)) sides (image, copies) "
        "GROUP BY image HAVING sum(copies) <> 0 ORDER BY image LIMIT 10")
    return "\n".join(f"{copies:+} {image}" for copies, image in rows)


def check_invariant(client: Client, table: Node) -> None:
    """This holds at any time, whatever is being written."""
    rows = client.run(f"SELECT t::text FROM {table.name} t WHERE {table.violation} LIMIT 10")
    if rows and not table.may_violate:
        raise Fault("a table equals its query at no one instant",
                    f"{table.name} has rows with {table.violation}: {rows}")
    client.counts["invariants"] += 1


def check_copy_invariant(client: Client, stream: Stream) -> None:
    rows = client.run(f"SELECT left(image, 200) FROM {stream.name}_copy WHERE copies < 0")
    if rows:
        raise Fault("a stream deleted a row that it had not inserted", f"{stream.name}: {rows}")
    client.counts["invariants"] += 1


class Inspector:
    """The checks for which nobody may be writing, and that of the history."""

    def __init__(self, client: Client, graph: Graph) -> None:
        self.client = client
        self.graph = graph
        self.history_read: dict[Node, datetime] = {}

    def check_all(self) -> None:
        """Nothing here asks for a refresh, which would hide one that the scheduler forgot."""
        tables = self.graph.scheduled()
        self._await_scheduler(tables)
        for table in tables:
            self._check_rows(table)
        self.check_history(self.graph.tables)
        for table in tables:
            table.is_loaded, table.may_rebuild, table.may_violate = True, False, False
        for stream in self.graph.streams:
            self._check_copy(stream)
        self.client.counts["quiet points"] += 1

    def _await_scheduler(self, tables: list[Node]) -> None:
        now = self.client.value("SELECT clock_timestamp()::text")
        names = ",".join(table.name for table in tables)
        self.client.note(f"-- Wait until {names or 'no table'} reach {now}, and compare.")
        for _ in tries():
            late = self.client.run(
                "SELECT name, data_timestamp::text, scheduling_state, state_reason "
                f"FROM unnest('{{{names}}}'::text[]) AS wanted (name) "
                "LEFT JOIN dynamic_tables.tables USING (name) "
                f"WHERE (data_timestamp >= '{now}') IS NOT TRUE")
            if not late:
                return
            if any(state == "SUSPENDED" for _, _, state, _ in late):
                break
        self.check_history(self.graph.tables)
        raise Fault("the scheduler left a table behind", f"not as fresh as {now}: {late}")

    def _check_rows(self, table: Node) -> None:
        wrong = difference(self.client, f"SELECT ROW(t.*)::text, 1 FROM {table.name} t",
                           f"SELECT ROW(q.*)::text, 1 FROM ({table.query}) q")
        if wrong:
            raise Fault("a table that is said to be fresh has wrong rows",
                        f"{table.name}: {table.query}\n{wrong}")
        self.client.counts["comparisons"] += 1

    def _check_copy(self, stream: Stream) -> None:
        """The first consumption of a stream may give only its initial rows."""
        client = self.client
        if not stream.is_for_task:
            client.insist(stream.consume())
            client.insist(stream.consume())
        for _ in tries():
            is_drained = not stream.is_for_task or not client.value(
                f"SELECT dynamic_tables.stream_has_data('{stream.name}')")
            if is_drained:
                break
        else:
            raise Fault("a task left its stream unconsumed", stream.name)
        wrong = difference(client, f"TABLE {stream.name}_copy",
                           f"SELECT {stream.image}, 1 FROM {stream.relation}")
        if wrong:
            raise Fault("a stream's copy differs from its source",
                        f"{stream.name} on {stream.source}\n{wrong}")
        client.counts["copies"] += 1

    def check_slot_goes(self) -> None:
        """For a database that has nothing left to maintain.  Writers may go on."""
        for _ in tries():
            if not self.client.run(
                    "SELECT FROM pg_replication_slots WHERE database = current_database()"):
                self.client.counts["slots given up"] += 1
                return
        raise Fault("a database with nothing to maintain kept its slot")

    def check_history(self, tables: list[Node]) -> None:
        """Judge the refreshes since the last call.  A table's history is dropped with it."""
        for table in tables:
            since = self.history_read.get(table, datetime.fromtimestamp(0, timezone.utc))
            for start, *entry in self.client.run(
                    "SELECT refresh_start_time, refresh_trigger, state, refresh_action, "
                    f"coalesce(state_message, '') FROM dynamic_tables.refresh_history('{table.name}"
                    f"', result_limit => NULL) WHERE refresh_start_time > '{since}' ORDER BY 1"):
                self.history_read[table] = start
                self._check_refresh(table, start, *entry)

    def _check_refresh(self, table: Node, start: datetime, trigger: str, state: str, action: str,
                       reason: str) -> None:
        """The caller of a manual refresh has had its error, and judged it."""
        if trigger == "SCHEDULED":
            self.client.counts[action or state] += 1
        if state != "SUCCEEDED":
            is_right = trigger != "SCHEDULED" or "gave way" in reason
        elif NEVER_A_REASON.search(reason):
            is_right = trigger != "SCHEDULED" and ATTACHED_MEANWHILE in reason
        else:
            is_right = (action in ("INCREMENTAL", "NO_DATA") or table.may_rebuild
                        or (action == "FULL" and table.mode != "incremental" and not reason))
        if not is_right:
            raise Fault(f"a refresh was {action or state}: {general(reason)}",
                        f"{trigger} at {start}: {reason}\n{table.name}: {table.query}")
