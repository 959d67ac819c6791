"""Counts by model and day."""

from betahat.store.traffic import day
from tests.store.contents import add_model


def test_counts_add_up_by_day_expire_and_go_with_their_model(store):
    def append(text):
        return lambda stored: (stored or "") + text

    kept, deleted = add_model(store), add_model(store)
    store.traffic.add({(kept, day(ago)): append(str(ago)) for ago in (3, 2, 1)}, kept_days=5)
    store.traffic.add({(kept, day(1)): append("+")}, kept_days=5)
    assert (store.traffic.counts(kept, 9), store.traffic.counts(kept, 2)) == (["3", "2", "1+"], ["1+"])

    store.traffic.add({(deleted, day()): append("0")}, kept_days=3)
    store.models.delete(deleted)
    store.traffic.add({(deleted, day()): append("late")}, kept_days=3)
    assert (store.traffic.counts(kept, 9), store.traffic.counts(deleted, 9)) == (["2", "1+"], [])
