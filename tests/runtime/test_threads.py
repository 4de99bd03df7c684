import time

import pytest

from subnyq._runtime.threads import parallel_map


@pytest.fixture(autouse=True)
def _use_three_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")


def test_results_keep_their_order_also_when_nested():
    def compute_row(number):
        time.sleep(0.001 * (number % 3))
        return parallel_map(lambda other: number * other, range(4))

    assert parallel_map(compute_row, range(9)) == [[a * b for b in range(4)] for a in range(9)]


def test_exception_cancels_remaining_items():
    started = []

    def process_item(number):
        started.append(number)
        time.sleep(0.002)
        if number == 2:
            raise KeyError(number)

    with pytest.raises(KeyError):
        parallel_map(process_item, range(2000))
    assert len(started) < 1000
