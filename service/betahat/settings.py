"""Settings. Each is a `BETAHAT_*` environment variable."""

from pathlib import Path

from joblib import cpu_count
from platformdirs import user_data_path
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

GIB = 1 << 30
MIB = 1 << 20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BETAHAT_", frozen=True)

    home: Path = user_data_path("betahat")
    # joblib's count respects CPU affinity and container quotas.
    threads: int = Field(default_factory=cpu_count, ge=1)

    # Reading files
    encodings: list[str] = ["utf-8", "utf-16", "cp1252", "gb18030"]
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
    model_cache_bytes: int = Field(512 * MIB, ge=1)
