"""Families: how a target is distributed around its mean, and the link from linear predictors to that mean."""

from typing import Literal

from betahat.families.base import Family, Totals
from betahat.families.binomial import Binomial
from betahat.families.gaussian import Gaussian
from betahat.families.multinomial import Multinomial
from betahat.families.negative_binomial import NegativeBinomial
from betahat.families.proportion import BinomialLink, LinkedBinomial, Proportion
from betahat.families.tweedie import Gamma, Poisson, QuasiPoisson, Tweedie

LogLinearFamily = Poisson | QuasiPoisson | NegativeBinomial | Gamma | Tweedie
AnyFamily = Gaussian | Binomial | Multinomial | Proportion | LinkedBinomial | LogLinearFamily
FamilyName = Literal["poisson", "quasipoisson", "negative_binomial", "gamma", "tweedie", "binomial"]

__all__ = ["AnyFamily", "Binomial", "Family", "Gaussian", "Multinomial", "NegativeBinomial", "Poisson", "Totals"]


def for_classes(classes: int) -> Binomial | Multinomial:
    """The family that gives probabilities of that many classes."""
    return Binomial() if classes == 2 else Multinomial(classes)


def binomial(link: BinomialLink, of_classes: bool) -> AnyFamily:
    if not of_classes:
        return Proportion(link)
    return Binomial() if link == "logit" else LinkedBinomial(link)


def log_linear(name: FamilyName, power: float) -> LogLinearFamily:
    """The negative binomial's theta is only where its search starts."""
    families: dict[str, LogLinearFamily] = {
        "poisson": Poisson(),
        "quasipoisson": QuasiPoisson(),
        "negative_binomial": NegativeBinomial(theta=1.0),
        "gamma": Gamma(),
        "tweedie": Tweedie(power),
    }
    return families[name]
