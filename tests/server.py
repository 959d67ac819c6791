"""Real `betahat serve` processes for tests, each on a free loopback port."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from sqlalchemy import create_engine, make_url

COMMAND = Path(sys.executable).with_name("betahat")
PATIENCE_SECONDS = 60


def eventually(condition, what="the condition"):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def fresh_database():
    """The URL of an empty PostgreSQL database if BETAHAT_TEST_DATABASE_URL is set, else None, for SQLite."""
    if not (admin_url := os.environ.get("BETAHAT_TEST_DATABASE_URL")):
        yield None
        return
    url = make_url(admin_url).set(drivername="postgresql+psycopg")
    engine = create_engine(url, isolation_level="AUTOCOMMIT", pool_pre_ping=True)
    name = f"betahat_test_{secrets.token_hex(6)}"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield url.set(database=name).render_as_string(hide_password=False)
    finally:
        with engine.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
        engine.dispose()


def environment(**settings):
    """This process's environment, with these settings as its only BETAHAT_* variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("BETAHAT_")}
    given = {f"BETAHAT_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return inherited | given


def run_betahat(*arguments, **settings):
    """Run a command that ends by itself."""
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


class Server:
    """`with Server(home, workers=2) as server: server.client.get(...)`. Keywords are settings."""

    def __init__(self, home, command=COMMAND, **settings):
        self.home = Path(home)
        self.command = command
        self.settings = {"home": home, "port": 0, "log_level": "debug"} | settings

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._output = Path(self._folder.name) / "output"
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        """Start, or start again after `stop` or `kill`, and wait until it is ready."""
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [self.command, "serve"],
                env=environment(**self.settings),
                cwd=self._folder.name,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.client = httpx.Client(timeout=2 * PATIENCE_SECONDS, trust_env=False)
        eventually(lambda: self.events("listening") or self.process.poll() is not None, "the server to listen")
        assert self.process.poll() is None, self.output()
        self.url = self.client.base_url = self.events("listening")[0]["url"]
        try:
            self.client.get("/health/ready").raise_for_status()
        except httpx.HTTPError as error:
            raise AssertionError(self.output()) from error
        return self

    def stop(self):
        """Stop gracefully, and return the exit code."""
        self.process.terminate()
        code = self.process.wait(PATIENCE_SECONDS)
        self.client.close()
        return code

    def kill(self):
        """SIGKILL the whole process tree at once, as a power cut would."""
        if self.process.poll() is None:
            tree = self.descendants()
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            eventually(lambda: all(map(has_ended, tree)), "the server's processes to end")
        self.client.close()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def output(self):
        """Everything that it has printed and logged since it last started."""
        return self._output.read_text()

    def events(self, name):
        lines = [json.loads(line) for line in self.output().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == name]
