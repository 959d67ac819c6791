"""A row of totals below a table, which would be fitted as one huge observation."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Invalid, quote
from betahat.tables.cells import is_text
from betahat.tables.formats.footer import TOTAL_LABEL
from betahat.tables.formats.source import Source
from betahat.tables.stored import StoredTable

# With fewer terms, a last value is too often their sum by chance.
LEAST_TERMS = 5


@np.errstate(all="ignore")
def refuse_totals(table: StoredTable, file: Source) -> None:
    """Refuse a last row that alone is labelled as a total, or whose numbers are the sums of those above."""
    if table.rows < 3 or file.read_as.format not in ("csv", "excel"):
        return
    last = table.blocks[-1]

    def final(name: str) -> Any:
        return last.column(name)[-1].as_py()

    def is_sum(name: str) -> bool:
        terms = total = 0
        for cells in table.chunks(name):
            values = cells.to_numpy()
            terms += int(np.count_nonzero(np.abs(values) > 0))
            total += np.nansum(values)
        value = final(name)
        return terms > LEAST_TERMS and value != 0 and math.isclose(total - value, value, rel_tol=1e-6)

    def is_unique(name: str) -> bool:
        return sum(pc.equal(cells, final(name)).true_count for cells in table.chunks(name)) == 1

    types = list(zip(table.schema.names, table.schema.types, strict=True))
    words = {name: str(final(name)).strip(" :*") for name, found in types if is_text(found)}
    labels = [word for name, word in words.items() if TOTAL_LABEL.match(word) and is_unique(name)]
    numbers = [name for name, found in types if pa.types.is_floating(found)]
    filled = (name for name in numbers if not np.isnan(final(name)))
    first = next(filled, None)
    # "Total Recall" is a film, so a longer label needs a sum beside it.
    labelled = any(map(TOTAL_LABEL.fullmatch, labels)) or (bool(labels) and any(map(is_sum, numbers)))
    if labelled or (first is not None and is_sum(first) and all(map(is_sum, filled))):
        label = f" ({quote(labels[0])})" if labels else ""
        notes = len(file.footer.notes) if file.footer else 0
        raise Invalid(
            "totals_row",
            f"The last row, at {file.place(table.rows - 1)}, looks like a total{label}. "
            f"Leave it out with `skip_footer={notes + 1}`, or keep it with `skip_footer={notes}`.",
        )
