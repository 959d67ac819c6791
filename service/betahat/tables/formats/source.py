"""What every format offers: column names, and rows in pieces that threads can parse."""

import unicodedata
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from betahat.errors import Invalid, Notice, TooLarge, did_you_mean, listing, quote
from betahat.settings import Settings
from betahat.tables.cells import text_of
from betahat.tables.parallel import ordered_map
from betahat.tables.schema import DecimalMark, ReadAs, ReadOptions
from betahat.tables.spelling import match_names

if TYPE_CHECKING:
    from betahat.tables.formats.footer import Footer

Piece = TypeVar("Piece")
Result = TypeVar("Result")
Part = Callable[[], pa.Table]

PIECE_CELLS = 500_000
SKIP_BAD_ROWS = "leave such rows out with `skip_bad_rows=true`"


@dataclass
class Reading:
    """One file's options and limits, and the warnings that reading it has raised."""

    options: ReadOptions
    settings: Settings
    most_bytes: int
    # The names that a model needs, which tell a header from a first row.
    known: Collection[str] = ()
    # How the model's training file was read. For an upload it records no choices.
    trained_as: ReadAs = field(default_factory=lambda: ReadAs(format="csv"))
    warnings: list[Notice] = field(default_factory=list)
    # Whether rows with `known` names are to be stored, so that no answer must stay in line with them.
    is_upload: bool = False

    @property
    def skips_bad_rows(self) -> bool:
        given = self.options.skip_bad_rows
        return bool(self.trained_as.bad_rows) if given is None else given

    def check_bytes(self, size: int) -> None:
        if size > self.most_bytes:
            raise TooLarge(
                "too_large",
                f"The table, unpacked, is over the limit of {self.most_bytes:,} bytes. Send less of it.",
            )

    def check_document(self, size: int) -> None:
        if size > self.settings.max_document_bytes:
            raise TooLarge(
                "too_large",
                "A file of this format is read whole, and this one unpacks to over "
                f"{self.settings.max_document_bytes:,} bytes. Send it as CSV, JSON Lines or unzipped Parquet.",
            )

    def check_width(self, columns: int) -> None:
        if columns > self.settings.max_columns:
            raise Invalid(
                "too_many_columns",
                f"The table has over {self.settings.max_columns:,} columns. Leave some out.",
            )

    def long_cell(self, place: str) -> Invalid:
        return Invalid(
            "cell_too_long",
            f"A cell at {place} is over the limit of {self.settings.max_cell_bytes:,} bytes. "
            "Shorten it, or look for a quote that is never closed.",
        )


