"""Starts the supervisor's process, replaces it if it dies, and stops it."""

import logging
import multiprocessing
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from betahat.jobs.attempt import Train
from betahat.jobs.notifier import JobNotifier
from betahat.jobs.supervisor import Supervisor
from betahat.logs import configure_logs, log
from betahat.settings import Settings

RESTART_SECONDS = 1

Channels = Sequence[socket.socket | Connection]


@contextmanager
def supervising(
    settings: Settings, train: Train, preload: Sequence[str], start_method: str = "spawn", withheld: Channels = ()
) -> Iterator[JobNotifier]:
    """Run jobs for the length of the block.

    A caller that has no threads yet may have the first supervisor forked, so that the two share what is already
    imported. It names as `withheld` whatever the fork must not keep open. A replacement is always spawned.
    """
    notifier = JobNotifier()
    # The supervisor stops when this pipe closes, which it also does if this process is killed.
    lifeline, our_end = multiprocessing.Pipe(duplex=False)

    def start(method: str, to_close: Channels = ()) -> BaseProcess:
        context: Any = multiprocessing.get_context(method)
        process = context.Process(target=_supervise, args=(settings, train, preload, notifier, lifeline, to_close))
        process.start()
        return process

    def keep_running(process: BaseProcess) -> None:
        process.join()
        while not lifeline.poll(RESTART_SECONDS):
            log(logging.ERROR, "supervisor_restarted", exit_code=process.exitcode)
            process = start("spawn")
            process.join()

    keeper = threading.Thread(target=keep_running, args=[start(start_method, [our_end, *withheld])])
    keeper.start()
    try:
        yield notifier
    finally:
        our_end.close()
        keeper.join()
        lifeline.close()
        notifier.close()


def _supervise(
    settings: Settings,
    train: Train,
    preload: Sequence[str],
    notifier: JobNotifier,
    lifeline: Connection,
    to_close: Channels,
) -> None:
    # Terminals and service managers signal the whole group, but jobs must go on while requests drain.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    for channel in to_close:
        channel.close()
    configure_logs(settings.log_level)
    for module in preload:
        import_module(module)
    Supervisor(settings, train, notifier).run(lifeline)
