"""The levels of a categorical column: listing them for an upload, and matching cells to a model's."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Notice, listing, quote
from betahat.tables.cells import FALSE, MISSING, TRUE, Rules, among, as_text, is_date, missing_markers, tidy
from betahat.tables.dates import to_dates
from betahat.tables.numbers import PLAIN_NUMBER
from betahat.tables.spelling import loose_form

MOST_LEVELS = 1_000_000
# In a code as short as Co or CO, case carries meaning.
LONGEST_CODE = 2


class Levels:
    """The sorted levels of a text column. `words` is None where there are too many to list."""

    def __init__(self, blocks: Sequence[pa.Array], missing: Sequence[str], most_bytes: int, keep_case: bool) -> None:
        self.markers = {*MISSING, *missing}
        self.words: pa.Array | None = None
        # Every way a level is written, the level's position for each, and the ways that one merged level has.
        self.spellings = distinct_cells(blocks, most_bytes)
        self.positions: pa.Array | None = None
        self.merged: list[str] = []
        if self.spellings is None:
            return
        if among(self.spellings, ["NA"]).true_count:
            self.markers = missing_markers(self.spellings.to_pylist(), missing)
        self.words = self.spellings = self.spellings.filter(pc.invert(among(self.spellings, self.markers))).sort()
        if not keep_case:
            self._merge_cases(self.spellings, blocks)

    def encode(self, cells: pa.Array) -> pa.Array:
        if self.words is None:
            return as_free_text(cells, self.markers)
        coded = cells.dictionary_encode()
        codes = pc.index_in(tidy(coded.dictionary), self.spellings)
        if self.positions is not None:
            codes = self.positions.take(codes)
        return pa.DictionaryArray.from_arrays(codes.take(coded.indices), self.words, safe=False)

    def case_warning(self, name: str) -> Notice | None:
        if not self.merged:
            return None
        message = (
            f"Column {quote(name)} has labels that differ only in case, letter width or a final full stop, "
            f"such as {listing(self.merged)}. Each is now spelt the commonest way; `keep_case=true` keeps them apart."
        )
        return Notice(code="case_variants", message=message, columns=[name])

    def _merge_cases(self, spellings: pa.Array, blocks: Sequence[pa.Array]) -> None:
        loose = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(spellings, "NFKC")), ".")
        folded = pc.if_else(pc.greater(pc.utf8_length(loose), LONGEST_CODE), loose, spellings)
        coded = folded.dictionary_encode()
        if len(coded.dictionary) == len(spellings):
            return
        groups = coded.indices.to_numpy()
        uses = np.zeros(len(spellings), np.int64)
        for block in blocks:
            cells = block.dictionary_encode()
            codes = pc.index_in(tidy(cells.dictionary), spellings).take(cells.indices).drop_null()
            uses += np.bincount(codes.to_numpy(), minlength=len(spellings))
        # Of spellings that are used equally, the last in order wins: Lyon rather than LYON.
        by_use = np.argsort(uses, kind="stable")[::-1]
        _, first_of_group = np.unique(groups[by_use], return_index=True)
        commonest = by_use[first_of_group]
        self.words = spellings.take(np.sort(commonest))
        self.positions = pc.index_in(spellings.take(commonest[groups]), self.words)
        self.merged = spellings.filter(groups == np.bincount(groups).argmax()).to_pylist()


def as_free_text(cells: pa.Array, markers: Collection[str]) -> pa.Array:
    """The stored form of a column with too many levels to list: tidied text, with null for missing values."""
    coded = cells.dictionary_encode()
    text = tidy(coded.dictionary)
    return pc.if_else(among(text, markers), None, text).take(coded.indices)


def distinct_cells(blocks: Sequence[pa.Array], most_bytes: int) -> pa.Array | None:
    """The different tidied cells, or None if they are too many or too long."""
    seen: list[pa.Array] = []
    for block in blocks:
        seen.append(tidy(block.unique().drop_null()))
        # Merging only when the newcomers outnumber what is merged keeps the cost linear.
        if sum(map(len, seen)) > 2 * len(seen[0]):
            seen = [pa.chunked_array(seen).unique()]
        if len(seen[0]) > MOST_LEVELS or seen[0].nbytes > most_bytes:
            return None
    words = pa.chunked_array(seen).unique()
    return words if len(words) <= MOST_LEVELS else None


class LevelMatcher:
    """Spells cells as the levels that a model knows, where only one can be meant. Other cells stay as they are."""

    def __init__(self, known: "KnownLevels", rules: Rules) -> None:
        self.known, self.levels, self.rules = known, known.levels, rules

    def read(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Text, or codes into a dictionary of text if the cells came so, with null for missing values."""
        if pa.types.is_dictionary(cells.type):
            return self._read_codes(cells)
        if is_date(cells.type):
            return self._read_dates(cells)
        text = pa.chunked_array(map(as_text, cells.chunks))
        written = text.unique().drop_null()
        matched = self._match_all(written)
        return text if matched is written else matched.take(pc.index_in(text, written))

    def _read_codes(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Only the dictionary is read, and only once for the blocks that share it."""
        chunks, written, matched = [], None, None
        for chunk in cells.chunks:
            if written is None or not chunk.dictionary.equals(written):
                written, matched = chunk.dictionary, self._match_all(as_text(chunk.dictionary))
            chunks.append(pa.DictionaryArray.from_arrays(chunk.indices, matched, safe=False))
        return pa.chunked_array(chunks)

    def _read_dates(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Typed dates, for a model whose levels are dates written as text."""
        levels = pa.array(list(self.levels), pa.string())
        level_dates = to_dates(levels, self.rules.dayfirst, self.rules.yearfirst)
        found = pc.index_in(cells.cast(pa.timestamp("us"), safe=False), level_dates, skip_nulls=True)
        return pc.coalesce(levels.take(found), pa.chunked_array(map(as_text, cells.chunks)))

    def _match_all(self, written: pa.Array) -> pa.Array:
        if all(word in self.levels for word in written.to_pylist()):
            return written
        return pa.array(map(self._match, tidy(written).to_pylist()), pa.string(), size=len(written))

    def _match(self, word: str | None) -> str | None:
        if word is None or word in self.levels:
            return word
        meaning = _meaning(word)
        if word in self._markers or (isinstance(meaning, Decimal) and float(meaning) in self.rules.missing_numbers):
            return None
        candidates = self.known.by_meaning.get(meaning, [])
        if candidates and isinstance(meaning, Decimal):
            return min(candidates, key=len)
        return candidates[0] if len(candidates) == 1 else word

    @cached_property
    def _markers(self) -> set[str]:
        return missing_markers(self.levels, self.rules.missing)


class KnownLevels:
    """A category's levels. What it works out of them is kept, since they can be many and requests small."""

    def __init__(self, levels: Collection[str]) -> None:
        self.levels = levels if isinstance(levels, set | frozenset | dict) else set(levels)

    @cached_property
    def by_meaning(self) -> dict[Decimal | str, list[str]]:
        groups = defaultdict(list)
        for level in self.levels:
            groups[_meaning(level)].append(level)
        if len(self.levels) == 2:
            yes, no = ([level for level in self.levels if level.lower() in words] for words in (TRUE, FALSE))
            if yes and no:
                groups["true"], groups["false"] = yes, no
        return groups


def _meaning(word: str) -> Decimal | str:
    """What spellings such as 1, 1.0 and 1,0, or Lyon and LYON, have in common."""
    word = loose_form(word)
    number = word if re.search(",[0-9]{3}$", word) else word.replace(",", ".")
    return Decimal(number) if PLAIN_NUMBER.fullmatch(number) else word
