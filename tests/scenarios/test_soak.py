"""One short round of scripts/soak."""

import pytest
from soak import soak


@pytest.mark.tsan
def test_the_books_balance_through_every_fault(world):
    books = soak(world, seconds=0, step_seconds=0.05)
    assert books["received"] > 1000 and books["dropped"] > 0
