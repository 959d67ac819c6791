"""Number columns read as one matrix."""

import numpy as np


class NumberColumns:
    """Columns that lie evenly spaced in a mapped file or a request's body are used in place, without a copy."""

    def __init__(self, columns: list[np.ndarray], rows: int) -> None:
        # The matrix is a view of the first column alone, so this list keeps the others' memory alive.
        self._columns = columns
        self._matrix = None if columns else np.empty((0, rows))
        if len({(column.dtype, column.flags.writeable) for column in columns}) == 1 and not columns[0].flags.writeable:
            strides = set(np.diff([column.ctypes.data for column in columns]).tolist())
            if len(strides) == 1 and (stride := strides.pop()) > 0:
                steps = stride, columns[0].itemsize
                self._matrix = np.lib.stride_tricks.as_strided(columns[0], (len(columns), rows), steps, writeable=False)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Columns by those rows."""
        return np.array([column[rows] for column in self._columns]) if self._matrix is None else self._matrix[:, rows]
