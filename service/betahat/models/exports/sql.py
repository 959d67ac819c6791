"""A linear model as one SELECT. A row that /predict would refuse gives NULL."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from betahat.metrics.plain import label_text
from betahat.models.exports.dialects import DIALECTS, Dialect, Sql, as_text, identifier, number
from betahat.models.exports.errors import not_exportable
from betahat.models.exports.markers import missing_among_values, missing_numbers, missing_words
from betahat.models.exports.normal_tail import tail_coefficients
from betahat.models.exports.sql_expressions import ExpressionWriter, polynomial
from betahat.models.fitted import FittedModel
from betahat.models.linear import GroupTable, LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor
from betahat.models.variables import MISSING, Variable, VariableLayout
from betahat.tables.cells import FALSE, MISSING_AMONG_VALUES, TRUE
from betahat.tables.schema import ReadAs
from betahat.tables.spelling import loose_form

__all__ = ["Dialect", "to_sql"]

# PostgreSQL allows 1,664 columns in a SELECT. With more variables than this, each is read where it is used.
MOST_NAMED_VARIABLES = 200
# An overflow gives infinity, or fails the whole query. This leaves room for a term's coefficient.
LARGEST_TERM = 1e200
# Past this, exp() overflows and /predict refuses the row.
LOG_OF_LARGEST = 709.78


def _exp(power: str) -> str:
    # PostgreSQL raises an error on underflow.
    return f"exp(CASE WHEN {power} < -600 THEN -600 WHEN {power} > 600 THEN 600 ELSE {power} END)"


def _total(parts: Sequence[str]) -> str:
    """A sum nested in hundreds, as SQLite refuses an expression 1,000 deep."""
    while len(parts) > 100:
        parts = [f"({_total(parts[start : start + 100])})" for start in range(0, len(parts), 100)]
    return "\n    + ".join(parts)


class _Query:
    """A SELECT built in steps, each of which can use the columns that earlier ones named.

    The steps are listed in a WITH, since SQLite's parser may overflow at some fifteen nested subqueries.
    """

    def __init__(self, table: Sequence[str], keep: Sequence[str], fence: str) -> None:
        self._from = f"{'.'.join(map(identifier, table))} AS source"
        self._fence = fence
        # A step would hide a table of the same name.
        self._prefix = "stage" if table[-1].lower().startswith("step") else "step"
        self._kept = {name: f"kept_{place}" for place, name in enumerate(keep)}
        self._passed_on = [f"{_source_column(name)} AS {alias}" for name, alias in self._kept.items()]
        self._steps: dict[str, str] = {}

    def step(self, columns: dict[str, str]) -> None:
        selected = ",\n  ".join([*self._passed_on, *(f"{value} AS {name}" for name, value in columns.items())])
        step = f"{self._prefix}_{len(self._steps) + 1}"
        self._steps[step] = f"SELECT\n  {selected}\nFROM {self._from}{self._fence}"
        self._from, self._passed_on = step, ["*"]

    def select(self, columns: dict[str, str]) -> str:
        named = [*columns.items(), *self._kept.items()]
        selected = ",\n  ".join(f"{value} AS {identifier(name)}" for name, value in named)
        steps = ",\n".join(f"{step} AS ({text})" for step, text in self._steps.items())
        return f"SELECT\n  {selected}\nFROM (WITH\n{steps}\nSELECT * FROM {self._from}) AS scored\n"


def _source_column(name: str) -> str:
    # Unqualified, SQLite would take a misspelt column for a string.
    return f"source.{identifier(name)}"


class _Reading(NamedTuple):
    """A variable in SQL: its value, which is NULL if it cannot be read, and whether it is missing."""

    value: str
    is_missing: str


def _alike_but_for_case(variable: Variable) -> set[str]:
    """The levels, such as Co and CO, that only their exact spelling tells apart."""
    levels = [str(level) for level in variable.levels or ()]
    counts = Counter(map(loose_form, levels))
    return {level for level in levels if counts[loose_form(level)] > 1}


def _read_level(variable: Variable, text: str, markers: list[str], sql: Sql) -> str:
    """The cell as `_level_keys` spells its level."""
    cases = [f"WHEN {sql.among(text, markers)} THEN NULL"]
    if alike := _alike_but_for_case(variable):
        cases.append(f"WHEN {sql.among(text, alike)} THEN {text}")
        cases.append(f"WHEN {sql.among(f'lower({text})', {level.lower() for level in alike})} THEN NULL")
    return f"CASE {' '.join(cases)} ELSE lower({text}) END"


def _level_keys(variable: Variable, sql: Sql) -> list[str]:
    """What the variable's value is compared with, for each level."""
    levels = variable.levels or ()
    if variable.expression is not None:
        return list(map(number, variable.level_numbers))
    if variable.kind != "categorical":
        return [sql.literal(level) for level in levels]
    alike = _alike_but_for_case(variable)
    return [sql.literal(level) if level in alike else f"lower({sql.literal(level)})" for level in levels]


