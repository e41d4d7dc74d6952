"""The right answers: each query's own rows after each step.

They are worked out first, in a transaction that is rolled back and with views
in the place of dynamic tables.  So each query is planned once, and a dull or
oversized one is known before any time goes into maintaining it.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from scenario import Scenario
from session import Session, SqlError

MOST_ROWS = 400

Rows = list[str]  # sorted


@dataclass
class Answers:
    rows: dict[str, list[Rows]] = field(default_factory=dict)  # at the start, then after each step
    rejected: dict[str, str] = field(default_factory=dict)  # why a query has no answer

    def changes(self, name: str) -> int:
        states = self.rows[name]
        return sum(before != after for before, after in zip(states, states[1:]))


def as_text(query: object) -> str:
    return f"SELECT whole::text FROM ({query}) whole"


def rehearse(session: Session, scenario: Scenario, settings: str = "") -> Answers:
    """The scenario's tables must be as its setup left them, and will be so again."""
    answers = Answers()

    def attempt(name: str, sql: str) -> Rows | None:
        try:
            return sorted(row for row, in session.run(sql))
        except SqlError as error:
            session.run("ROLLBACK TO attempt")
            answers.rejected[name] = error.message
            answers.rows.pop(name, None)
            return None

    def record() -> None:
        for name in list(answers.rows):
            rows = attempt(name, f"EXECUTE {name}")
            if rows is not None and len(rows) > MOST_ROWS:
                answers.rejected[name] = "too many rows"
                del answers.rows[name]
            elif rows is not None:
                answers.rows[name].append(rows)

    session.run(f"BEGIN; SET LOCAL statement_timeout = '2s'; {settings}; SAVEPOINT attempt")
    try:
        for each in scenario.definitions:
            sql = f"PREPARE {each.name} AS {as_text(each.query)} LIMIT {MOST_ROWS + 1}"
            if each.is_input:
                sql += f"; {each.as_view()}; SAVEPOINT attempt"
            if attempt(each.name, sql) is not None:
                answers.rows[each.name] = []
        record()
        for step in scenario.steps:
            session.run("; ".join([*step, "SAVEPOINT attempt"]))
            record()
    finally:
        if not session.connection.closed:
            session.run("ROLLBACK; DEALLOCATE ALL")

    for each in scenario.definitions:
        if any(name in answers.rejected for name in each.inputs()):
            answers.rejected[each.name] = "an input was rejected"
            answers.rows.pop(each.name, None)
    return answers
