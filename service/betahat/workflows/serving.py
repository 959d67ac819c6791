"""Loaded models, kept by id under a memory bound."""

import asyncio
from collections import OrderedDict
from threading import Lock
from time import monotonic

from betahat.errors import Unavailable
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
        self._lock = Lock()

    def at_hand(self, ref: str) -> Scorer | None:
        """The model, if the reference was resolved recently enough that it cannot have been moved since."""
        entry = self._trusted.get(ref)
        return entry[1] if entry and monotonic() < entry[0] else None

    async def fetch(self, ref: str) -> Scorer:
        """`get` on a thread. Requests that arrive meanwhile wait for it instead of each asking the database."""
        if pending := self._fetching.get(ref):
            await asyncio.wait([pending])
            return self.at_hand(ref) or await asyncio.to_thread(self.get, ref)
        pending = self._fetching[ref] = asyncio.get_running_loop().run_in_executor(None, self.get, ref)
        try:
            return await pending
        finally:
            del self._fetching[ref]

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

    def _keep(self, scorer: Scorer) -> None:
        self._bytes += 0 if scorer.id in self._loaded else scorer.size
        self._loaded[scorer.id] = scorer
        self._loaded.move_to_end(scorer.id)
        while self._bytes > self.settings.model_cache_bytes and len(self._loaded) > 1:
            self._bytes -= self._loaded.popitem(last=False)[1].size
            self._trusted.clear()
        if len(self._trusted) > MOST_REFERENCES:
            self._trusted.clear()
