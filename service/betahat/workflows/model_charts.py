"""A model's charts, from the figures that its description, its path and /evaluate give."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from betahat.charts import heatmaps, regression, terms, tuning
from betahat.charts.canvas import PALETTE, Chart
from betahat.charts.classification import CURVES, Series
from betahat.charts.kinds import ModelKind
from betahat.charts.lettering import fitted
from betahat.charts.regression import Curve
from betahat.charts.variable import Variable
from betahat.charts.words import METRICS, ROUNDING, SIDES, counted, model_name, number, p_value
from betahat.errors import Invalid, listing, quote
from betahat.metrics.diagnostics import by_decile, deviance_residuals
from betahat.metrics.plain import label_text
from betahat.models.effects import number_grid
from betahat.models.variables import Values
from betahat.serving.cache import ModelCache
from betahat.serving.rows import file_inputs
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import joined_numbers
from betahat.workflows.details import coefficient_path
from betahat.workflows.effect_charts import effects_chart
from betahat.workflows.evaluate import EvaluateRequest, Evaluator
from betahat.workflows.evaluated_rows import EvaluatedRows, RowFinder

MOST_TERMS = 60
GRID_POINTS = 200
SCORED_ROWS = 4096
# What coefficients add to, by the link's name.
SCALES = {
    "log": "the log of the mean",
    "logit": "the log-odds",
    "probit": "the probit",
    "cloglog": "the complementary log-log",
}


class ModelCharts:
    """Each figure is worked out when a chart first needs it, so a report evaluates only once."""

    def __init__(
        self, models: ModelCache, request: EvaluateRequest, most_terms: int = MOST_TERMS, inputs: Sequence[str] = ()
    ) -> None:
        self.store = models.store
        self.evaluator = Evaluator(models)
        self.scorer = models.get(request.model or "")
        self.model = self.store.models.get(self.scorer.id)
        self.request = request
        self.most_terms = most_terms
        self.inputs = inputs
        self._multiplies = self.scorer.link.name in ("log", "log1p")

    @cached_property
    def evaluated(self) -> EvaluatedRows:
        return self.evaluator.find_rows(self.scorer, self.request)

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        return self.evaluator.measure(self.scorer, self.evaluated, self.request)

    @cached_property
    def _terms(self) -> list[dict[str, Any]]:
        return [term for term in self.model["coefficients"] if term.get("standardized")]

    def kinds(self) -> list[ModelKind]:
        """The charts that this model has."""
        model, outcome, path = self.model, self.scorer.outcome, self.scorer.model.path
        applies = {
            "coefficients": self._terms or model["importances"],
            "path": path and len(path.values) > 1,
            "tuning": model["tuning"],
            "bootstrap": self._terms and self._terms[0].get("bootstrap"),
            "fit": len(model["inputs"]) == 1 and self.scorer.input_layout.numbers and len(outcome.labels) <= 2,
            "effects": model["inputs"],
            "calibration": outcome.probabilities,
            **dict.fromkeys(("residuals", "predicted", "deciles"), model["task"] == "regression"),
            **dict.fromkeys(("roc", "precision_recall", "confusion", "lift"), outcome.labels),
        }
        return [kind for kind in get_args(ModelKind) if applies[kind]]

    def draw(self, kind: ModelKind) -> Chart:
        if kind not in (kinds := self.kinds()):
            detail = f"This model has no {quote(kind)} chart. Its charts are {listing(kinds, len(kinds))}."
            raise Invalid("chart_not_applicable", detail)
        if self.inputs and kind != "effects":
            raise Invalid("chart_not_applicable", f"`input` goes with 'effects', not with {quote(kind)}.", "/input")
        if kind in CURVES:
            return self._curves(kind)
        if self.request.compare is not None:
            detail = f"`compare` goes with {listing(CURVES)}, not with {quote(kind)}."
            raise Invalid("chart_not_applicable", detail, "/compare")
        return getattr(self, f"_{kind}")()

    def rows_of(self, evaluated: EvaluatedRows) -> str:
        count = evaluated.scored.rows
        if evaluated.on in SIDES:
            return counted(count, f"{SIDES[evaluated.on]} row")
        return f"{counted(count, 'row')} of {self.request.dataset}"

    def _note(self) -> str:
        return f"{self.rows_of(self.evaluated)}."

    def _coefficients(self) -> Chart:
        if self.model["importances"]:
            return terms.importances(self.model["importances"], self.most_terms)
        spec = self.scorer.model.spec
        scale = f"{spec.logarithm}({spec.target.name})" if spec.logarithm else SCALES.get(self.scorer.link.name, "")
        return terms.coefficients(self._terms, self.most_terms, scale)

    def _effects(self) -> Chart:
        return effects_chart(self.scorer, self.model, self.inputs)

    def _bootstrap(self) -> Chart:
        return terms.bootstrap(self._terms, self.model["request"]["bootstrap"], self.most_terms)

    def _path(self) -> Chart:
        path = coefficient_path(self.scorer)
        return terms.path(path["parameter"], path["values"], path["chosen"], path["coefficients"])

    def _tuning(self) -> Chart:
        return tuning.tuning(self.model["tuning"])

    def _residuals(self) -> Chart:
        scored, note = self.evaluated.scored, self._note()
        with np.errstate(all="ignore"):
            errors, name = self._errors()
        # An exact fit has no pattern to show in its last bits.
        errors[np.abs(scored.actual - scored.predicted) < ROUNDING * np.ptp(scored.actual)] = 0
        if not (defined := np.isfinite(errors)).any():
            raise Invalid("chart_not_applicable", "No row's target is in the range that this model allows.")
        if not defined.all():
            note += f" Left out: {counted(int((~defined).sum()), 'row')} with a target out of the model's range."
            scored, errors = scored.take(defined), errors[defined]
        return regression.residuals(scored, errors, name, self.model["target"], note, self._multiplies)

    def _errors(self) -> tuple[np.ndarray, str]:
        """Each row's residual on the scale where the model expects an even spread, and its name."""
        scored, model = self.evaluated.scored, self.scorer.model
        if logarithm := model.spec.logarithm:
            actual = np.log1p(scored.actual) if logarithm == "log1p" else np.log(scored.actual)
            return actual - model.link.forward(scored.predicted), f"Residual of {logarithm}({self.model['target']})"
        if family := model.outcome.family:
            if scored.weights is not None and model.spec.weights_are == "sampling":
                scored = replace(scored, weights=scored.weights / scored.weights.mean())
            return deviance_residuals(scored, family), "Deviance residual"
        return scored.actual - scored.predicted, "Actual − predicted"

    def _deciles(self) -> Chart:
        spec, exposures, name = self.scorer.model.spec, None, None
        if spec.offset is not None and self.scorer.link.name == "log":
            rows, row = self._input_table().take(self.evaluated.positions), self.scorer.layout.row_of[spec.offset]
            offsets = np.concatenate([values.numbers[row] for values in self.scorer.tiles(rows, SCORED_ROWS)])
            exposures = np.exp(np.nan_to_num(offsets.astype(float), nan=self.scorer.model.profile.means[spec.offset]))
            name = self.model["request"].get("exposure") or "exposure"
        scored = self.evaluated.scored
        weighted = scored.weights is not None and not scored.counted
        return regression.deciles(by_decile(scored, exposures), self.model["target"], name, weighted, self._note())

    def _input_table(self) -> pa.Table:
        """The inputs of the dataset that the evaluated rows are in."""
        scorer, models, ref = self.scorer, self.evaluator.models, self.request.dataset
        dataset = RowFinder(models, scorer).training_dataset() if ref is None else self.store.datasets.get(ref)
        return file_inputs(dataset, scorer.expected, [], ReadOptions(), scorer.read_as, models.settings).values

    def _predicted(self) -> Chart:
        scored, target = self.evaluated.scored, self.model["target"]
        return regression.predicted(scored, self.evaluation, target, self._note(), self._multiplies)

    def _fit(self) -> Chart:
        scorer, request, evaluator = self.scorer, self.request, self.evaluator
        if request.dataset is None:
            # A curve is best evaluated over the rows that shaped it.
            request = request.model_copy(update={"on": request.on or "train"})
        evaluated = evaluator.find_rows(scorer, request)
        values = joined_numbers(self._input_table().column(0).chunks)
        [column] = scorer.inputs
        x = Variable(column.name, values[evaluated.positions], dates=column.kind == "datetime")
        classes = list(map(label_text, scorer.classes)) if scorer.classes else None
        y = Variable(scorer.model.spec.target.name, evaluated.scored.actual.astype(float), classes)
        note = f"{self.rows_of(evaluated)}."
        if missing := np.count_nonzero(np.isnan(x.values)):
            note += f" The {missing:,} with no {fitted(column.name, 2)} are not drawn."
        return regression.fit(x, y, self._fitted_curves(), note)

    def _fitted_curves(self) -> list[Curve]:
        # Stored curves are on the fitted scale, which for a logarithm is not that of the rows.
        if (stored := self.scorer.model.curves) and not self.scorer.model.spec.logarithm:
            return [Curve(f"degree {curve.degree}", curve.chosen, curve.x, curve.y) for curve in stored]
        grid = number_grid(self.scorer, 0, GRID_POINTS)
        scores = self.scorer.score([Values(grid[None].copy(), np.empty((0, len(grid)), np.intp))], "average")
        return [Curve("model", True, grid, scores.predicted)]

    def _confusion(self) -> Chart:
        if not (matrix := self.evaluation.get("confusion_matrix")):
            raise _no_classes()
        note = f"{self._note()} Accuracy {number(self.evaluation['metrics']['accuracy'])}"
        note += f" at a threshold of {matrix['threshold']:g}." if "threshold" in matrix else "."
        return heatmaps.confusion(list(map(label_text, matrix["labels"])), np.array(matrix["counts"]), note)

    def _curves(self, kind: str) -> Chart:
        evaluation, note = self.evaluation, self._note()
        sides = [(model_name(self.model), evaluation)]
        if comparison := evaluation.get("comparison"):
            rival = self.evaluator.models.get(comparison["model"])
            theirs = self.evaluator.rivals_rows(self.scorer, self.evaluated, rival, self.request)
            name = model_name(self.store.models.get(rival.id))
            sides.append((name, self.evaluator.measure(rival, theirs, EvaluateRequest(model=rival.id))))
            metric = METRICS.get(comparison["metric"], comparison["metric"])
            note += f" {metric} differs by {number(comparison['difference'])}"
            note += f" (p-value {p_value(comparison['p_value'])})."
            if theirs.scored.rows != self.evaluated.scored.rows:
                note += f" {name} has {counted(theirs.scored.rows, 'row')}."
            if any(warning.code == "optimistic" for warning in theirs.warnings):
                note += f" {name} was trained on some of these rows, which flatters it."
        if classes := evaluation.get("per_class"):
            note += " Each class against the rest."
            note += f" The first {len(PALETTE)} of {len(classes)}." if len(classes) > len(PALETTE) else ""
            series = _class_series(sides)
        else:
            note += f" The positive class is {fitted(label_text(evaluation['positive_class']), 2)}."
            series = [Series(name, curves, colour) for (name, curves), colour in zip(sides, PALETTE, strict=False)]
        if not (series := [line for line in series if line.figures.get(kind)]):
            raise _no_classes()
        return CURVES[kind](series, note)


def _class_series(sides: list[tuple[str, dict[str, Any]]]) -> list[Series]:
    return [
        Series(label_text(of_class["class"]) + (f", {name}" if len(sides) > 1 else ""), of_class, colour, style)
        for (name, evaluation), style in zip(sides, "-:", strict=False)
        for of_class, colour in zip(evaluation["per_class"], PALETTE, strict=False)
    ]


def _no_classes() -> Invalid:
    detail = "These rows do not hold both classes and nothing else. Choose others with `on` or `dataset`."
    return Invalid("chart_not_applicable", detail)
