"""How to read a file, and what is then known about its table."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, Literal, cast, get_args

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from betahat.errors import Invalid, Notice, did_you_mean, listing, quote
from betahat.tables.stored import Kind

Format = Literal["csv", "excel", "parquet", "arrow", "json", "jsonl", "arff", "libsvm", "stata", "sas"]
Compression = Literal["gzip", "bzip2", "xz", "zip"]
DecimalMark = Literal[".", ","]

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
# Python lists these as text codecs, but they undo escapes; no table is saved in them.
NOT_CHARACTER_SETS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined", "utf-7"}


def optional(description: str) -> Any:
    """A field that is left out of the JSON where it does not apply."""
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class ReadOptions(BaseModel):
    """Choices that settle how a file is read. An ordinary file needs none."""

    model_config = ConfigDict(extra="forbid")

    columns: str | None = Field(
        default=None,
        min_length=1,
        max_length=1_000_000,
        description="Comma-separated names for all the columns, in place of the header or of V0, V1, ...",
    )
    header: bool | None = Field(default=None, description="Whether the table's first row holds names.")
    header_rows: Annotated[int, Field(ge=1, le=10)] | None = optional(
        "The rows that the header takes, with any rows of units. 1 keeps a second row that looks like a header."
    )
    delimiter: str | None = Field(
        default=None,
        description="One character, or `tab`, `comma`, `semicolon`, `pipe`, `space` (runs of white space).",
    )
    decimal: DecimalMark | None = Field(default=None, description="The decimal mark.")
    encoding: str | None = Field(
        default=None, max_length=40, description="A Python codec name, such as `cp1250` or `shift_jis`."
    )
    dayfirst: bool | None = Field(default=None, description="Whether 02/01/2024 is the 2nd of January.")
    yearfirst: bool | None = optional("Whether 24-01-31 is in 2024. It bears only on dates with two-digit years.")
    sheet: str | None = Field(default=None, max_length=255, description="The workbook's sheet, by name.")
    member: Annotated[str, StringConstraints(max_length=1000)] | None = optional("The zip archive's file, by name.")
    skip_bad_rows: bool | None = optional(
        "Whether to leave out lines of text with the wrong number of fields, an unclosed quote or stray bytes."
    )
    keep_case: bool | None = optional("Whether labels that differ only in case, such as Lyon and LYON, stay apart.")
    skip_footer: int | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="Rows to leave out at the end, such as totals. 0 keeps a row that looks like a total or a note.",
    )
    kind: list[Annotated[str, StringConstraints(max_length=1000)]] = Field(
        default=[],
        max_length=10_000,
        description="A column's kind, as `zip:categorical` (or numeric, boolean, datetime). Repeatable.",
    )
    missing: list[Annotated[str, StringConstraints(max_length=200)]] = Field(
        default=[], max_length=100, description="A further marker of a missing value, as `-999`. Repeatable."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = DELIMITER_NAMES.get(value, value)
        if len(value) != 1 or not value.isascii() or value in '"\r\n\0':
            raise ValueError("give one ASCII character, or tab, comma, semicolon, pipe or space")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_codec(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            name = codecs.lookup(value).name
            if name not in NOT_CHARACTER_SETS:
                "a".encode(name)
                return name
        except (LookupError, ValueError):
            pass
        raise ValueError("give the Python name of a character encoding, such as utf-8, cp1252 or shift_jis")

    @field_validator("kind")
    @classmethod
    def _name_and_kind(cls, values: list[str]) -> list[str]:
        for value in values:
            name, _, kind = value.rpartition(":")
            if not name or kind not in get_args(Kind):
                raise ValueError(f"write column:kind, where the kind is one of {', '.join(get_args(Kind))}")
        return values

    @property
    def kinds(self) -> dict[str, Kind]:
        pairs = (value.rpartition(":") for value in self.kind)
        return {name: cast(Kind, kind) for name, _, kind in pairs}


class ReadAs(BaseModel):
    """Every choice made in reading a file. Those that did not arise are left out."""

    format: Format = Field(
        description="`csv` stands for any delimited or space-aligned text, and `excel` for any workbook."
    )
    compression: Compression | None = optional("How the file was compressed.")
    member: str | None = optional("The file that was read from a zip archive.")
    encoding: str | None = optional("The text's character encoding.")
    delimiter: str | None = optional("The separator of fields; a space stands for runs of white space.")
    escaped_quotes: bool | None = optional("Whether a quote inside quotes followed a backslash, and was not doubled.")
    single_quotes: bool | None = optional("Whether fields stood in single quotes.")
    sheet: str | None = optional("The workbook's sheet.")
    header: bool | None = optional("Whether the table's first row held names.")
    columns: list[str] | None = optional("The names that the `columns` option gave.")
    header_rows: int | None = optional("The rows that the header took, if more than one or given as an option.")
    subheadings: list[str] | None = optional("The cells of the header's further rows, such as units.")
    skipped_lines: int | None = optional("Title, comment or empty lines left out above the table.")
    skip_footer: int | None = optional("Rows that the `skip_footer` option left out at the end.")
    footer: str | None = optional("The first of those rows.")
    bad_rows: int | None = optional("Rows that the `skip_bad_rows` option left out.")
    decimal: DecimalMark | None = optional("The decimal mark of numbers written as text.")
    dayfirst: bool | None = optional("Whether dates such as 02/01/2024 had the day first.")
    yearfirst: bool | None = optional("Whether dates such as 24-01-31 had the year first.")
    missing: list[str] | None = optional("The caller's markers of a missing value.")
    missing_words: list[str] | None = optional("Words and signs among numbers or dates that were read as missing.")
    percent: list[str] | None = optional("Columns written with a percent sign, where 15% was read as 15.")
    currencies: dict[str, list[str]] | None = optional("The currency signs that each column's amounts had.")


class Level(BaseModel):
    value: str | bool
    count: int


class Column(BaseModel):
    name: str
    kind: Kind
    missing: int = Field(description="Rows with no value.")
    identifier: bool = Field(
        default=False, description="Whether it labels rows, so that training leaves it out by default."
    )
    integer: bool | None = optional("Numeric: whether every value is a whole number.")
    mean: float | None = optional("Numeric, with at least one value.")
    std: float | None = optional("Numeric, with at least two values: the sample SD (divisor n - 1).")
    min: float | str | None = optional("Numeric, or datetime in ISO 8601.")
    max: float | str | None = optional("Numeric, or datetime in ISO 8601.")
    distinct: int | None = optional("Categorical and boolean: the number of different values.")
    levels: list[Level] | None = optional("Categorical and boolean: the 50 commonest values.")


def find_column(known: Mapping[str, Column], name: str, pointer: str) -> Column:
    if name not in known:
        remedy = did_you_mean(name, known) or f" Its columns are {listing(known)}."
        raise Invalid("unknown_column", f"The dataset has no column {quote(name)}.{remedy}", pointer)
    return known[name]


class TableInfo(BaseModel):
    rows: int
    columns: list[Column]
    read_as: ReadAs
    warnings: list[Notice] = []


class ColumnSummary(Column):
    count: int = Field(description="Rows with a value.")
    q1: float | str | None = optional("The lower quartile, interpolated linearly.")
    median: float | str | None = optional("The median.")
    q3: float | str | None = optional("The upper quartile, interpolated linearly.")
    skew: float | None = optional("Sample skewness, adjusted for bias; needs three values and some spread.")
    outliers: int | None = optional("Values more than 1.5 interquartile ranges beyond a quartile.")


class Summary(BaseModel):
    rows: int
    columns: list[ColumnSummary]
    warnings: list[Notice] = []


class Pair(BaseModel):
    columns: tuple[str, str]
    correlation: float


class Relation(BaseModel):
    column: str
    measure: Literal["pearson", "correlation_ratio", "cramers_v"] = Field(
        description="Pearson's r between numbers, the correlation ratio (0 to 1) between a number and a "
        "category, Cramér's V (0 to 1) between categories."
    )
    value: float | None


class Correlations(BaseModel):
    columns: list[str]
    matrix: list[list[float | None]] = Field(
        description="Pearson's r over the rows where both columns have a value; null where it is undefined."
    )
    pairs: list[Pair] = Field(description="Pairs correlated beyond 0.7 either way, strongest first.")
    target: str | None = None
    relations: list[Relation] = Field(default=[], description="Each column's relation to the target, strongest first.")
    warnings: list[Notice] = []
