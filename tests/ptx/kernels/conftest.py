import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("libraries", "running")

from running import OLD_GPUS, SHIPPED  # noqa: E402


@pytest.fixture(params=[SHIPPED, *OLD_GPUS])
def gpu(request):
    return request.param


@pytest.fixture(params=OLD_GPUS)
def old_gpu(request):
    return request.param


@pytest.fixture
def random():
    return np.random.default_rng(1)
