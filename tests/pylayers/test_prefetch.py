import os
from itertools import islice

import numpy as np
import pytest

from edgemark import EdgemarkError
from pylayers.prefetch import prefetch_batches


def raise_error():
    raise EdgemarkError("bad record")


@pytest.mark.parametrize(("fail", "message"), [(lambda: os._exit(1), "has died"), (raise_error, "bad record")])
def test_worker_failure_is_raised_after_the_earlier_batches(fail, message):
    def create_batch(index):
        return fail() if index == 3 else [np.full(2, index)]

    batches = prefetch_batches(create_batch, start=0, stride=1, worker_count=2, buffer_size=64)
    assert next(batches)[0].tolist() == [0, 0]
    with pytest.raises(EdgemarkError, match=message):
        list(islice(batches, 5))