def _read(variable: Variable, read_as: ReadAs, largest: float, sql: Sql) -> _Reading:
    column = _source_column(variable.name)
    text = f"trim({as_text(column)})"
    if variable.kind == "categorical":
        words = missing_words(variable, read_as)
        return _Reading(_read_level(variable, text, words, sql), f"{column} IS NULL OR {sql.among(text, words)}")
    lower = f"lower({text})"
    markers = missing_among_values(variable, read_as)
    missing = [f"{column} IS NULL", sql.among(text, markers), sql.among(lower, MISSING_AMONG_VALUES)]
    if variable.kind == "boolean":
        value = f"CASE WHEN {sql.among(lower, TRUE)} THEN TRUE WHEN {sql.among(lower, FALSE)} THEN FALSE END"
    elif variable.kind == "datetime":
        value = sql.as_days(column)
    else:
        value = sql.as_number(column, largest)
    if variable.kind == "numeric" and (numbers := missing_numbers(read_as)):
        missing.append(f"{sql.as_number(column, sys.float_info.max)} IN ({', '.join(map(number, numbers))})")
    is_missing = " OR ".join(missing)
    # A marker of the caller's may read as a value, as -999 does.
    if read_as.missing:
        value = f"CASE WHEN {is_missing} THEN NULL ELSE {value} END"
    return _Reading(value, is_missing)


def _largest_input(predictor: LinearPredictor) -> float:
    """The size of input that keeps every term below LARGEST_TERM."""
    degrees = (sum(factor.power for factor in term if factor.level is None) for term in predictor.terms)
    return LARGEST_TERM ** (1 / max([1, *degrees]))


class _Scores:
    """Writes the linear predictors, from each variable's reading."""

    def __init__(self, predictor: LinearPredictor, readings: list[_Reading], sql: Sql) -> None:
        self.predictor = predictor
        self.layout = predictor.layout
        self.readings = readings
        self.sql = sql

    def factor(self, factor: Factor) -> str:
        value, is_missing = self.readings[factor.variable]
        if factor.level == MISSING:
            return f"CASE WHEN {is_missing} THEN 1 ELSE 0 END"
        if self.layout.variables[factor.variable].nullable:
            fill = self.predictor.fills[self.layout.row_of[factor.variable]]
            value = f"CASE WHEN {is_missing} THEN {number(fill)} ELSE {value} END"
        if factor.variable in self.predictor.centres:
            value = f"({value} - ({number(self.predictor.centres[factor.variable])}))"
        return " * ".join([value] * factor.power)

    def lookup(self, table: Any, categories: Sequence[int]) -> str:
        if not categories:
            return number(table)
        variable, (value, is_missing) = self.layout.variables[categories[0]], self.readings[categories[0]]
        cases = [
            f"WHEN {key} THEN {self.lookup(table[code], categories[1:])}"
            for code, key in enumerate(_level_keys(variable, self.sql))
        ]
        by_level = f"CASE {value} {' '.join(cases)} END"
        if not variable.nullable:
            return by_level
        return f"CASE WHEN {is_missing} THEN {self.lookup(table[MISSING], categories[1:])} ELSE {by_level} END"

    def effect(self, grouped: GroupTable, output: int) -> str:
        numbers = [self.factor(factor) for factor in grouped.group if factor.variable not in grouped.categories]
        return " * ".join([self.lookup(grouped.table[output], grouped.categories), *numbers])

    def score(self, output: int) -> str:
        predictor = self.predictor
        slopes = zip(self.layout.numbers, predictor.number_slopes[output], strict=True)
        parts = [number(predictor.intercepts[output])]
        parts += [f"{number(slope)} * {self.factor(Factor(index))}" for index, slope in slopes]
        parts += [self.effect(grouped, output) for grouped in predictor.tables]
        return f"CAST({_total(parts)} AS DOUBLE PRECISION)"


def _named(readings: list[_Reading], variables: Sequence[Variable], query: _Query) -> list[_Reading]:
    """Read each variable once, in a step of its own."""
    names = [_Reading(f"value_{index}", f"missing_{index}") for index in range(len(readings))]
    columns = {}
    for variable, name, reading in zip(variables, names, readings, strict=True):
        columns[name.value] = reading.value
        if variable.nullable:
            columns[name.is_missing] = f"({reading.is_missing})"
    query.step(columns)
    return names


def _as_number(variable: Variable, reading: _Reading, sql: Sql) -> str:
    """An input as expressions take it."""
    if variable.kind in ("numeric", "datetime"):
        return reading.value
    cases = " ".join(f"WHEN {key} THEN {code}" for code, key in enumerate(_level_keys(variable, sql)))
    return f"CASE {reading.value} {cases} END"


