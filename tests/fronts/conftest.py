from collections import Counter

import pytest

import fastacsf as fa


@pytest.fixture
def calls(monkeypatch):
    """How often each derivative is computed."""
    counts = Counter()

    def count(name, method):
        def counted(*arguments, **keywords):
            counts[name] += 1
            return method(*arguments, **keywords)

        monkeypatch.setattr(fa.ACSF, name, counted)

    for name in ("vjp", "jvp", "hvp", "compute"):
        count(name, getattr(fa.ACSF, name))
    return counts
