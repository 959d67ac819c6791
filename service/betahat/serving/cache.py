"""Loaded models, kept by id under a memory bound. They go on answering while the database does not."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from threading import Lock
from time import monotonic

from betahat.errors import NotFound, Notice, Unavailable, quote
from betahat.models.artifact import load_model
from betahat.serving.served import ServedModel
from betahat.serving.traffic import TrafficCounter
from betahat.settings import Settings
from betahat.store import Store
from betahat.store.models import NAME_TRUST_SECONDS
from betahat.store.references import can_move
from betahat.store.watch import finishes_in_time, finishes_in_time_on_loop


class ModelCache:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self.traffic = TrafficCounter(store, settings.drift_days)
        self._watch = store.watch
        self._loaded: OrderedDict[str, ServedModel] = OrderedDict()
        self._bytes = 0
        # For each reference to a loaded model: until when it cannot have been moved, and what it last meant.
        self._known: dict[str, tuple[float, ServedModel]] = {}
        self._warnings: dict[str, Sequence[Notice]] = {}
        self._fetching: dict[str, asyncio.Future[ServedModel]] = {}
        self._lock = Lock()

    def at_hand(self, ref: str) -> ServedModel | None:
        """On the event loop: the model, if the reference was resolved too recently to have been moved since."""
        trusted_until, scorer = self._known.get(ref) or (0.0, None)
        left = trusted_until - monotonic()
        if 0 < left < NAME_TRUST_SECONDS / 2 and ref not in self._fetching:
            # Renewed ahead of time, so that a steady stream of requests never waits for the database.
            self._start_fetching(ref)
        return scorer if left > 0 else None

    async def fetch(self, ref: str) -> ServedModel:
        """`get` for the event loop. Requests that arrive meanwhile wait for it instead of each asking the database."""
        if self._watch.is_down and (scorer := self._last_known(ref)):
            return scorer
        if earlier := self._fetching.get(ref):
            # Its answer counts only if it is recent, since the name may have moved before this request came.
            if scorer := await self._last_known_if_late(earlier, ref) or self.at_hand(ref):
                return scorer
            lookup = asyncio.wrap_future(self._watch.start(self._look_up, ref))
            lookup.add_done_callback(_ignore_failure)
        else:
            lookup = self._start_fetching(ref)
        return await self._last_known_if_late(lookup, ref) or lookup.result()

    def get(self, ref: str) -> ServedModel:
        """The model that a reference means. Only one that is not loaded may wait long for the database or the disk."""
        if ref not in self._known:
            return self._look_up(ref)
        if self._watch.is_down and (scorer := self._last_known(ref)):
            return scorer
        lookup = self._watch.start(self._look_up, ref)
        if not finishes_in_time(lookup) and (scorer := self._last_known(ref)):
            self._watch.report_outage()
            return scorer
        return lookup.result()

    def warnings_for(self, ref: str) -> Sequence[Notice]:
        """What a caller should know about the model that this reference has just given."""
        return self._warnings.get(ref, ())

    def _start_fetching(self, ref: str) -> asyncio.Future[ServedModel]:
        lookup = self._fetching[ref] = asyncio.wrap_future(self._watch.start(self._look_up, ref))
        lookup.add_done_callback(_ignore_failure)
        lookup.add_done_callback(lambda _: self._fetching.pop(ref))
        return lookup

    async def _last_known_if_late(self, lookup: asyncio.Future[ServedModel], ref: str) -> ServedModel | None:
        """Wait for a look-up and return None, unless the database is late and the reference's last model is loaded."""
        if await finishes_in_time_on_loop(lookup):
            return None
        if scorer := self._last_known(ref):
            self._watch.report_outage()
            return scorer
        await asyncio.wait([lookup])
        return None

    def _look_up(self, ref: str) -> ServedModel:
        """Ask the database what a reference means, and load that model if need be."""
        # Trust runs from before the look-up, as a move may commit just after the database answers.
        trusted_until = monotonic() + NAME_TRUST_SECONDS
        try:
            model_id = self.store.models.resolve(ref)
        except NotFound:
            self._forget(ref)
            raise
        except Unavailable:
            self._watch.report_outage()
            if scorer := self._last_known(ref):
                return scorer
            raise
        if scorer := self._loaded.get(model_id):
            other_refs = []
        else:
            # The old model must not stand in for the new one, however long that takes to load.
            with self._lock:
                self._known.pop(ref, None)
            identity = self.store.models.identity(model_id)
            scorer = ServedModel(identity, load_model(self.store.models.artifact(model_id)), self.settings.threads)
            other_refs = self.store.models.references(identity)
        with self._lock:
            self._keep(scorer)
            self._known.update(dict.fromkeys(other_refs, (0.0, scorer)))
            self._known[ref] = trusted_until, scorer
            self._warnings.pop(ref, None)
        return scorer

    def _last_known(self, ref: str) -> ServedModel | None:
        """What a reference meant when the database last answered. One that may have moved since gets a warning."""
        _, scorer = self._known.get(ref) or (0.0, None)
        if scorer and can_move(ref):
            message = (
                f"The database is not answering, so {quote(ref)} was taken to mean {scorer.id}, "
                "its last version known to this server. It may have been moved since."
            )
            self._warnings[ref] = [Notice(code="last_known_version", message=message)]
        return scorer

    def _forget(self, ref: str) -> None:
        """The reference means nothing now. If it cannot be moved, that is because its model was deleted."""
        with self._lock:
            _, scorer = self._known.pop(ref, (0.0, None))
            if scorer and not can_move(ref):
                self._unload(scorer.id)

    def _keep(self, scorer: ServedModel) -> None:
        """Mark a model as just used, and drop the least recently used ones that no longer fit."""
        if scorer.id not in self._loaded:
            self._bytes += scorer.size
        self._loaded[scorer.id] = scorer
        self._loaded.move_to_end(scorer.id)
        while self._bytes > self.settings.model_cache_bytes and len(self._loaded) > 1:
            self._unload(next(iter(self._loaded)))

    def _unload(self, model_id: str) -> None:
        self._bytes -= self._loaded.pop(model_id).size
        self._known = {ref: (until, scorer) for ref, (until, scorer) in self._known.items() if scorer.id != model_id}


def _ignore_failure(lookup: asyncio.Future[ServedModel]) -> None:
    """Keep asyncio from logging a failure that nobody waited for: the next request meets the error itself."""
    if not lookup.cancelled():
        lookup.exception()
