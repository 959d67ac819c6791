"""Keeps a child process from outliving its parent."""

import multiprocessing
import os
import threading


def end_with_parent() -> None:
    """Exit as soon as the process that started this one is gone, even if that was by SIGKILL."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
