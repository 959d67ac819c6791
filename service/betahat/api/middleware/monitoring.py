"""Prometheus metrics.

Requests are counted in plain dictionaries, on the event loop, since a locked counter would cost a tenth of a
prediction. Several workers share their counts through a file each, which outlives a worker that is replaced.
"""

import asyncio
import json
import secrets
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from betahat.store.models import ModelIdentity

BOUNDS = (
    0.0001,
    0.00025,
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    10,
    60,
    600,
)
SHARE_SECONDS = 1


def _no_timings() -> list[float]:
    """A count for each bucket and one for beyond the last, then the sum of seconds."""
    return [0] * (len(BOUNDS) + 2)


class Meter:
    def __init__(self, shared_folder: Path | None) -> None:
        self._requests: defaultdict[tuple[str, str, int], list[float]] = defaultdict(_no_timings)
        self._rows: defaultdict[ModelIdentity, int] = defaultdict(int)
        self._file = shared_folder and shared_folder / f"{secrets.token_hex(8)}.json"
        self._sharing = asyncio.Lock()

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        timings = self._requests[method, route, status]
        timings[bisect_left(BOUNDS, seconds)] += 1
        timings[-1] += seconds

    def count_predictions(self, model: ModelIdentity, rows: int) -> None:
        self._rows[model] += rows

    async def keep_sharing(self) -> None:
        while self._file:
            await asyncio.sleep(SHARE_SECONDS)
            await self._share()

    async def exposition(self, jobs: dict[str, int], drift: list[Metric]) -> bytes:
        # Sharing first means that no later scrape, of any worker, can show a lower count.
        ours = await self._share()
        return await asyncio.to_thread(self._render, ours, jobs, drift)

    async def _share(self) -> str:
        async with self._sharing:
            counts = json.dumps({"requests": list(self._requests.items()), "rows": list(self._rows.items())})
            if self._file:
                await asyncio.to_thread(_replace, self._file, counts)
        return counts

    def _render(self, ours: str, jobs: dict[str, int], drift: list[Metric]) -> bytes:
        files = set(self._file.parent.glob("*.json")) - {self._file} if self._file else set()
        registry = CollectorRegistry()
        registry.register(_Totals([json.loads(text) for text in (ours, *map(Path.read_text, files))], jobs, drift))
        return generate_latest(registry)


def _replace(file: Path, text: str) -> None:
    # On a full disk the other workers see older counts, which beats failing the scrape.
    with suppress(OSError):
        partial = file.with_suffix(".partial")
        partial.write_text(text)
        partial.replace(file)


class _Totals(Collector):
    def __init__(self, workers: list[dict[str, Any]], jobs: dict[str, int], drift: list[Metric]) -> None:
        self._jobs = jobs
        self._drift = drift
        self._answers: Counter[tuple[str, str, str]] = Counter()
        self._timings: defaultdict[tuple[str, str], list[float]] = defaultdict(_no_timings)
        self._rows: Counter[tuple[str, str, str]] = Counter()
        for worker in workers:
            for (model_id, name, version), rows in worker["rows"]:
                self._rows[model_id, name or "", str(version or "")] += rows
            for (method, route, status), timings in worker["requests"]:
                self._answers[method, route, str(status)] += sum(timings[:-1])
                so_far = self._timings[method, route]
                so_far[:] = map(sum, zip(so_far, timings, strict=True))

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("betahat_requests", "Requests answered.", labels=["method", "route", "status"])
        for labels, count in self._answers.items():
            requests.add_metric(labels, count)
        yield requests

        latency = HistogramMetricFamily(
            "betahat_request_duration_seconds", "Time to answer a request.", labels=["method", "route"]
        )
        for place, (*counts, seconds) in self._timings.items():
            buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(counts), strict=True)
            latency.add_metric(place, list(buckets), seconds)
        yield latency

        predictions = CounterMetricFamily("betahat_predictions", "Rows predicted.", labels=["model", "name", "version"])
        for labels, rows in self._rows.items():
            predictions.add_metric(labels, rows)
        yield predictions

        queue = GaugeMetricFamily("betahat_jobs", "Unfinished jobs, of all replicas.", labels=["state"])
        for state, count in self._jobs.items():
            queue.add_metric([state], count)
        yield queue
        yield from self._drift
