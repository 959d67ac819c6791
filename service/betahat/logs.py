"""Logs: one JSON object a line, on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("betahat")


def log(level: int, event: str, error: BaseException | None = None, **fields: Any) -> None:
    logger.log(level, event, exc_info=error, extra={"fields": fields})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["exception"] = type(error).__name__
            # An exception's message may quote a row's values, so only debugging shows it.
            debugging = logger.isEnabledFor(logging.DEBUG)
            frames = traceback.format_exception(error) if debugging else traceback.format_tb(error.__traceback__)
            line["traceback"] = "".join(frames)
        return json.dumps(line)


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logger.setLevel(level.upper())
