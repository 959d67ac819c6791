"""A training function that does what its payload says."""

import os
import time
from pathlib import Path

from betahat.errors import Invalid
from tests.store.contents import new_model


def train(store, settings, payload, progress):
    if gate := payload.get("gate"):
        progress(f"held in {os.getpid()}", 0.5)
        while not Path(gate).exists():
            time.sleep(0.01)
    match payload.get("then"):
        case "refuse":
            raise Invalid("one_class", "Every row is 'no'.", "/target")
        case "break":
            raise ZeroDivisionError("a value from a row")
        case "die":
            os._exit(7)
    return new_model(payload["name"], weight=os.nice(0))
