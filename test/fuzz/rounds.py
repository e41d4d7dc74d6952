"""Play one round: choose the queries worth maintaining, try them, and count what happened."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from oracle import Answers, rehearse
from scenario import Scenario, generate
from session import Crash, Session, SqlError
from trial import CRASH, Failure, Trial, difference, general

OTHER_CRASH = "another server process crashed"
TWO_ANSWERS = "the query gave another answer under other plans"
MOST_CRASHES = 5
OTHER_PLANS = "; ".join(f"SET LOCAL enable_{method} = off"
                        for method in ("hashjoin", "hashagg", "seqscan", "memoize"))


@dataclass
class Outcome:
    seed: int
    counts: Counter[str] = field(default_factory=Counter)
    rejections: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)


def set_up(session: Session, scenario: Scenario) -> Answers:
    session.run("; ".join(scenario.setup))
    return rehearse(session, scenario)


def check(session: Session, scenario: Scenario, answers: Answers, dry_run: bool,
          counts: Counter[str]) -> list[Failure]:
    if not dry_run:
        trial = Trial(session, scenario, answers)
        failures = trial.run()
        counts.update(trial.actions)
        return failures

    # Turn each table upside down too.
    tables = session.run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    for table, in tables:
        session.run(f"CREATE TABLE turned AS SELECT * FROM {table} ORDER BY ctid DESC; "
                    f"TRUNCATE {table}; INSERT INTO {table} TABLE turned; DROP TABLE turned")
    return [Failure(name, TWO_ANSWERS, difference(sum(answers.rows[name], []), sum(rows, [])))
            for name, rows in rehearse(session, scenario, OTHER_PLANS).rows.items()
            if rows != answers.rows[name]]


def play(session: Session, seed: int, dry_run: bool) -> Outcome:
    """After a crash the round starts again, without the table that caused it."""
    scenario = generate(seed)
    outcome = Outcome(seed)
    for _ in range(MOST_CRASHES):
        try:
            with session.fresh_schema():
                _play(session, scenario, outcome, dry_run)
            if seed % 8 == 0:
                session.run("VACUUM (SKIP_LOCKED)")
            break
        except SqlError as error:
            message = f"error {error.code} outside a refresh: {general(error.message)}"
            outcome.failures.append(Failure("", message, str(error)))
            break
        except Crash as crash:
            outcome.failures.append(
                Failure("", OTHER_CRASH) if crash.bystander else Failure(crash.table, CRASH))
            session.reconnect()
    return outcome


def _play(session: Session, scenario: Scenario, outcome: Outcome, dry_run: bool) -> None:
    answers = set_up(session, scenario)
    crashers = {failure.table for failure in outcome.failures}

    # Keep a few queries whose result never changes: their tables must not change either.
    names = [name for number, name in enumerate(answers.rows)
             if (answers.changes(name) or number % 4 == 0) and not (crashers and any(
                 each.name in crashers for each in scenario.only([name]).definitions))]
    chosen = scenario.only(names)
    tables = [each.name for each in chosen.definitions if not each.is_view]
    outcome.rejections = Counter(general(reason) for reason in answers.rejected.values())
    outcome.counts = Counter(
        generated=len(scenario.definitions), queries=len(tables),
        steps=len(tables) * len(scenario.steps),
        non_empty=sum(any(answers.rows[name]) for name in tables),
        changing=sum(answers.changes(name) > 0 for name in tables),
        changing_steps=sum(answers.changes(name) for name in tables))
    outcome.failures += check(session, chosen, answers, dry_run, outcome.counts)
