"""Counts the rows that models are sent, for drift.

A request only sets its rows aside. Every few seconds they are binned together, the counts are added to the database,
and the values are dropped. Past a quota in one such interval, rows are sampled: the n-th is kept with the chance
quota / n, and then stands for n / quota rows. So memory and work grow only with the logarithm of the traffic.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from random import random
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from betahat.errors import BetahatError, Conflict, NotFound
from betahat.logs import log
from betahat.models.distributions import MOST_INPUTS, Distributions, Tally, tally
from betahat.models.samples import joined, read_at, values_at
from betahat.models.scorer import Scorer
from betahat.models.variables import Values
from betahat.serving.stored_counts import added, distributions_of
from betahat.store import Store
from betahat.store.traffic import day

SAVE_SECONDS = 4
QUOTA_REQUESTS, QUOTA_ROWS, QUOTA_CELLS = 200, 5000, 100_000


class _SetAside:
    """One model's rows of one interval."""

    def __init__(self, scorer: Scorer) -> None:
        self.quota = min(QUOTA_ROWS, QUOTA_CELLS // min(len(scorer.inputs) or 1, MOST_INPUTS))
        # The rows sent as records, and those requests that were kept, each with the weight of its rows.
        self.record_rows = 0
        self.records: list[tuple[list[Any], float]] = []
        # The rows sent in any other way, and the runs that were kept, each with its predictions and weight.
        self.rows = 0
        self.runs: list[tuple[Values, np.ndarray, float]] = []

    def weight(self, rows: int, so_far: int) -> float:
        """One over the chance of keeping a row of a request that has that many."""
        return max(1.0, so_far / min(self.quota, QUOTA_REQUESTS * rows))

    def count(self, scorer: Scorer, distributions: Distributions) -> Tally:
        runs = [values for values, _, _ in self.runs]
        predicted = [predictions for _, predictions, _ in self.runs]
        weights = np.repeat([weight for _, _, weight in self.runs], [run.rows for run in runs])
        weighted = [(record, weight) for records, weight in self.records for record in records]
        if weighted and scorer.records and (values := scorer.records.values([record for record, _ in weighted])):
            runs.append(values)
            predicted.append(scorer.score([values], "average").predicted)
            weights = np.r_[weights, [weight for _, weight in weighted]]
        rows = self.rows + self.record_rows
        return tally(distributions, scorer, joined(runs), np.concatenate(predicted), weights, rows)


class TrafficCounter:
    def __init__(self, store: Store, kept_days: int) -> None:
        self._store = store
        self._kept_days = kept_days
        self._aside: dict[Scorer, _SetAside] = {}
        self._lock = Lock()
        self._saving = Lock()
        # None for a model that has none, and cannot get them.
        self._distributions: WeakKeyDictionary[Scorer, Distributions | None] = WeakKeyDictionary()
        # By model and day. Counts wait here while the database is down.
        self._unsaved: dict[tuple[str, str], Tally] = {}

    def add_records(self, scorer: Scorer, records: list[Any]) -> None:
        """A few rows that `scorer.records` has read. Only the event loop calls this, so it needs no lock."""
        if not self._kept_days:
            return
        aside, rows = self._aside.get(scorer) or self._start(scorer), len(records)
        aside.record_rows += rows
        draw = random() * aside.record_rows
        if draw < QUOTA_REQUESTS * rows and draw < aside.quota:
            aside.records.append((records, aside.weight(rows, aside.record_rows)))

    def add(self, scorer: Scorer, inputs: pa.Table | list[Values], predicted: np.ndarray) -> None:
        """Any rows. What is kept is a copy, so that it does not hold a request's body in memory."""
        if not self._kept_days:
            return
        rows = len(predicted)
        with self._lock:
            aside = self._aside.get(scorer) or self._start(scorer)
            weight = aside.weight(rows, aside.rows + rows)
            if not (kept := min(rows, int(rows / weight + random()))):
                aside.rows += rows
                return
        if kept == rows and isinstance(inputs, list):
            values, predicted = joined(inputs), predicted.copy()
        else:
            positions = ((np.arange(kept) + np.random.random(kept)) * (rows / kept)).astype(np.intp).clip(max=rows - 1)
            predicted = predicted[positions]
            if isinstance(inputs, list):
                values = values_at(inputs, positions)
            else:
                values = read_at(scorer.input_layout, inputs.to_batches(), positions)
        watched = Values(values.numbers[:MOST_INPUTS].copy(), values.codes[:MOST_INPUTS].copy())
        with self._lock:
            # The interval may have ended meanwhile.
            aside = self._aside.get(scorer) or self._start(scorer)
            aside.rows += rows
            aside.runs.append((watched, predicted, weight))

    def _start(self, scorer: Scorer) -> _SetAside:
        return self._aside.setdefault(scorer, _SetAside(scorer))

    async def keep_saving(self) -> None:
        while self._kept_days:
            await asyncio.sleep(SAVE_SECONDS)
            if self._aside or self._unsaved:
                await asyncio.to_thread(self.save)

    def save(self) -> None:
        """Bin what has been set aside, and add the counts to the database if it answers."""
        with self._saving:
            with self._lock:
                taken, self._aside = self._aside, {}
            for scorer, aside in taken.items():
                try:
                    self._count(scorer, aside)
                except Exception as error:
                    # One model's fault must not end the counting for the others.
                    log(logging.WARNING, "rows_not_counted", error, model=scorer.id, rows=aside.rows)
            if self._unsaved and self._store.watch.database_answers():
                with suppress(BetahatError):
                    additions = {key: partial(added, counted) for key, counted in self._unsaved.items()}
                    self._store.traffic.add(additions, self._kept_days)
                    self._unsaved = {}

    def _count(self, scorer: Scorer, aside: _SetAside) -> None:
        if scorer not in self._distributions:
            if not self._store.watch.database_answers():
                return
            try:
                self._distributions[scorer] = distributions_of(self._store, scorer)
            except (Conflict, NotFound):
                self._distributions[scorer] = None
        if (distributions := self._distributions[scorer]) and (aside.runs or aside.records):
            key, counted = (scorer.id, day()), aside.count(scorer, distributions)
            self._unsaved[key] = self._unsaved[key] + counted if key in self._unsaved else counted
