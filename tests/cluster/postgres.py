"""A PostgreSQL server of the tests' own.

`python -m tests.cluster.postgres COMMAND...` runs a command with BETAHAT_TEST_DATABASE_URL pointing at one,
unless that is set already.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# PostgreSQL refuses to run as root.
OWNER = "postgres" if os.geteuid() == 0 else None


def _program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, f"these tests need PostgreSQL's {name}: install the server"
    return found


def _signal_each(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        password = secrets.token_hex(8)
        self.url = f"postgresql://tests:{password}@127.0.0.1:{self._port}/postgres"
        (folder / "password").write_text(password)
        if OWNER:
            for path in (folder, folder / "password"):
                shutil.chown(path, OWNER)
        self._run("initdb", "-U", "tests", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c max_connections=200"
        self._run("pg_ctl", "start", "--log=log", "-o", options)

    def stop(self):
        """Stop at once, as in a crash."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def stopped(self):
        self.stop()
        yield
        self.start()

    @contextmanager
    def frozen(self):
        """Suspend every process. Their sockets stay open, and nothing answers on them."""
        first = psutil.Process(int((self._folder / "data" / "postmaster.pid").read_text().split()[0]))
        first.suspend()
        processes = [first, *first.children()]
        try:
            _signal_each(processes, signal.SIGSTOP)
            yield
        finally:
            _signal_each(processes, signal.SIGCONT)

    def _run(self, name, *arguments):
        command = [_program(name), "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=OWNER, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(Path(folder))
        try:
            postgres.start()
            yield postgres
        finally:
            postgres.stop()


def main(command):
    if os.environ.get("BETAHAT_TEST_DATABASE_URL"):
        return subprocess.call(command)
    with running_postgres() as postgres:
        return subprocess.call(command, env=os.environ | {"BETAHAT_TEST_DATABASE_URL": postgres.url})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
