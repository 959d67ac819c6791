"""Loaded models, kept by id under a memory bound."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock
from time import monotonic

from betahat.errors import Notice, Unavailable
from betahat.models.scorer import Scorer
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.models import NAME_TRUST_SECONDS

MOST_REFERENCES = 10_000


class ModelCache:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self._loaded: OrderedDict[str, Scorer] = OrderedDict()
        self._bytes = 0
        self._trusted: dict[str, tuple[float, Scorer]] = {}
        self._fetching: dict[str, asyncio.Future[Scorer]] = {}
        self._warnings: dict[str, Sequence[Notice]] = {}
        self._lock = Lock()

    def at_hand(self, ref: str) -> Scorer | None:
        """On the event loop: the model, if the reference was resolved too recently to have been moved since."""
        trusted_until, scorer = self._trusted.get(ref) or (0.0, None)
        left = trusted_until - monotonic()
        if 0 < left < NAME_TRUST_SECONDS / 2 and ref not in self._fetching:
            # Renewed ahead of time, so that a steady stream of requests never waits for the database.
            self._start_fetching(ref)
        return scorer if left > 0 else None

    async def fetch(self, ref: str) -> Scorer:
        """`get` on a thread. Requests that arrive meanwhile wait for it instead of each asking the database."""
        if pending := self._fetching.get(ref):
            await asyncio.wait([pending])
            return self.at_hand(ref) or await asyncio.to_thread(self.get, ref)
        return await self._start_fetching(ref)

    def _start_fetching(self, ref: str) -> asyncio.Future[Scorer]:
        def forget(done: asyncio.Future[Scorer]) -> None:
            del self._fetching[ref]
            if not done.cancelled():
                done.exception()  # A failed renewal is no fault to log: the next request meets the error itself.

        pending = self._fetching[ref] = asyncio.get_running_loop().run_in_executor(None, self.get, ref)
        pending.add_done_callback(forget)
        return pending

    def get(self, ref: str) -> Scorer:
        """May wait for the database and the disk."""
        # Trust runs from before the look-up, as a move may commit just after the database answers.
        trusted_until = monotonic() + NAME_TRUST_SECONDS
        try:
            model_id = self.store.models.resolve(ref)
        except Unavailable:
            # An id can never mean another model, so it needs no database.
            if ref not in self._loaded:
                raise
            model_id, trusted_until = ref, monotonic() + NAME_TRUST_SECONDS
        scorer = self._loaded.get(model_id)
        scorer = scorer or Scorer(model_id, self.store.models.artifact(model_id), self.settings.threads)
        with self._lock:
            self._keep(scorer)
            self._trusted[ref] = trusted_until, scorer
        return scorer

    def warnings_for(self, ref: str) -> Sequence[Notice]:
        """What a caller should know about the model that this reference has just given."""
        return self._warnings.get(ref, ())

    def _keep(self, scorer: Scorer) -> None:
        self._bytes += 0 if scorer.id in self._loaded else scorer.size
        self._loaded[scorer.id] = scorer
        self._loaded.move_to_end(scorer.id)
        while self._bytes > self.settings.model_cache_bytes and len(self._loaded) > 1:
            self._bytes -= self._loaded.popitem(last=False)[1].size
            self._trusted.clear()
        if len(self._trusted) > MOST_REFERENCES:
            self._trusted.clear()
