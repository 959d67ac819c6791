"""A program that loads LightGBM's text and predicts with it, in a process of its own that may crash.

It reads the text from standard input. Its arguments are its limits in bytes and in seconds.
"""

import os
import resource
import signal
import sys
from contextlib import suppress


def main() -> None:
    most_bytes, most_seconds = map(int, sys.argv[1:])
    signal.alarm(most_seconds)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The limit cannot be set where a lower one is in force already, nor on macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    # Each thread's buffers would count against the limit.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import lightgbm
    import numpy as np

    booster = lightgbm.Booster(model_str=sys.stdin.buffer.read().decode())
    rows = np.repeat([[0.0], [1.0], [np.nan]], booster.num_feature(), axis=1)
    booster.predict(rows, raw_score=True)
    booster.predict(rows[:1], pred_contrib=True, num_iteration=10)
    sys.exit(int(booster.params["num_leaves"]) < 1)


if __name__ == "__main__":
    main()
