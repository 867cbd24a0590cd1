import os
import time
from pathlib import Path

from sklearn.naive_bayes import GaussianNB

POLL_SECONDS = 0.05


class BlockingClassifier(GaussianNB):
    """If $BARRIER_DIRECTORY is set, a fit creates `started` there and blocks until `released` exists."""

    def fit(self, X, y):
        if barrier_directory := os.environ.get("BARRIER_DIRECTORY"):
            Path(barrier_directory, "started").touch()
            while not Path(barrier_directory, "released").exists():
                time.sleep(POLL_SECONDS)
        return super().fit(X, y)
