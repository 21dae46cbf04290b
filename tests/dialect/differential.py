"""Sends generated queries to PostgreSQL and to Brackish, ad hoc and as materialized views across a cut."""

import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle

import queries
import sides
from comparing import DEBUG_DUMP, difference, is_ordered

VIEWS_AT_ONCE = 125
# The streams that have a primary key, for each set of views in turn.
KEYED = [(), ("b",), ("a", "b")]


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    refusals: Counter = field(default_factory=Counter)
    faults: list = field(default_factory=list)

    def add(self, way, seed, sql, expected, found):
        """Returns whether Brackish answered."""
        self.counts[way] += 1
        if found.error:
            self.counts[f"{way}, refused"] += 1
            self.refusals[re.sub(r"-?[\d.]+|'.*'|`\w+`", "…", found.error)[:120]] += 1
            fault = found.error if DEBUG_DUMP.search(found.error) else None
        else:
            fault = difference(expected, found, way == "ad hoc" and is_ordered(sql))
        if fault:
            self.faults.append(f"seed {seed}, {way}: {fault}\n  {sql}")
        return not found.error

    def share_refused(self, way):
        return self.counts[f"{way}, refused"] / self.counts[way]


def run(seeds, postgres, brackish, folder):
    """A query that fails in PostgreSQL, as by an overflow, has no answer to compare with, and is only counted."""
    tally, answered, keyed = Tally(), {}, cycle(KEYED)
    for seed in seeds:
        sql = queries.query(seed)
        expected = postgres.ask(sql)
        if expected.error:
            tally.counts["failed in PostgreSQL"] += 1
        elif tally.add("ad hoc", seed, sql, expected, brackish.ask(sql)):
            answered[seed] = sql, expected
        if len(answered) == VIEWS_AT_ONCE or seed == seeds[-1]:
            as_views(answered, folder / str(seed), tally, next(keyed))
            shutil.rmtree(folder / str(seed))
            answered = {}
    return tally


def as_views(answered, folder, tally, keyed):
    def define():
        views = "".join(f"CREATE MATERIALIZED VIEW v{seed} AS {sql};\n" for seed, (sql, _) in answered.items())
        project = sides.project_with(folder, views, keyed)
        return project, subprocess.run(project.command("apply"), capture_output=True, text=True, check=False)

    project, applied = define()
    # One may fail while the streams are empty, as by dividing by a count.
    for seed, message in re.findall(r"`v(\d+)`(.*)", applied.stderr if applied.returncode else ""):
        if known := answered.pop(int(seed), None):
            tally.add("as a view", seed, *known, sides.Answer(error=message))
    if applied.returncode:
        project, applied = define()
    assert applied.returncode == 0, applied.stderr
    with sides.brackish(project, keyed) as brackish:
        for seed, (sql, expected) in answered.items():
            tally.add("as a view", seed, sql, expected, brackish.ask(f"SELECT * FROM v{seed}"))
