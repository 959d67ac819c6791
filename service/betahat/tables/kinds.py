"""Which kind a column of text is, and the levels of a categorical one."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Notice, listing, quote
from betahat.tables.cells import MISSING, among, level_gaps, tidy
from betahat.tables.stored import Kind
from betahat.tables.survey import SAMPLE, Survey

MOST_LEVELS = 1_000_000
TYPO_SHARE = 0.1
SCALE_POINTS = 10


def choose_kind(name: str, survey: Survey, warnings: list[Notice]) -> Kind:
    """A column with a few slips gets the kind of its other cells, so that converting it names the slip."""
    words = {word.lower() for word in survey.some_words}
    others = survey.present - survey.numbers - survey.dates
    # A lone F is as likely to be a sex or a grade.
    if others == survey.present > 0 and (words <= {"true", "false"} or words == {"t", "f"}):
        return "boolean"
    if survey.dates and _mostly(survey.dates, survey.present):
        return "datetime"
    whole = survey.integers == survey.numbers
    if whole and survey.codes:
        return "categorical"
    if survey.numbers == survey.present:
        return "numeric"

    scale = whole and len(survey.some_numbers) <= SCALE_POINTS and others > 1  # 0, 1, 2, 3+
    references = whole and len(survey.some_words) >= SAMPLE  # 536365, C536379
    one_marker = len(words) == 1 and len(survey.some_numbers) > SCALE_POINTS
    if not scale and not references and (one_marker or _mostly(survey.numbers, survey.present)):
        return "numeric"
    if 2 * (survey.numbers + survey.with_units) > survey.present:
        message = (
            f"Column {quote(name)} is read as categories because of {listing(sorted(survey.some_words), 3)}. "
            "If it holds amounts, leave only the number in each cell."
        )
        warnings.append(Notice(code="numbers_as_text", message=message, columns=[name]))
    return "categorical"


def _mostly(count: int, present: int) -> bool:
    return count == present or (count > 2 and present - count <= max(1, TYPO_SHARE * present))


class Levels:
    """The sorted levels of a text column. `words` is None where there are too many to list."""

    def __init__(self, blocks: Iterable[pa.Array], missing: Sequence[str], most_bytes: int) -> None:
        self.words: pa.Array | None = None
        self.gaps = {*MISSING, *missing}
        seen: list[pa.Array] = []
        for block in blocks:
            seen.append(tidy(block.unique().drop_null()))
            # Merging only when the newcomers outnumber what is merged keeps the cost linear.
            if sum(map(len, seen)) > 2 * len(seen[0]):
                seen = [pa.chunked_array(seen).unique()]
            if len(seen[0]) > MOST_LEVELS or seen[0].nbytes > most_bytes:
                return
        words = pa.chunked_array(seen).unique()
        if len(words) <= MOST_LEVELS:
            if among(words, ["NA"]).true_count:
                self.gaps = level_gaps(words.to_pylist(), missing)
            self.words = words.filter(pc.invert(among(words, self.gaps))).sort()

    def encode(self, cells: pa.Array) -> pa.Array:
        coded = cells.dictionary_encode()
        text = tidy(coded.dictionary)
        if self.words is None:
            return pc.if_else(among(text, self.gaps), None, text).take(coded.indices)
        codes = pc.index_in(text, self.words).take(coded.indices)
        return pa.DictionaryArray.from_arrays(codes, self.words, safe=False)

    def case_warning(self, name: str) -> Notice | None:
        if self.words is None:
            return None
        folded = pc.utf8_lower(self.words)
        spellings, counts = folded.value_counts().flatten()
        repeated = spellings.filter(pc.greater(counts, 1))
        if not repeated:
            return None
        twins = self.words.filter(pc.equal(folded, repeated[0])).to_pylist()
        message = f"Column {quote(name)} has labels that differ only in case, kept apart: {listing(twins)}."
        return Notice(code="case_variants", message=message, columns=[name])
