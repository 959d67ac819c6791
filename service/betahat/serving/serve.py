"""`serve`, the one way from a request's rows to its answer, for any protocol.

Each step runs where it delays others least. What takes a few milliseconds stays on the event loop, since handing it
to a thread would cost more. A few rows of any model get an ordinary thread, and so never wait behind heavy work.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import TypeAlias

import msgspec
import pyarrow as pa

from betahat.errors import Invalid, Notice
from betahat.models.scorer import Scorer, Scores
from betahat.models.variables import BatchReader, Values
from betahat.serving.answers import RUN_CELLS, Encoder, width_of
from betahat.serving.cache import ModelCache
from betahat.serving.outputs import outputs_of
from betahat.serving.predict import Prediction, PredictOptions
from betahat.serving.served import ServedModel
from betahat.serving.sources import Rows, Source
from betahat.store.models import ModelIdentity

# A light model scores and encodes this many cells of an answer within a few milliseconds.
MOST_INSTANT_CELLS = 30_000
# This many are brief work for any model.
MOST_BRIEF_CELLS = 500
MOST_ROWS_READ_AT_ONCE = 1000

Inputs: TypeAlias = pa.Table | list[Values]


class Answer(msgspec.Struct, frozen=True):
    """`content` is the encoded answer or, for a large one, chunks that are made as they are taken."""

    model: ModelIdentity
    rows: int
    warnings: Sequence[Notice]
    content: bytes | Iterator[bytes]


class Effort(Enum):
    INSTANT = auto()
    BRIEF = auto()
    HEAVY = auto()


async def serve(
    models: ModelCache,
    decode: Callable[[], Source],
    is_small: bool,
    encoder: Encoder,
    run_heavy: Callable[[Callable[[], Answer]], Awaitable[Answer]],
) -> Answer:
    """Decode a request, read its rows, score them and encode the answer.

    `is_small` says that `decode` is quick enough for the event loop. `run_heavy` runs a function as heavy work.
    """
    if not is_small:
        return await run_heavy(lambda: _read_and_answer(models, decode(), encoder))
    source = decode()
    scorer = models.at_hand(source.model) or await models.fetch(source.model)
    if encoder.few_rows and (few := source.linear_predictors(scorer)):
        records, sums = few
        models.traffic.add_records(scorer, records)
        warnings = models.warnings_for(source.model)
        return Answer(scorer.identity, len(sums), warnings, encoder.few_rows(scorer, source.options, sums, warnings))

    source.options.check(scorer)
    rows = source.read_typed(scorer)
    rows = rows or await asyncio.to_thread(source.read_if_small, scorer, models.store, models.settings)
    if rows is None:
        return await run_heavy(partial(_read_and_answer, models, source, encoder))
    answer = partial(_answer, models, scorer, source, rows, encoder)
    match _effort(scorer, source.options, rows.length):
        case Effort.INSTANT:
            return answer()
        case Effort.BRIEF:
            return await asyncio.to_thread(answer)
        case Effort.HEAVY:
            return await run_heavy(answer)


def _effort(scorer: Scorer, options: PredictOptions, rows: int) -> Effort:
    """How much work it is to score these rows and encode the answer."""
    width = 1 + len(scorer.classes or ()) + len(options.keep)
    if options.explain:
        width += len(scorer.expected)
    is_few = rows == 1 or rows * width <= MOST_BRIEF_CELLS
    # Each row's interval takes a product with a matrix of terms by terms.
    has_many_intervals = options.interval is not None and rows > 1
    if scorer.is_light and rows * width <= MOST_INSTANT_CELLS and not has_many_intervals:
        return Effort.INSTANT
    if options.explain and not scorer.is_light:
        # Shapley values can take seconds for a single row.
        return Effort.HEAVY
    return Effort.BRIEF if is_few else Effort.HEAVY


def _read_and_answer(models: ModelCache, source: Source, encoder: Encoder) -> Answer:
    scorer = models.get(source.model)
    source.options.check(scorer)
    rows = source.read_typed(scorer) or source.read(scorer, models.store, models.settings)
    return _answer(models, scorer, source, rows, encoder)


def _score(scorer: Scorer, inputs: Inputs, options: PredictOptions) -> tuple[Inputs, Scores]:
    """The inputs too, since a small table is read here, once for both scoring and counting."""
    settings = options.on_unknown, options.interval_for(scorer), options.explain
    if isinstance(inputs, pa.Table) and len(inputs) <= MOST_ROWS_READ_AT_ONCE and not options.optional_input(scorer):
        values = [BatchReader(scorer.input_layout, batch)[:] for batch in inputs.to_batches() if len(batch)]
        # A refusal is made again from the table, which has the text to quote.
        with suppress(Invalid):
            return values, scorer.score(values, *settings)
    return inputs, scorer.score(inputs, *settings)


def _answer(models: ModelCache, scorer: ServedModel, source: Source, rows: Rows, encoder: Encoder) -> Answer:
    options = source.options
    inputs, scores = _score(scorer, rows.inputs, options)
    warnings = [*models.warnings_for(source.model), *rows.warnings, *scores.warnings]
    prediction = Prediction(scorer, options, scores, rows.kept, warnings)
    chunks = encoder.any_rows(scorer, prediction)
    if options.drift:
        models.traffic.add(scorer, inputs, scores.predicted)
    cells = prediction.rows * (width_of(outputs_of(prediction)) + len(rows.kept))
    return Answer(scorer.identity, prediction.rows, warnings, b"".join(chunks) if cells <= RUN_CELLS else chunks)
