import os
import shutil
import tempfile


def pytest_configure(config):
    """Gives the run a cache of its own. Workers of pytest-xdist inherit it."""
    if not hasattr(config, "workerinput"):
        directory = os.environ["TILEWRIGHT_CACHE_DIR"] = tempfile.mkdtemp(prefix="tilewright-tests-")
        config.add_cleanup(lambda: shutil.rmtree(directory, ignore_errors=True))
