"""PostgreSQL connections that fail, instead of hanging, when the server stops answering.

TCP's timeouts find a server that has vanished. They do not find one that is frozen, since its host still
acknowledges every packet, and the server's own timeouts are frozen with it. So the client keeps time too.
"""

from time import monotonic
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Engine, event, exc

Result = TypeVar("Result")

TCP_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "5000", "keepalives_idle": "5"}
# Every use of a connection starts with a ping, so that is where nearly every freeze is noticed.
PING_SECONDS = 2
# Longer than a write may wait for its turn.
STATEMENT_SECONDS = 35


class _TimedConnection(psycopg.Connection):
    """Closes itself if the server sends nothing for `most_silent_seconds` while an answer is due."""

    most_silent_seconds: float = STATEMENT_SECONDS

    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        return super().wait(self._timed(gen), *args, **kwargs)

    def ping(self) -> None:
        self.most_silent_seconds = PING_SECONDS
        self.execute("SELECT 1")
        self.most_silent_seconds = STATEMENT_SECONDS

    def _timed(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """Pass on psycopg's steps. It resumes them when the socket is ready, and ten times a second if it is not."""
        last_heard = monotonic()
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited
                if ready:
                    last_heard = monotonic()
                elif monotonic() - last_heard > self.most_silent_seconds:
                    self.close()
                    raise psycopg.OperationalError("the server has stopped answering")
                awaited = exchange.send(ready)
        except StopIteration as finished:
            return finished.value


def bound_waits(engine: Engine) -> None:
    """Give an engine timed connections, and replace them all when one fails its ping."""

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: list[Any], kwargs: dict[str, Any]) -> _TimedConnection:
        return _TimedConnection.connect(*args, **kwargs)

    @event.listens_for(engine, "checkout")
    def ping(connection: _TimedConnection, record: Any, proxy: Any) -> None:
        try:
            connection.ping()
        except psycopg.Error as error:
            raise exc.InvalidatePoolError from error
