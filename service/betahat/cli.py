"""The `betahat` command."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from betahat.errors import BetahatError
from betahat.names import key_fingerprint
from betahat.processes import tune_memory

if TYPE_CHECKING:
    from betahat.settings import Settings


def main() -> None:
    options = vars(_parser().parse_args())
    # Training runs its own threads, and a prediction is too small to share out. BLAS reads these when NumPy
    # is first imported, which is why the rest of the package is imported only after this.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    commands: dict[str, Callable[..., None]] = {
        "serve": _serve,
        "backup": _backup,
        "restore": _restore,
        "fingerprint": _fingerprint,
    }
    try:
        commands[options.pop("command")](**options)
    except BetahatError as error:
        sys.exit(f"betahat: {error.detail}")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="betahat", description="Train, evaluate and serve linear models over HTTP.")
    parser.add_argument("--version", action="version", version=f"betahat {version('betahat')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        epilog = "Each option is also an environment variable, such as BETAHAT_HOME."
        added = commands.add_parser(name, help=summary, description=summary, epilog=epilog, argument_default=SUPPRESS)
        added.add_argument("--home", help="the folder of datasets and models (default: your data directory)")
        return added

    serve = command("serve", "Run the server.")
    serve.add_argument("--host", help="the address to listen on (default: 127.0.0.1); any other needs a key")
    serve.add_argument("--port", type=int, help="default: 8000")
    serve.add_argument("--workers", type=int, help="processes that answer requests (default: 1)")
    serve.add_argument("--role", choices=["all", "api", "worker"], help="only answer requests, or only train")
    serve.add_argument("--no-samples", dest="samples", action="store_false", help="load no sample datasets")
    command("backup", "Write everything to one tar file; the server may be running.").add_argument("file", type=Path)
    command("restore", "Fill a new home and database from a backup.").add_argument("file", type=Path)
    summary = "Print the fingerprint that a model's history shows for each key on standard input."
    commands.add_parser("fingerprint", help=summary, description=summary)
    return parser


def _settings(overrides: dict[str, Any]) -> "Settings":
    from betahat.settings import Settings

    try:
        return Settings(**overrides)
    except ValidationError as error:
        # The values are left out, since one may be a key.
        sys.exit("\n".join(f"betahat: BETAHAT_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()))


def _serve(**overrides: Any) -> None:
    # Before the imports, whose objects live for good and are not worth collecting among.
    tune_memory()
    from betahat.server import serve

    serve(_settings(overrides))


def _backup(file: Path, **overrides: Any) -> None:
    from betahat.store import Store
    from betahat.store.backup import back_up

    store = Store(_settings(overrides))
    damaged = back_up(store, file)
    print(f"Backed up {store.home.root} to {file}")
    if damaged:
        sys.exit("\n".join(f"betahat: a file of {owner} is missing or damaged, in the backup too" for owner in damaged))


def _restore(file: Path, **overrides: Any) -> None:
    from betahat.store import Store
    from betahat.store.backup import restore

    store = Store(_settings(overrides))
    restore(store, file)
    print(f"Restored {file} to {store.home.root}")


def _fingerprint() -> None:
    for key in sys.stdin.buffer.read().replace(b",", b" ").split():
        print(key_fingerprint(key))
