"""The application's writes, none of which may ever fail."""

from __future__ import annotations

import copy
import time

from dice import Dice
from scheduled.client import Client, Fault
from scheduled.sources import RandomTable, Sources, ledger_change
from session import SqlError
from trial import general


class Writer:
    def __init__(self, client: Client, dice: Dice, number: int, sources: Sources) -> None:
        self.client = client
        self.dice = dice
        self.number = number
        self.tables = [copy.copy(table) for table in sources.random.values()]
        for table in self.tables:
            table.dice = dice

    def transaction(self) -> None:
        try:
            self.client.do("BEGIN")
            for statements in self._parts():
                self._write(statements)
            self._finish()
        except SqlError as error:
            raise Fault(f"a write failed: {general(error.message)}", str(error)) from error

    def _parts(self) -> list[list[str]]:
        """Groups of statements, of which any may be rolled back."""
        dice = self.dice
        parts = [ledger_change(dice, self.number) for _ in range(dice.choice([0, 1, 1, 2, 3]))]
        for key, table in enumerate(self.tables):
            if dice.chance(0.35):
                parts.append(self._change(table, key))
        return parts or [ledger_change(dice, self.number)]

    def _change(self, table: RandomTable, key: int) -> list[str]:
        """Random statements meet rows in any order, so writers take turns in each table."""
        return [f"SELECT pg_advisory_xact_lock({key})",
                *(table.change() for _ in range(self.dice.randint(1, 3))), table.trim()]

    def _write(self, statements: list[str]) -> None:
        ending = self.dice.weighted((6, ""), (1, "RELEASE"), (1, "ROLLBACK TO"), (1, "open"))
        if ending:
            self.client.do("SAVEPOINT part")
        for sql in statements:
            self.client.do(sql)
            self._dawdle(0.04)
        if ending not in ("", "open"):
            self.client.do(f"{ending} part")

    def _finish(self) -> None:
        ending = self.dice.weighted((7, "COMMIT"), (1, "ROLLBACK"))
        if self.dice.chance(0.15):
            name = f"'{self.client.connection.info.dbname} {self.number}'"
            self.client.do(f"PREPARE TRANSACTION {name}")
            self._dawdle(0.5)
            ending += f" PREPARED {name}"
            self.client.counts["prepared"] += 1
        self.client.do(ending)
        self.client.counts["transactions"] += 1

    def _dawdle(self, probability: float) -> None:
        """Stay open across some refreshes, so that commits come in another order than writes."""
        if self.dice.chance(probability):
            time.sleep(self.dice.weighted((10, 0.02), (4, 0.1), (1, 0.4)))
