"""Cut a failing scenario down while it still fails in the same way."""

from __future__ import annotations

import re
import time
from collections import Counter
from dataclasses import replace
from typing import Callable

from fragments import Sql
from rounds import check, set_up
from scenario import Definition, Scenario
from session import Crash, Session, SqlError
from trial import CRASH, Failure


class Shrinker:
    def __init__(self, session: Session, scenario: Scenario, failure: Failure,
                 dry_run: bool) -> None:
        self.session = session
        self.scenario = scenario.only([failure.table])
        self.failure = failure
        self.dry_run = dry_run
        self.deadline = 0.0
        self.tried: set[str] = set()

    def shrink(self, seconds: float) -> bool:
        """False if the failure does not come again when its table is alone."""
        self.deadline = time.monotonic() + seconds
        if not self._fails(self.scenario):
            return False
        size = None
        while size != (size := len(self.scenario.as_case(""))):
            self._drop_steps()
            self._hoist_subquery()
            self._drop_unused_tables()
            for definition in reversed(self.scenario.definitions):
                if definition in self.scenario.only([self.failure.table]).definitions:
                    self._simplify(definition)
            self._drop_unused_tables()
            self._drop_statements()
        return True

    def _fails(self, candidate: Scenario) -> bool:
        if time.monotonic() > self.deadline:
            return False
        text = candidate.as_case("")
        if text in self.tried or "SELECT ?" in text:
            return False
        self.tried.add(text)
        for failure in self._failures(candidate.only([self.failure.table])):
            if (failure.table, failure.message) == (self.failure.table, self.failure.message):
                self.scenario, self.failure = candidate, failure
                return True
        return False

    def _failures(self, scenario: Scenario) -> list[Failure]:
        # Without an ordinary table, a refusal to be incremental would be right.
        if not all(re.search(r"\b[rvd]\d+ x", str(each.query)) for each in scenario.definitions):
            return []
        try:
            with self.session.fresh_schema():
                answers = set_up(self.session, scenario)
                if answers.rejected:
                    return []
                return check(self.session, scenario, answers, self.dry_run, Counter())
        except SqlError:
            return []
        except Crash as crash:
            self.session.reconnect()
            return [] if crash.bystander else [Failure(crash.table, CRASH)]

    def _drop_steps(self) -> None:
        """From the end, and from the start by making them part of the setup."""
        while self.scenario.steps and self._fails(
                replace(self.scenario, steps=self.scenario.steps[:-1])):
            pass
        while len(self.scenario.steps) > 1:
            first, *rest = self.scenario.steps
            if not self._fails(
                    replace(self.scenario, setup=self.scenario.setup + first, steps=rest)):
                break

    def _hoist_subquery(self) -> None:
        *inputs, last = self.scenario.definitions
        subqueries = [node for node in last.query.walk() if node.is_query]
        for node in sorted(subqueries, key=lambda node: len(str(node))):
            if self._fails(replace(self.scenario,
                                   definitions=[*inputs, replace(last, query=node)])):
                return

    def _simplify(self, definition: Definition) -> None:
        done: set[Sql] = set()
        while node := next((node for node in definition.query.walk()
                            if node.simpler and node not in done), None):
            done.add(node)
            before, size = node.replacement, len(str(node))
            for simpler in node.simpler:
                node.replacement = simpler
                if simpler is not before and (before is None or len(str(node)) < size) \
                        and self._fails(self.scenario):
                    break
                node.replacement = before

    def _drop_unused_tables(self) -> None:
        scenario = self.scenario
        queries = " ".join(str(each.query)
                           for each in scenario.only([self.failure.table]).definitions)

        def used(statements: list[str]) -> list[str]:
            return [sql for sql in statements if all(
                name in queries for name in re.findall(r"\b(?:[ru]\d|bucket|total|glue)\b", sql))]

        self._fails(replace(scenario, setup=used(scenario.setup),
                            steps=[used(step) for step in scenario.steps]))

    def _drop_statements(self) -> None:
        for index, step in enumerate(self.scenario.steps):
            self._thin(step, lambda kept: replace(self.scenario, steps=[
                kept if number == index else each
                for number, each in enumerate(self.scenario.steps)]))
        self._fails(replace(self.scenario, steps=[step for step in self.scenario.steps if step]))
        self._thin(self.scenario.setup, lambda kept: replace(self.scenario, setup=kept))

    def _thin(self, statements: list[str], rebuild: Callable[[list[str]], Scenario]) -> None:
        for width in (4, 1):
            for start in reversed(range(0, len(statements), width)):
                kept = statements[:start] + statements[start + width:]
                if self._fails(rebuild(kept)):
                    statements = kept
