import os
from fnmatch import fnmatch

import pytest

# Tests that a sanitizer's runtime gets in the way of: the sanitizer, the test and why.
UNSANITIZED = []


def pytest_collection_modifyitems(items):
    kind = os.environ.get("GPUSHIM_SANITIZER", "")
    for sanitizer, pattern, reason in UNSANITIZED if kind else []:
        for item in items:
            if fnmatch(kind, sanitizer) and fnmatch(item.nodeid, f"tests/{pattern}"):
                item.add_marker(pytest.mark.skip(reason=f"under a sanitizer: {reason}"))
