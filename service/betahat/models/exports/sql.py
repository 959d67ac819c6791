"""A linear model as one SELECT. A row with an unseen level, or a gap that training never saw, gives NULL."""

from collections.abc import Sequence
from typing import Any, Literal

from betahat.errors import Invalid
from betahat.metrics.evaluation import DEFAULT_THRESHOLD
from betahat.metrics.plain import label_text
from betahat.models.linear import Group, LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor
from betahat.models.variables import MISSING

Dialect = Literal["sqlite", "postgresql", "duckdb"]


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _number(value: float) -> str:
    # Without an exponent DuckDB would read a decimal, and round products of it.
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _total(parts: Sequence[str]) -> str:
    """A sum nested in hundreds, as SQLite refuses an expression 1,000 deep."""
    while len(parts) > 100:
        parts = [f"({_total(parts[start : start + 100])})" for start in range(0, len(parts), 100)]
    return "\n    + ".join(parts)


def _exp(power: str) -> str:
    # PostgreSQL raises an error on underflow.
    return f"exp(CASE WHEN {power} < -600 THEN -600 WHEN {power} > 600 THEN 600 ELSE {power} END)"


class _Writer:
    def __init__(self, predictor: LinearPredictor, dialect: Dialect) -> None:
        self.predictor = predictor
        self.layout = predictor.layout
        self.dialect = dialect

    def literal(self, value: Any) -> str:
        if not isinstance(value, str):
            return label_text(value).upper() if isinstance(value, int) else _number(value)
        quoted = "'" + value.replace("'", "''") + "'"
        # What a backslash means in PostgreSQL's plain strings depends on a setting.
        return "E" + quoted.replace("\\", "\\\\") if self.dialect == "postgresql" and "\\" in value else quoted

    def column(self, index: int) -> str:
        # Unqualified, SQLite would take a misspelt column for a string.
        return f"source.{identifier(self.layout.inputs[index].name)}"

    def factor(self, factor: Factor) -> str:
        column, value = self.layout.inputs[factor.input], self.column(factor.input)
        if factor.level == MISSING:
            return f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END"
        if column.kind == "datetime" and self.dialect == "sqlite":
            value = f"julianday({value}) - 2440587.5"
        elif column.kind == "datetime":
            value = f"EXTRACT(EPOCH FROM CAST({value} AS TIMESTAMP)) / 86400e0"
        value = f"CAST({value} AS DOUBLE PRECISION)"
        if column.gaps:
            value = f"COALESCE({value}, {_number(self.layout.profile.means[factor.input])})"
        return " * ".join([value] * factor.power)

    def lookup(self, table: Any, categories: Sequence[int]) -> str:
        if not categories:
            return _number(table)
        column, value = self.layout.inputs[categories[0]], self.column(categories[0])
        compared = f"CAST({value} AS TEXT)" if column.kind == "categorical" else value
        cases = [
            f"WHEN {self.literal(level)} THEN {self.lookup(table[code], categories[1:])}"
            for code, level in enumerate(column.levels or ())
        ]
        if column.gaps:
            cases.append(f"ELSE CASE WHEN {value} IS NULL THEN {self.lookup(table[MISSING], categories[1:])} END")
        return f"CASE {compared} {' '.join(cases)} END"

    def group(self, group: Group, output: int) -> str:
        return " * ".join([self.lookup(group.table[output], group.categories), *map(self.factor, group.numbers)])

    def score(self, output: int) -> str:
        predictor = self.predictor
        numbers = zip(self.layout.numbers, predictor.number_weights[output], strict=True)
        parts = [f"{_number(weight)} * {self.factor(Factor(index))}" for index, weight in numbers]
        parts += [self.group(group, output) for group in predictor.groups]
        return f"CAST({_total([_number(predictor.intercepts[output]), *parts])} AS DOUBLE PRECISION)"


def _outputs(scorer: Scorer, writer: _Writer, scores: list[str]) -> dict[str, str]:
    if scorer.classes is None:
        return {"prediction": scores[0]}
    labels = list(map(writer.literal, scorer.classes))
    if len(scores) == 1:
        cut = 0 if scorer.outcome.probabilities else DEFAULT_THRESHOLD
        label = f"CASE WHEN {scores[0]} >= {cut} THEN {labels[1]} WHEN {scores[0]} < {cut} THEN {labels[0]} END"
        value = {"probability": f"1 / (1 + {_exp('-' + scores[0])})"} if cut == 0 else {"score": scores[0]}
        return {"prediction": label, **value}
    largest = f"{'max' if writer.dialect == 'sqlite' else 'greatest'}({', '.join(scores)})"
    cases = " ".join(f"WHEN {score} THEN {label}" for score, label in zip(scores, labels, strict=True))
    outputs = {"prediction": f"CASE {largest} {cases} END"}
    for label, own in zip(scorer.classes, scores, strict=True):
        outputs[f"probability_{label_text(label)}"] = f"1 / ({' + '.join(_exp(f'{s} - {own}') for s in scores)})"
    return outputs


def to_sql(scorer: Scorer, predictor: LinearPredictor, dialect: Dialect, table: list[str], keep: list[str]) -> str:
    """`table` is its name, after its schema's if it has one."""
    writer = _Writer(predictor, dialect)
    inner = {f"score_{output}": writer.score(output) for output in range(len(predictor.intercepts))}
    outer = _outputs(scorer, writer, list(inner))
    inner |= {f"kept_{place}": f"source.{identifier(name)}" for place, name in enumerate(keep)}
    columns = [*outer.items(), *((name, f"kept_{place}") for place, name in enumerate(keep))]
    selected = ",\n  ".join(f"{value} AS {identifier(name)}" for name, value in columns)
    scores = ",\n  ".join(f"{value} AS {name}" for name, value in inner.items())
    source = ".".join(map(identifier, table))
    query = f"SELECT\n  {selected}\nFROM (SELECT\n  {scores}\nFROM {source} AS source) AS scored\n"
    if "\0" in query:
        raise Invalid("not_exportable", "SQL cannot spell a name or level that holds a NUL. Use /export/json.")
    return query
