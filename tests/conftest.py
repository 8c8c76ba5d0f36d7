import os

import pytest

# Tests run two at a time, so each gets one thread; none may find a real LLM.
os.environ.setdefault("OMP_NUM_THREADS", "1")
for _name in [name for name in os.environ if name.startswith("OPENAI_")]:
    del os.environ[_name]
# The hub's client overflows on connecting if this is over 24 days, as some mirrors set it.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no worker is left to finish one alone."""
    items.sort(key=lambda item: item.path.name not in ("test_learning.py", "test_processes.py"))


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Every test starts in an empty folder, with an empty cache of class statistics."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COPT_CACHE", str(tmp_path / ".cache"))
