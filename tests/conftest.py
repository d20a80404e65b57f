import gc
import os
from unittest import mock

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The networks are tiny, and the tests run side by side.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Tracing makes many small objects, and each full collection walks all of TensorFlow's.
gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def variables_restored():
    """An app that runs inside a test sets environment variables."""
    with mock.patch.dict(os.environ):
        yield
