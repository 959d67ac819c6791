"""The one rule for figures in reports and on charts."""

import numpy as np
import pytest

from betahat.charts.variable import Variable
from betahat.charts.words import datum, metric, number, span


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *[(0.5, "0.500"), (-123.4, "−123"), (4201.7, "4202"), (9999.7, "10,000"), (42017.2, "42,017"), (99.97, "100")],
        *[(7, "7"), (4202, "4,202"), (0.9997, "0.99970"), (-0.00252, "−0.00252"), (2.5e-9, "2.50e−09"), (None, "–")],
    ],
)
def test_figures_are_short_but_do_not_round_to_perfection(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (-122.3149, 0.1, "−122.31"),
        (1971.27, 30, "1971"),
        (5.16e-17, 1, "0"),
        (5.16e-17, 2e-17, "5.16e−17"),
        (2.0, 1e-16, "2.00"),
        (2.0, 0, "2.00"),
    ],
)
def test_a_spread_adds_the_digits_that_matter_and_takes_away_noise(value, spread, text):
    assert number(value, spread) == text


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [(-122.49, 0.35, "−122.49"), (1950.0, 60, "1950"), (0.1, 1, "0.1"), (0.001, 1e6, "0.001"), (1e20, None, "1e+20")],
)
def test_a_value_from_a_table_reads_as_it_was_written(value, spread, text):
    assert datum(value, spread) == text


def test_the_ends_of_any_interval_can_be_told_apart():
    random = np.random.default_rng(0)
    for share in np.logspace(-10, 0, 500):
        low = random.normal() * 10 ** random.uniform(-20, 20)
        ends = [low, low + abs(low) * share]
        read = [float(end.replace("−", "-").replace(",", "")) for end in span(ends).split(" to ")]
        assert read == pytest.approx(ends, abs=0.06 * abs(low) * share, rel=0)


def test_an_error_is_zero_only_beside_its_baseline():
    assert [metric({"rmse": 3e-16}, "rmse", {"rmse": baseline}) for baseline in (2.0, 9e-16)] == ["0", "3.00e−16"]


def test_the_quarters_of_a_narrow_range_have_different_names():
    levels = Variable("x", np.linspace(-122.5, -122.1, 41)).grouped().levels
    assert levels == ["up to −122.4", "−122.4 to −122.3", "−122.3 to −122.2", "over −122.2"]
