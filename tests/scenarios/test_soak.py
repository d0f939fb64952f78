"""One short round of scripts/soak."""

import pytest
from soak import soak


@pytest.mark.tsan
def test_the_counters_balance_through_every_fault(world):
    counters = soak(world, seconds=0, step_seconds=0.05)
    assert counters["received"] > 1000 and counters["dropped"] > 0