class NeedsText(Exception):
    """These columns were taken for plain numbers, and must be read again as they were written."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.columns = set(columns)


class StartOver(Exception):
    """The source has learned something about its file that may change the parts it has given."""


class Source(ABC):
    """The table in a file. Names that differ from a model's inputs only in spelling are given as the model's."""

    def __init__(self, reading: Reading, read_as: ReadAs, header: Sequence[str]) -> None:
        self.reading = reading
        self.read_as = read_as
        self.read_as.skip_footer = reading.options.skip_footer
        names, self.unnamed = _name_columns(header, reading)
        respelt = {given: wanted for wanted, given in match_names(reading.known, names).items()}
        self.names = [respelt.get(name, name) for name in names]
        self.read_as.columns = names if reading.options.columns else None
        # Columns that the format itself marks as categories, and as labels of the rows.
        self.categories: set[str] = set()
        self.index_columns: set[str] = set()
        # Where every column is a model's input, an empty row among the others is a row of missing values.
        self.keeps_empty_rows = not reading.is_upload and all(name in reading.known for name in self.names)
        # What was left out. A file may be read more than once, so the warnings wait for the end.
        self.left_out_empty_rows = False
        self.repeated_headers = False
        self.bad_lines: set[int] = set()
        self.footer: Footer | None = None

    @abstractmethod
    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        """Calls that each parse the next rows of these columns.

        A column has numbers in every part or in none. Where the format has no types, those in `text` come
        as written, and a part raises NeedsText if any other holds more than plain numbers.
        """

    def place(self, row: int) -> str:
        """Where a user finds this row of the table."""
        return f"row {row} (counting from 0)"

    def find(self, names: Collection[str], option: str) -> dict[str, str]:
        """The column for each name that an option gives."""
        found = match_names(names, self.names) if names else {}
        for name in names:
            if name not in found:
                raise Invalid(
                    "unknown_column",
                    f"`{option}` names {quote(name)}, but the file's columns are {listing(self.names)}."
                    + did_you_mean(name, self.names),
                )
        return {name: found[name] for name in names}

    def scan(
        self,
        names: Sequence[str],
        text: Iterable[str],
        prepare: Callable[[pa.Table, set[str]], Piece],
        collect: Callable[[Iterator[Piece]], Result],
    ) -> Result:
        """Prepare every part on threads and collect them in order, anew if more columns need their text."""
        as_written = set(text)

        def attempt(part: Part) -> Piece | NeedsText:
            try:
                return prepare(part(), as_written)
            except NeedsText as need:
                return NeedsText(need.columns)  # without the traceback, which holds the part's memory

        def pieces() -> Iterator[Piece]:
            results = ordered_map(attempt, self.parts(names, as_written), self.reading.settings.threads)
            for result in results:
                if isinstance(result, NeedsText):
                    # Hearing out the other parts saves a new start for each such column.
                    needs = [later.columns for later in results if isinstance(later, NeedsText)]
                    raise NeedsText(result.columns.union(*needs))
                yield result

        while True:
            try:
                collected = collect(pieces())
            except NeedsText as need:
                as_written |= need.columns
            except StartOver:
                continue
            else:
                self._report_left_out_rows()
                return collected

    def _report_left_out_rows(self) -> None:
        warnings = self.reading.warnings
        if self.footer and self.footer.notes:
            warnings.append(Notice(code="skipped_notes", message=self.footer.describe()))
        if self.repeated_headers:
            message = "The header comes again among the rows. Those lines were left out."
            warnings.append(Notice(code="repeated_header", message=message))
        if self.bad_lines:
            self.read_as.bad_rows = len(self.bad_lines)
            message = f"{len(self.bad_lines)} bad row(s) were left out, at line {listing(sorted(self.bad_lines))}."
            warnings.append(Notice(code="skipped_rows", message=message))


class TableSource(Source):
    """A table that is in memory or mapped already, and so meets no limit on files."""

    def __init__(self, table: pa.Table, read_as: ReadAs, reading: Reading) -> None:
        super().__init__(reading, read_as, table.column_names)
        self.table = table.rename_columns(self.names)[: max(0, len(table) - (reading.options.skip_footer or 0))]
        self.categories = {column.name for column in self.table.schema if pa.types.is_dictionary(column.type)}

    def parts(self, names: Sequence[str], text: Collection[str]) -> Iterator[Part]:
        yield partial(self.table.select, names)


def _name_columns(header: Sequence[str], reading: Reading) -> tuple[list[str], set[str]]:
    """Distinct names for all columns, and which of them were made up for an empty header cell."""
    reading.check_width(len(header))
    if reading.options.columns:
        given = reading.options.columns.split(",")
        if len(given) != len(header):
            raise Invalid(
                "wrong_column_count",
                f"`columns` has {len(given)} names, but the table has {len(header)} columns. Name them all.",
            )
        header = given
    written = [unicodedata.normalize("NFC", name).strip().strip("\ufeff\0") for name in header]
    if max(map(len, written), default=0) > reading.settings.max_cell_bytes:
        raise reading.long_cell("the header")
    taken = set(written)
    if len(taken) == len(written) and "" not in taken:
        return written, set()

    names: list[str] = []
    copies: dict[str, int] = {}
    for position, given_name in enumerate(written):
        name = stem = given_name or f"V{position}"
        if stem in copies or (not given_name and stem in taken):
            while name in taken:
                copies[stem] = copies.get(stem, 1) + 1
                name = f"{stem}_{copies[stem]}"
        copies.setdefault(stem, 1)
        taken.add(name)
        names.append(name)
    pairs = list(zip(names, written, strict=True))
    if renamed := [name for name, given_name in pairs if given_name and name != given_name]:
        message = f"Some column names are used twice. The later columns are now {listing(renamed)}."
        reading.warnings.append(Notice(code="renamed_columns", message=message, columns=renamed))
    return names, {name for name, given_name in pairs if not given_name}


def without_last(pieces: Iterable[Piece], rows: int) -> Iterator[Piece]:
    """Pieces that can be measured and sliced, less the last rows of them all."""
    held: deque = deque()
    count = 0
    for piece in pieces:
        held.append(piece)
        count += len(held[-1])
        while held and count - len(held[0]) >= rows:
            count -= len(held[0])
            yield held.popleft()
    if count > rows:
        yield held[0][: count - rows]


def type_for(types: set[type]) -> pa.DataType:
    """The type of a column that holds Python values of these types. Mixtures become text."""
    types = types - {type(None)}
    if types == {bool}:
        return pa.bool_()
    if types <= {int, float}:
        return pa.float64() if float in types else pa.int64()
    return pa.string()


def column_of(values: Sequence[object], types: set[type], decimal: DecimalMark) -> pa.Array:
    """Python values of these `types` as an Arrow column."""
    column_type = type_for(types)
    is_mixture = column_type == pa.string() and types - {type(None)} != {str}
    return pa.array([text_of(value, decimal) for value in values] if is_mixture else values, column_type)


def has_fraction(values: Iterable[object]) -> bool:
    """Whether `column_of` writes a decimal mark, if it writes these values as text."""
    return any(isinstance(value, float) and value % 1 > 0 for value in values)
