"""How far a model's inputs and its prediction have moved from the training rows."""

from collections.abc import Sequence

from betahat.charts.canvas import BLUE, GUIDE, MUTED, RED, Chart, listed_chart

# A name, its PSI, and whether that counts as drift.
Bar = tuple[str, float, bool]

MOST_INPUTS = 30


def drift(prediction: Bar | None, inputs: Sequence[Bar], limit: float, note: str) -> Chart:
    shown = sorted(inputs, key=lambda bar: -bar[1])[:MOST_INPUTS]
    if len(shown) < len(inputs):
        note += f" The {len(shown)} largest of {len(inputs):,} inputs."
    names, values, drifted = zip(*([prediction] if prediction else []), *shown, strict=True)
    note += f" Orange is drift: past the dashed line at {limit:g}, on enough rows to rule out chance."
    chart = listed_chart("Drift", note, names, "Population stability index (PSI)")
    [axes] = chart.axes
    bars = axes.barh(range(len(names)), values, 0.6, color=[RED if flag else BLUE for flag in drifted])
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
    axes.bar_label(bars, fmt="{:.2f}", padding=4, color=MUTED, bbox=backing)
    axes.axvline(limit, **GUIDE)
    axes.set_xlim(0, 1.15 * max(limit, *values))
    return chart
