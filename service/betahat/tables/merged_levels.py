"""The levels of a stored column together with those of further rows."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Notice, listing, quote
from betahat.tables.cells import MISSING, Rules, tidy
from betahat.tables.levels import MOST_LEVELS, KnownLevels, LevelMatcher, Levels, as_free_text, distinct_cells


class MergedLevels:
    """`stored` is any block of the stored column, and `added` are the blocks of new text.

    A stored level keeps its spelling. As in an upload, a column with too many levels to list is plain text.
    """

    def __init__(
        self, stored: pa.Array, added: Sequence[pa.Array], rules: Rules, most_bytes: int, keep_case: bool
    ) -> None:
        self._markers = {*MISSING, *rules.missing}
        self._words: pa.Array | None = None
        # Each different new cell, and the level that it means.
        self._written = distinct_cells(added, most_bytes) if pa.types.is_dictionary(stored.type) else None
        if self._written is None:
            return
        self._meant = _levels_meant(self._written, stored.dictionary, rules, most_bytes, keep_case)
        words = pa.concat_arrays([stored.dictionary, self._meant.drop_null()]).unique().sort()
        if len(words) <= MOST_LEVELS:
            self._words = words
            self._stored_codes = pc.index_in(stored.dictionary, words)
            self._added_codes = pc.index_in(self._meant, words)

    def recode(self, stored: pa.Array) -> pa.Array:
        """A block of the stored column."""
        if self._words is None:
            return stored.cast(pa.string())
        return pa.DictionaryArray.from_arrays(self._stored_codes.take(stored.indices), self._words, safe=False)

    def encode(self, added: pa.Array) -> pa.Array:
        """A block of the new text."""
        if self._words is None:
            return as_free_text(added, self._markers)
        coded = added.dictionary_encode()
        codes = self._added_codes.take(pc.index_in(tidy(coded.dictionary), self._written))
        return pa.DictionaryArray.from_arrays(codes.take(coded.indices), self._words, safe=False)

    def warnings(self, name: str) -> list[Notice]:
        if self._words is None or self._written is None:
            return []
        differs = pc.not_equal(self._written, self._meant)
        if not differs.true_count:
            return []
        respelt, levels = self._written.filter(differs).to_pylist(), self._meant.filter(differs).to_pylist()
        message = (
            f"In column {quote(name)}, {listing(respelt, 3)} in the file became {listing(levels, 3)}. "
            "`keep_case=true` keeps such spellings apart."
        )
        return [Notice(code="case_variants", message=message, columns=[name])]


def _levels_meant(written: pa.Array, stored: pa.Array, rules: Rules, most_bytes: int, keep_case: bool) -> pa.Array:
    """For each cell, a stored level, a new one, or null for a missing value."""
    matched = LevelMatcher(KnownLevels(stored.to_pylist()), rules).read(pa.chunked_array([written])).chunk(0)
    if keep_case:
        return pc.if_else(matched.is_valid(), written, matched)
    new = pc.if_else(pc.is_in(matched, stored), None, matched)
    in_one_spelling = Levels([new], (), most_bytes, keep_case).encode(new).cast(pa.string())
    return pc.coalesce(in_one_spelling, matched)
