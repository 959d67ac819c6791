"""Drift as Prometheus gauges."""

from collections.abc import Mapping

from prometheus_client.core import GaugeMetricFamily, Metric

from betahat.models.drift import Drift
from betahat.store.models import ModelIdentity

# A model has a series for this many of its inputs: those that have moved most.
MOST_INPUTS = 50

_MODEL = ["model", "name", "version"]


def drift_metrics(drifts: Mapping[ModelIdentity, Drift]) -> list[Metric]:
    def gauge(name: str, what: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(name, f"{what}, today and yesterday on all replicas.", labels=[*_MODEL, *labels])

    of_inputs = gauge("betahat_input_psi", "An input's PSI against the training rows", "input")
    of_predictions = gauge("betahat_prediction_psi", "The prediction's PSI against the training rows")
    drifted = gauge("betahat_drifted", "How many of the inputs and the prediction have drifted")
    for model, drift in drifts.items():
        labels = [model.id, model.name or "", str(model.version or "")]
        for shift in sorted(drift.inputs, key=lambda shift: -(shift.psi or 0))[:MOST_INPUTS]:
            of_inputs.add_metric([*labels, shift.name], shift.psi or 0)
        of_predictions.add_metric(labels, drift.prediction.psi or 0)
        drifted.add_metric(labels, sum(shift.drifted for shift in [*drift.inputs, drift.prediction]))
    return [of_inputs, of_predictions, drifted]
