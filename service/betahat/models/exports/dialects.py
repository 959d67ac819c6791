"""How each database spells literals, and reads a column of any type as a number or a date."""

from collections.abc import Iterable
from typing import Any, Literal

from betahat.metrics.plain import label_text

Dialect = Literal["sqlite", "postgresql", "duckdb"]

# PostgreSQL fails the whole query on a cast that it cannot make, so these admit only what it can.
_DECIMAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]{1,3})? *$'"
_MONTH_AND_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = "[1-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00"
_DAY = f"([1-9][0-9]{{3}}-({_MONTH_AND_DAY})|({_LEAP_YEAR})-02-29)"
_TIME = "[ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
_OFFSET = "(Z|[-+](0[0-9]|1[0-5])(:?[0-5][0-9]){0,2})"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def number(value: float) -> str:
    # Without an exponent DuckDB would read a decimal, and round products of it.
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def as_text(column: str) -> str:
    return f"CAST({column} AS TEXT)"


class Sql:
    """Methods that read a column give NULL for a value that /predict would not read that way."""

    # What keeps the database from copying a subquery's expressions into each place that uses them.
    fence = ""
    greatest = "greatest"
    cast = "CAST"

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return label_text(value).upper() if isinstance(value, int) else number(value)

    def among(self, text: str, words: Iterable[str]) -> str:
        return f"{text} IN ({', '.join(map(self.literal, sorted(words)))})"

    def matches(self, text: str, pattern: str) -> str:
        raise NotImplementedError

    def as_number(self, column: str, largest: float) -> str:
        """A number that is smaller in size than `largest`."""
        raise NotImplementedError

    def as_days(self, column: str) -> str:
        """Days since 1970. A time with an offset is taken to UTC, whatever the connection's time zone."""
        text = as_text(column)
        patterns = {"TIMESTAMP": f"'^{_DAY}({_TIME})?$'", "TIMESTAMPTZ": f"'^{_DAY}{_TIME}{_OFFSET}$'"}
        cases = " ".join(
            f"WHEN {self.matches(text, pattern)} THEN EXTRACT(EPOCH FROM {self.cast}({text} AS {kind}))"
            for kind, pattern in patterns.items()
        )
        return f"CAST(CASE {cases} END AS DOUBLE PRECISION) / 86400e0"

    def part_of_date(self, part: str, days: str) -> str:
        """The year or the month, from days since 1970."""
        return f"EXTRACT({part} FROM DATE '1970-01-01' + CAST(floor({days}) AS INTEGER))"


class Sqlite(Sql):
    fence = " LIMIT -1 OFFSET 0"
    greatest = "max"

    def as_number(self, column: str, largest: float) -> str:
        # A cast reads any text as a number, but the comparison converts only text that is wholly one.
        real = f"CAST({column} AS REAL)"
        return f"CASE WHEN CAST({column} AS NUMERIC) = {column} AND abs({real}) < {number(largest)} THEN {real} END"

    def as_days(self, column: str) -> str:
        # julianday also takes a number, a bare time, 'now' and the 30th of February.
        text = as_text(column)
        day = f"substr({text}, 1, 10)"
        return f"CASE WHEN date({day}, '+0 days') = {day} THEN julianday({text}) - 2440587.5 END"

    def part_of_date(self, part: str, days: str) -> str:
        return f"strftime('{'%Y' if part == 'year' else '%m'}', floor({days}) + 2440588)"


class Postgresql(Sql):
    fence = " OFFSET 0"

    def literal(self, value: Any) -> str:
        quoted = super().literal(value)
        # What a backslash means in a plain string depends on a setting.
        return "E" + quoted.replace("\\", "\\\\") if "\\" in quoted else quoted

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} ~ {pattern})"

    def as_number(self, column: str, largest: float) -> str:
        text = as_text(column)
        size = f"abs(CAST({text} AS NUMERIC))"
        # An underflow fails the query as an overflow does, so the tiniest numbers count as 0.
        return (
            f"CASE WHEN length({text}) > 1000 OR NOT {self.matches(text, _DECIMAL)} THEN NULL "
            f"WHEN {size} < {number(1 / largest)} THEN 0 "
            f"WHEN {size} < {number(largest)} THEN CAST({text} AS DOUBLE PRECISION) END"
        )


class Duckdb(Sql):
    cast = "TRY_CAST"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {pattern})"

    def as_number(self, column: str, largest: float) -> str:
        double = f"TRY_CAST({column} AS DOUBLE)"
        # The cast also takes text such as 1_000. NaN is greater than any number here.
        is_decimal = f"(typeof({column}) <> 'VARCHAR' OR {self.matches(as_text(column), _DECIMAL)})"
        return f"CASE WHEN {is_decimal} AND abs({double}) < {number(largest)} THEN {double} END"


DIALECTS: dict[Dialect, Sql] = {"sqlite": Sqlite(), "postgresql": Postgresql(), "duckdb": Duckdb()}
