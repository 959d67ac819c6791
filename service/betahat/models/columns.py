"""Number columns read as one matrix."""

import numpy as np
import pyarrow as pa


def allocation_of(column: pa.Array) -> range:
    """The addresses of the whole mapped file or request body that a column's values lie in."""
    buffer = column.buffers()[-1]
    while buffer is not None and buffer.parent is not None:
        buffer = buffer.parent
    return range(0) if buffer is None else range(buffer.address, buffer.address + buffer.size)


class NumberColumns:
    """Columns that lie evenly spaced within one `allocation` are used in place, without a copy.

    A view must not span separate allocations. NumPy could put a copy of it between them, take that for an overlap,
    and copy again until the stack overflows.
    """

    def __init__(self, columns: list[np.ndarray], rows: int, allocation: range) -> None:
        # The matrix is a view of the first column alone, so this list keeps the others' memory alive.
        self._columns = columns
        self._matrix = None if columns else np.empty((0, rows))
        if len({column.dtype for column in columns}) != 1:
            return
        if all(column.ctypes.data in allocation for column in (columns[0], columns[-1])):
            strides = set(np.diff([column.ctypes.data for column in columns]).tolist())
            if len(strides) == 1 and (stride := strides.pop()) > 0:
                steps = stride, columns[0].itemsize
                self._matrix = np.lib.stride_tricks.as_strided(columns[0], (len(columns), rows), steps, writeable=False)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Columns by those rows."""
        return np.array([column[rows] for column in self._columns]) if self._matrix is None else self._matrix[:, rows]
