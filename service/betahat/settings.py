"""Settings. Each is a `BETAHAT_*` environment variable."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from joblib import cpu_count
from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationInfo
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

GIB = 1 << 30
MIB = 1 << 20
DEFAULT_PORT = 8000


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _known_codec(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError(f"{name!r} is not the name of an encoding") from None
    return name


def _unless_a_link(port: Any) -> Any:
    """Kubernetes sets BETAHAT_PORT to `tcp://address:port` in every pod beside a Service that is named betahat."""
    return DEFAULT_PORT if isinstance(port, str) and port.startswith("tcp://") else port


def _as_prefix(path: str) -> str:
    steps = [step for step in path.split("/") if step]
    if not all(re.fullmatch(r"[\w~@-][\w.~@-]*", step, re.ASCII) for step in steps):
        raise ValueError("give only the path under which the proxy serves betahat, such as /ml")
    return "".join(f"/{step}" for step in steps)


def _with_keys_from_file(given: Any, info: ValidationInfo) -> Any:
    """The keys in a variable, and those in the file that the variable ending in `_FILE` names."""
    setting = f"{info.field_name}_file"
    if (file := info.data.get(setting)) is None:
        return _split(given)
    subject = f"BETAHAT_{setting.upper()} names {file}, which"
    try:
        keys = file.read_text("utf-8-sig", errors="replace").replace(",", " ").split()
    except OSError as error:
        raise ValueError(f"{subject} cannot be read: {error.strerror}") from None
    if not keys:
        # A secret that was not filled in must not leave the server open.
        raise ValueError(f"{subject} holds no key")
    return [*_split(given), *keys]


CommaSeparated = BeforeValidator(_split)
Encoding = Annotated[str, AfterValidator(_known_codec)]
Key = Annotated[str, StringConstraints(min_length=8, pattern=r"^[!-~]+$")]
Keys = Annotated[list[Key], NoDecode, BeforeValidator(_with_keys_from_file)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BETAHAT_", frozen=True, env_ignore_empty=True)

    home: Path = user_data_path("betahat")
    # joblib's count respects CPU affinity and container quotas.
    threads: int = Field(default_factory=cpu_count, ge=1)

    # The server
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_unless_a_link)] = DEFAULT_PORT
    workers: int = Field(1, ge=1)
    role: Literal["all", "api", "worker"] = "all"
    samples: bool = True
    database_url: str | None = Field(None, repr=False)
    root_path: Annotated[str, AfterValidator(_as_prefix)] = ""
    drain_seconds: int = Field(0, ge=0)
    shutdown_seconds: int = Field(20, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    # Access. The files come first, since the keys' validator reads them.
    api_keys_file: Path | None = None
    read_keys_file: Path | None = None
    predict_keys_file: Path | None = None
    api_keys: Keys = Field([], repr=False)
    read_keys: Keys = Field([], repr=False)
    predict_keys: Keys = Field([], repr=False)
    cors_origins: Annotated[list[str], NoDecode, CommaSeparated] = []

    # Jobs
    max_running_jobs: int = Field(2, ge=1)
    max_queued_jobs: int = Field(1000, ge=1)
    max_job_seconds: float = Field(3600, gt=0)
    job_lease_seconds: float = Field(10, ge=1)
    job_attempts: int = Field(3, ge=1)
    job_expiry_seconds: int = Field(7 * 86_400, ge=1, le=10**9)

    # Reading files
    encodings: Annotated[list[Encoding], NoDecode, CommaSeparated] = Field(
        ["utf-8", "utf-16", "cp1252", "gb18030", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "cp949", "cp950"]
    )
    max_upload_bytes: int = Field(20 * GIB, ge=1)
    max_document_bytes: int = Field(512 * MIB, ge=1)
    max_columns: int = Field(100_000, ge=1)
    max_cell_bytes: int = Field(MIB, ge=1)
    max_json_depth: int = Field(32, ge=2)
    block_rows: int = Field(65_536, ge=1)

    # Training
    max_training_bytes: int = Field(8 * GIB, ge=1)
    dask_scheduler: str | None = None
    dask_min_rows: int = Field(1_000_000, ge=0)

    # Serving
    max_predict_bytes: int = Field(GIB, ge=1)
    max_json_bytes: int = Field(256 * MIB, ge=1)
    max_running_calls: int = Field(4, ge=1)
    max_queued_calls: int = Field(32, ge=0)
    model_cache_bytes: int = Field(512 * MIB, ge=1)
    drift_days: int = Field(90, ge=0, le=3660)

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_keys or self.predict_keys)

    @property
    def keys_that_read(self) -> list[str]:
        return [*self.api_keys, *self.read_keys]
