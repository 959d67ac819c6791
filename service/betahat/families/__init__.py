"""Families: how a target is distributed around its mean, and the link from linear predictors to that mean."""

from betahat.families.base import Family, Totals
from betahat.families.binomial import Binomial
from betahat.families.gaussian import Gaussian
from betahat.families.multinomial import Multinomial

AnyFamily = Gaussian | Binomial | Multinomial

__all__ = ["AnyFamily", "Binomial", "Family", "Gaussian", "Multinomial", "Totals", "for_classes"]


def for_classes(classes: int) -> Binomial | Multinomial:
    """The family that gives probabilities of that many classes."""
    return Binomial() if classes == 2 else Multinomial(classes)
