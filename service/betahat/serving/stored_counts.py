"""A model's training distributions and its counted rows, to and from the store."""

from contextlib import suppress
from functools import reduce
from operator import add

import msgspec
import numpy as np

from betahat.errors import BetahatError, Conflict, NotFound
from betahat.models.artifact import load_model, load_row_results
from betahat.models.distributions import Distributions, Tally, learn_distributions
from betahat.models.scorer import Scorer
from betahat.store import Store

_encode = msgspec.json.Encoder(enc_hook=np.ndarray.tolist).encode
_decode_tally = msgspec.json.Decoder(Tally, dec_hook=lambda _, counts: np.array(counts, float)).decode


def stored_distributions(store: Store, model_id: str) -> Distributions | None:
    text = store.traffic.distributions(model_id)
    return None if text is None else msgspec.json.decode(text, type=Distributions)


def distributions_of(store: Store, scorer: Scorer) -> Distributions:
    """Unless training stored them, they are worked out from the dataset when they are first needed, and then kept."""
    while (distributions := stored_distributions(store, scorer.id)) is None:
        store.traffic.supply_distributions(scorer.id, _encode(_from_dataset(store, scorer)).decode())
    return distributions


def outlive_dataset(store: Store, dataset_id: str, threads: int) -> None:
    """Store the distributions of the dataset's models while its rows are still there."""
    for model_id in store.traffic.lacking_distributions(dataset_id):
        # A damaged file must not keep the dataset from being deleted.
        with suppress(BetahatError):
            distributions_of(store, Scorer(model_id, load_model(store.models.artifact(model_id)), threads))


def _from_dataset(store: Store, scorer: Scorer) -> Distributions:
    results = load_row_results(store.models.rows(scorer.id) or store.models.artifact(scorer.id))
    try:
        dataset = store.datasets.get(scorer.model.dataset)
    except NotFound:
        dataset = None
    if dataset is None or not len(results.training_positions):
        detail = (
            "There is no record of how this model's inputs were distributed, and its "
            f"training rows in dataset {scorer.model.dataset} are not on this server. Train it again to measure drift."
        )
        raise Conflict("no_training_distributions", detail)
    return learn_distributions(scorer, dataset.table(), results)


def stored_tally(store: Store, model_id: str, days: int) -> Tally | None:
    """What the model was sent today and on the days before, `days` in all."""
    by_day = store.traffic.counts(model_id, days)
    return reduce(add, map(_decode_tally, by_day)) if by_day else None


def added(tally: Tally, stored: str | None) -> str:
    return _encode(tally if stored is None else tally + _decode_tally(stored)).decode()
