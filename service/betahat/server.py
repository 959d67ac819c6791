"""One server's process tree: this process, its supervisor of jobs, and any further API workers."""

import gc
import logging
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from betahat.errors import Unavailable
from betahat.jobs.launch import supervising
from betahat.jobs.notifier import JobNotifier
from betahat.logs import configure_logs, log
from betahat.processes import START_METHOD, end_with_parent, in_another_process, tune_memory
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.home import Home
from betahat.tables.memory import release_free_memory
from betahat.workflows.ingest import load_samples

KEY_FILE = "api-key"
# A job that is spawned inherits nothing from its supervisor.
PRELOAD = ["betahat.workflows.preload"] if START_METHOD == "fork" else []


def serve(settings: Settings) -> None:
    configure_logs(settings.log_level)
    # Uvicorn raises the signal again once it has drained; the default action would skip our own clean-up.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        # Migrating and reading the samples load libraries that an idle server should not keep in memory.
        with in_another_process(_prepare_home, settings) as preparing:
            # This import takes about as long as a new home does, so the two go side by side.
            from betahat.workflows.train import train

            preparing.result()
        home = Home(settings.home)
        settings = with_a_key_if_needed(settings, home, listener.getsockname()[0])
        notifier = None
        if settings.role != "api":
            notifier = stack.enter_context(supervising(settings, train, PRELOAD, START_METHOD, withheld=[listener]))
        metrics_folder = stack.enter_context(home.workspace()) if settings.workers > 1 else None
        _run_api(settings, listener, partial(_start_worker, settings, notifier, metrics_folder))


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise Unavailable(
            "cannot_listen",
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}. Try another --port.",
        ) from error


def _prepare_home(settings: Settings) -> None:
    configure_logs(settings.log_level)
    store = Store(settings)
    try:
        store.prepare()
        if settings.samples:
            load_samples(store, settings)
    finally:
        store.database.disconnect()


def with_a_key_if_needed(settings: Settings, home: Home, address: str) -> Settings:
    """Only a server on loopback may go without keys. Any other gets one, kept in its home."""
    if settings.api_keys or (ip_address(address).is_loopback and not settings.has_keys):
        return settings
    file = home.root / KEY_FILE
    with home.starting():
        if not file.exists() or not file.read_text().strip():
            home.keep_private(KEY_FILE, f"bh_{secrets.token_urlsafe(32)}\n")
            print(f"API key (shown once, kept in {file}): {file.read_text().strip()}", flush=True)
    log(logging.INFO, "key_required", key_file=str(file))
    return settings.model_copy(update={"api_keys": [file.read_text().strip()]})


def _run_api(settings: Settings, listener: socket.socket, start_worker: Callable[[], Any]) -> None:
    # Imported here so that the supervisor, which has been forked by now, does without it.
    import uvicorn
    from uvicorn.supervisors import Multiprocess

    config = uvicorn.Config(
        start_worker,
        factory=True,
        workers=settings.workers,
        loop="uvloop",
        http="betahat.api.protocol:HttpProtocol",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than load balancers keep an idle connection, so that they close it first.
        timeout_keep_alive=75,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=settings.shutdown_seconds,
        timeout_worker_healthcheck=60,
    )
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log(logging.INFO, "listening", url=url, docs=f"{url}/docs", home=str(settings.home), role=settings.role)
    if settings.workers > 1:
        Multiprocess(config, sockets=[listener]).run()
    else:
        uvicorn.Server(config).run(sockets=[listener])


def _start_worker(settings: Settings, notifier: JobNotifier | None, metrics_folder: Path | None) -> Any:
    # Imported here so that the supervisor starts first, and a parent of workers does without the routes.
    from betahat.api.app import create_app

    end_with_parent()
    tune_memory()
    configure_logs(settings.log_level)
    app = create_app(settings, notifier, metrics_folder)
    release_free_memory()
    # What exists now lives for good; leaving it out keeps each collection, and so each pause, short.
    gc.freeze()
    # A thread that reads an upload holds the interpreter this long while a prediction waits for it.
    sys.setswitchinterval(0.0005)
    return app
