"""What a list of models can be filtered and sorted by."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, select

from betahat.store.paging import alphabetical
from betahat.store.rows import mentions, search_text
from betahat.store.schema import aliases, datasets, models, tags

SORT_KEYS = {
    "created_at": None,
    "name": alphabetical(models.c.name),
    "algorithm": alphabetical(models.c.algorithm),
    "target": alphabetical(models.c.target),
    # A model whose headline figure is undefined ranks lowest.
    "headline": func.coalesce(models.c.score, -sys.float_info.max),
}


@dataclass(frozen=True)
class ModelFilter:
    """A model must meet every condition that is given."""

    name: str | None = None
    # An id, or a name for every dataset that has it.
    dataset: str | None = None
    target: str | None = None
    alias: str | None = None
    search: str | None = None
    # Each tag's name and value, or None for any value.
    tags: Sequence[tuple[str, str | None]] = ()

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.name is not None:
            yield models.c.name == self.name
        if self.dataset is not None:
            of_that_name = select(datasets.c.id).where(datasets.c.name == self.dataset)
            yield (models.c.dataset == self.dataset) | models.c.dataset.in_(of_that_name)
        if self.target is not None:
            yield models.c.target == self.target
        if self.alias is not None:
            yield models.c.id.in_(select(aliases.c.model).where(aliases.c.alias == self.alias))
        if self.search is not None:
            yield mentions(models, self.search)
        for name, value in self.tags:
            tagged = select(tags.c.model).where(tags.c.name == name)
            yield models.c.id.in_(tagged if value is None else tagged.where(tags.c.value == value))


EVERY_MODEL = ModelFilter()


def searched_columns(
    model_id: str, name: str | None, summary: Mapping[str, Any], labels: Mapping[str, str]
) -> dict[str, Any]:
    """The columns of a new model's row that the filters and the sort keys read. `labels` are its tags."""
    # PostgreSQL's text cannot hold a NUL, which a column's name can.
    algorithm, target = summary["algorithm"], summary["target"].replace("\0", "\ufffd")
    return {
        "algorithm": algorithm,
        "target": target,
        "score": summary["headline"]["value"],
        "search_text": search_text(model_id, name, algorithm, target, *map(":".join, labels.items())),
    }