def _derived(layout: VariableLayout, inputs: list[_Reading], query: _Query, sql: Sql) -> list[_Reading]:
    """Compute a formula's variables from the inputs, in steps."""
    numbers = {name: _as_number(layout.variables[i], inputs[i], sql) for name, i in layout.index_of_input.items()}
    writer, readings = ExpressionWriter(numbers, sql), []
    for variable in layout.derived:
        assert variable.expression is not None
        value, sources = writer.name_of(variable.expression), [layout.index_of_input[c] for c in variable.columns]
        missing = [inputs[index].is_missing for index in sources if layout.variables[index].nullable]
        readings.append(_Reading(value, f"({value} IS NULL AND ({' OR '.join(missing) or 'FALSE'}))"))
    for step in writer.steps:
        query.step(step)
    return readings


def _probit(score: str, query: _Query) -> str:
    # The limits keep PostgreSQL from an underflow or an overflow, and change no digit of a chance above 1e-250.
    size = f"abs({score})"
    query.step({"z": f"CASE WHEN {size} < 1e-20 THEN 0 WHEN {size} > 34 THEN 34 ELSE {size} END / {number(2**0.5)}"})
    query.step({"t": "2 / (z + 2)", "centred": "4 / (z + 2) - 1"})
    query.step({"tail": f"t * exp({polynomial('centred', tail_coefficients())} - z * z) / 2"})
    return f"CASE WHEN {score} < 0 THEN tail ELSE 1 - tail END"


def _mean(model: FittedModel, score: str, query: _Query) -> str:
    """The inverse link, in the target's own units."""
    match model.link.name:
        case "identity":
            return score
        case "logit":
            return f"1 / (1 + {_exp('-' + score)})"
        case "probit":
            return _probit(score, query)
        case "cloglog":
            return f"1 - {_exp('-' + _exp(score))}"
        case "log" | "log1p" as link:
            power = f"({score} + {number(math.log(model.smearing))})" if model.spec.logarithm else score
            mean = f"CASE WHEN {power} < -700 THEN 0 WHEN {power} < {LOG_OF_LARGEST} THEN exp({power}) END"
            return f"{mean} - 1" if link == "log1p" else mean
    raise not_exportable("SQL", f"the {model.link.name} link", "/export/json")


def _one_output(model: FittedModel, query: _Query, sql: Sql) -> dict[str, str]:
    mean = _mean(model, "score_0", query)
    if model.classes is None:
        return {"prediction": mean}
    negative, positive = map(sql.literal, model.classes)
    label = f"CASE {mean} >= {number(model.threshold)} WHEN TRUE THEN {positive} WHEN FALSE THEN {negative} END"
    return {"prediction": label, "probability" if model.family.gives_probabilities else "score": mean}


def _softmax(classes: list[Any], query: _Query, sql: Sql) -> dict[str, str]:
    outputs = range(len(classes))
    query.step({"largest": f"{sql.greatest}({', '.join(f'score_{output}' for output in outputs)})"})
    query.step({f"odds_{output}": _exp(f"score_{output} - largest") for output in outputs})
    query.step({"total": " + ".join(f"odds_{output}" for output in outputs)})
    cases = " ".join(f"WHEN score_{output} THEN {sql.literal(label)}" for output, label in enumerate(classes))
    probabilities = {f"probability_{label_text(label)}": f"odds_{i} / total" for i, label in enumerate(classes)}
    return {"prediction": f"CASE largest {cases} END", **probabilities}


def to_sql(scorer: Scorer, predictor: LinearPredictor, dialect: Dialect, table: list[str], keep: list[str]) -> str:
    """`table` is its name, after its schema's if it has one."""
    model, sql = scorer.model, DIALECTS[dialect]
    variables, outputs, derives = scorer.inputs, model.family.outputs, bool(scorer.layout.derived)
    # A fence also keeps an outer WHERE from reaching the table, so it is used only where scores would be copied often.
    is_fenced = outputs > 1 or derives or model.link.name == "probit"
    query = _Query(table, keep, sql.fence if is_fenced else "")
    largest = _largest_input(predictor)
    readings = [_read(variable, scorer.read_as, largest, sql) for variable in variables]
    if 0 < len(variables) <= MOST_NAMED_VARIABLES or derives:
        readings = _named(readings, variables, query)
        readings += _derived(scorer.layout, readings, query, sql)
    scores = _Scores(predictor, readings, sql)
    query.step({f"score_{output}": scores.score(output) for output in range(outputs)})
    text = query.select(_one_output(model, query, sql) if outputs == 1 else _softmax(model.classes or [], query, sql))
    if "\0" in text:
        raise not_exportable("SQL", "a name or level that holds a NUL", "/export/json")
    return text
