import numpy as np
import pyarrow as pa
import pytest

from betahat.models.variables import MISSING, UNSEEN, BatchReader, Variable, VariableLayout
from tests.in_process import stored

COLUMNS = {"a": np.arange(50) / 7, "b": np.arange(50) / 3}
LAYOUT = VariableLayout([Variable(name, "numeric") for name in COLUMNS])


def is_read_in_place(batch):
    numbers = BatchReader(LAYOUT, batch)[:].numbers
    assert (numbers == list(COLUMNS.values())).all()
    return np.shares_memory(numbers, batch.column("a").to_numpy())


def test_columns_of_one_file_or_body_are_read_in_place():
    batch, sink = pa.record_batch(COLUMNS), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    assert is_read_in_place(pa.ipc.open_stream(sink.getvalue()).read_next_batch())
    assert is_read_in_place(stored(COLUMNS).table.blocks[0])


def test_separate_allocations_are_never_spanned_by_one_view():
    arrays = sorted((np.empty(50) for _ in COLUMNS), key=lambda array: array.ctypes.data)
    for array, values in zip(arrays, COLUMNS.values(), strict=True):
        array[:] = values
    assert not is_read_in_place(pa.record_batch(arrays, names=list(COLUMNS)))


@pytest.mark.parametrize("levels", [range(-4, 30, 2), [0.5, *range(1, 12)], [10**power for power in range(12)]])
def test_a_number_has_a_code_only_if_it_is_a_level(levels):
    variable = Variable("code", "numeric", tuple(levels))
    others = [-5, 3.5, 4.5, 31, 1e300, -np.inf, np.inf]
    codes = variable.codes_of_numbers(np.array([*levels, *others, np.nan]))
    assert codes.tolist() == [*range(len(levels)), *[UNSEEN] * len(others), MISSING]
