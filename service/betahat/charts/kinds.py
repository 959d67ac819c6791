"""The charts that can be asked for. Naming them does not load matplotlib."""

from typing import Literal

Format = Literal["svg", "png"]
DatasetKind = Literal["histogram", "box", "qq", "scatter", "correlation", "parallel"]
ModelKind = Literal[
    "coefficients",
    "path",
    "tuning",
    "residuals",
    "predicted",
    "deciles",
    "fit",
    "effects",
    "bootstrap",
    "roc",
    "precision_recall",
    "confusion",
    "calibration",
    "lift",
]
