"""Pages of a list, in any order.

A cursor holds the last row's position and, unless the list is in order of age, the value that it was sorted by.
So rows that are added or deleted between two pages make no other row come twice or go missing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Connection, Row, Select, Table, Text, func, literal, tuple_

from betahat.errors import Invalid

Item = TypeVar("Item")

# This much of a text decides its order, which keeps a cursor short.
SORTED_CHARACTERS = 100


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next: str | None


class Order(NamedTuple):
    """`key` is never null. Rows with equal keys, or all rows if there is none, go by their age."""

    key: ColumnElement[Any] | None = None
    descending: bool = True

    @classmethod
    def named(cls, sort: str, keys: Mapping[str, ColumnElement[Any] | None]) -> "Order":
        """The order that `name` or `-name` means."""
        return cls(keys[sort.removeprefix("-")], sort.startswith("-"))


NEWEST_FIRST = Order()


def alphabetical(column: ColumnElement[Any]) -> ColumnElement[str]:
    return func.lower(func.substr(func.coalesce(column, ""), 1, SORTED_CHARACTERS), type_=Text)


def page_of(
    connection: Connection, table: Table, query: Select, limit: int, cursor: str | None, order: Order = NEWEST_FIRST
) -> tuple[Sequence[Row], str | None]:
    """One page of a query's rows, and the cursor of the next."""
    keys = [table.c.position] if order.key is None else [order.key, table.c.position]
    if cursor is not None:
        last_seen = tuple_(*_values_in(cursor, order))
        query = query.where(tuple_(*keys) < last_seen if order.descending else tuple_(*keys) > last_seen)
    query = query.add_columns(keys[0].label("sorted_by"), table.c.position.label("place"))
    query = query.order_by(*(key.desc() if order.descending else key for key in keys))
    rows = connection.execute(query.limit(limit + 1)).all()
    if len(rows) <= limit:
        return rows, None
    last = rows[limit - 1]
    value = "" if order.key is None else "." + msgspec.json.encode(last.sorted_by).hex()
    return rows[:limit], f"{last.place}{value}"


def _values_in(cursor: str, order: Order) -> list[ColumnElement[Any]]:
    foreign = Invalid("invalid_request", "The `cursor` is not the `next` of a page with this `sort`.", "/cursor")
    position, _, encoded = cursor.partition(".")
    if bool(encoded) != (order.key is not None):
        raise foreign
    place = literal(int(position), BigInteger)
    if order.key is None:
        return [place]
    try:
        value = msgspec.json.decode(bytes.fromhex(encoded), type=order.key.type.python_type)
    except (ValueError, msgspec.MsgspecError):
        raise foreign from None
    if not _is_storable(value):
        raise foreign
    return [literal(value, BigInteger if isinstance(value, int) else order.key.type), place]


def _is_storable(value: str | int | float) -> bool:
    if isinstance(value, str):
        return "\0" not in value
    return abs(value) < 2**63 if isinstance(value, int) else math.isfinite(value)
