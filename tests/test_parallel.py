"""The bounded parallel map."""

import time

import pytest

from svmap.parallel import prefetch_map


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_and_few_are_waiting(threads):
    started, taken, most = [], [], 0
    for item in prefetch_map(lambda item: started.append(item) or item, range(200), threads, 6):
        time.sleep(0.002)
        taken.append(item)
        most = max(most, len(started) - len(taken))
    assert taken == list(range(200)) and most <= 6
    assert threads > 1 or started == taken
