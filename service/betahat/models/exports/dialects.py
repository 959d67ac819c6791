"""How each database spells literals, and reads a column of any type as a number or a date."""

from typing import Any, Literal

from betahat.metrics.plain import label_text

Dialect = Literal["sqlite", "postgresql", "duckdb"]

_DECIMAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"
_DATE = "'^[0-9]{4}-[0-9]{2}-[0-9]{2}'"
_ENDS_IN_OFFSET = "':[0-9.]+ ?(Z|[-+][0-9:]+)$'"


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

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return label_text(value).upper() if isinstance(value, int) else number(value)

    def matches(self, text: str, pattern: str) -> str:
        raise NotImplementedError

    def has_digit(self, text: str) -> str:
        return self.matches(text, "'[0-9]'")

    def as_number(self, column: str) -> str:
        raise NotImplementedError

    def as_days(self, column: str) -> str:
        """Days since 1970. A time with an offset is taken to UTC, whatever the connection's time zone."""
        text = as_text(column)
        with_offset, without = (f"EXTRACT(EPOCH FROM CAST({text} AS {kind}))" for kind in ("TIMESTAMPTZ", "TIMESTAMP"))
        seconds = (
            f"CASE WHEN NOT {self.matches(text, _DATE)} THEN NULL "
            f"WHEN {self.matches(text, _ENDS_IN_OFFSET)} THEN {with_offset} ELSE {without} END"
        )
        return f"CAST({seconds} AS DOUBLE PRECISION) / 86400e0"


class Sqlite(Sql):
    fence = " LIMIT -1 OFFSET 0"
    greatest = "max"

    def has_digit(self, text: str) -> str:
        return f"({text} GLOB '*[0-9]*')"

    def as_number(self, column: str) -> str:
        # A cast reads any text as a number, but the comparison converts only text that is wholly one.
        real = f"CAST({column} AS REAL)"
        return f"CASE WHEN CAST({column} AS NUMERIC) = {column} AND abs({real}) < 9e999 THEN {real} END"

    def as_days(self, column: str) -> str:
        return f"(julianday({column}) - 2440587.5)"


class Postgresql(Sql):
    fence = " OFFSET 0"

    def literal(self, value: Any) -> str:
        quoted = super().literal(value)
        # What a backslash means in a plain string depends on a setting.
        return "E" + quoted.replace("\\", "\\\\") if "\\" in quoted else quoted

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} ~ {pattern})"

    def as_number(self, column: str) -> str:
        text = as_text(column)
        return f"CASE WHEN {self.matches(text, _DECIMAL)} THEN CAST({text} AS DOUBLE PRECISION) END"


class Duckdb(Sql):
    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {pattern})"

    def as_number(self, column: str) -> str:
        double = f"TRY_CAST({column} AS DOUBLE)"
        return f"CASE WHEN isfinite({double}) THEN {double} END"


DIALECTS: dict[Dialect, Sql] = {"sqlite": Sqlite(), "postgresql": Postgresql(), "duckdb": Duckdb()}
