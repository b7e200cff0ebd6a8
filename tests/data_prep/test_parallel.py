import os

import pytest

from data_prep.parallel import map_in_processes
from edgemark import EdgemarkError


def create_square_function():
    """Returns a function that gives a number's square and the process ID, and exits for a negative number."""
    return lambda number: os._exit(1) if number < 0 else (number**2, os.getpid())


def test_results_come_from_other_processes_in_order():
    squares, process_ids = zip(*map_in_processes(create_square_function, range(40)), strict=True)
    assert list(squares) == [number**2 for number in range(40)]
    assert os.getpid() not in process_ids


def test_dead_worker_is_an_error():
    with pytest.raises(EdgemarkError, match="has died"):
        list(map_in_processes(create_square_function, [1, -1, 2]))
