"""Generated queries. BRACKISH_SEEDS=0..100000 runs another range of them."""

import os

import differential
import pytest


@pytest.mark.parametrize("half", [0, 1])
def test_generated_queries_and_views_give_postgresqls_answers_or_are_refused(half, postgres, brackish, tmp_path):
    seeds = range(*map(int, os.environ.get("BRACKISH_SEEDS", "0..2000").split("..")))[half::2]
    tally = differential.run(seeds, postgres, brackish, tmp_path)
    print(dict(tally.counts), *(f"{count} {message}" for message, count in tally.refusals.most_common()), sep="\n")
    assert not tally.faults, "\n".join(tally.faults)
    assert tally.counts["ad hoc"] > 0.8 * len(seeds)
    assert tally.share_refused("ad hoc") < 0.03
    assert tally.share_refused("as a view") < 0.03
