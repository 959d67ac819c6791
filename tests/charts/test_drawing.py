import io
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cbook import boxplot_stats
from numpy.testing import assert_allclose
from PIL import Image
from scipy import stats

from betahat.charts import distributions, heatmaps, relations, terms, tuning
from betahat.charts.canvas import Chart
from betahat.charts.lettering import FAMILIES, fitted, width_of
from betahat.charts.ruler import Ruler
from betahat.charts.variable import Variable
from tests.charts.reading import prose, texts

AWKWARD = ["<script>", "$x$", "a&b", "_hidden", "年龄", 'a" style="b']
LONG_NAMES = [f"{'a very long name for a measurement, ' * 3}number {index}" for index in range(60)]


def normal(rows=200, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def histogram_of(name, values, groups=None):
    return distributions.histograms([Variable(name, values)], 1, groups, "")


def test_names_and_levels_appear_as_exactly_their_text():
    groups = Variable("g", np.arange(200.0) % len(AWKWARD), AWKWARD)
    assert set(AWKWARD) <= set(texts(histogram_of("x", normal(), groups).render("svg")))
    svg = heatmaps.correlation(AWKWARD, np.eye(len(AWKWARD)), "").render("svg")
    assert set(AWKWARD) <= set(texts(svg))
    assert b"<script" not in svg


@settings(max_examples=10, derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1))
def test_any_name_gives_well_formed_svg(name):
    assert "Rows" in texts(histogram_of(name, normal()).render("svg"))


def test_a_glyph_that_no_font_has_is_drawn_without_a_warning(caplog):
    png = Chart("年龄 \U00013000 \U0010fffd", "").render("png")
    assert Image.open(io.BytesIO(png)).format == "PNG"
    assert not caplog.records


@pytest.mark.skipif(len(FAMILIES) < 3, reason="this machine has no CJK font")
def test_png_tells_chinese_names_apart():
    # The last-resort font draws one box for a whole script.
    assert Chart("年龄", "").render("png") != Chart("收入", "").render("png")


def test_a_long_name_keeps_both_of_its_ends():
    short = fitted(LONG_NAMES[42], 2)
    assert short.startswith("a very") and short.endswith("number 42")
    assert width_of(short) <= 2


@pytest.mark.parametrize(
    "draw",
    [
        lambda: heatmaps.correlation(LONG_NAMES, np.eye(60), ""),
        lambda: terms.coefficients([{"term": n, "estimate": 1, "standardized": 1} for n in LONG_NAMES], 60),
        lambda: relations.parallel([Variable(n, normal(5)) for n in LONG_NAMES], np.tile([-3, 3], (60, 1)), None, ""),
    ],
    ids=["correlation", "coefficients", "parallel"],
)
def test_sixty_long_names_stay_inside_the_picture_and_apart(draw):
    chart = draw()
    FigureCanvasAgg(chart.figure).draw()
    labels = [*chart.axes[0].get_xticklabels(), *chart.axes[0].get_yticklabels()]
    boxes = [label.get_window_extent() for label in labels if "…" in label.get_text()]
    assert len(boxes) >= 60
    assert all(chart.figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_a_histogram_counts_every_row_that_has_a_value():
    values = normal(5000)
    [outline] = histogram_of("x", np.r_[values, np.nan]).axes[0].collections[0].get_paths()
    counts, edges = np.histogram(values, 40)
    for centre, count in zip((edges[1:] + edges[:-1]) / 2, counts, strict=True):
        assert outline.contains_point((centre, count - 0.5)) == (count > 0)
        assert not outline.contains_point((centre, count + 0.5))


@pytest.mark.parametrize("value", [0, 3, 1e17, 5e-324, -1e150])
def test_a_constant_of_any_size_is_one_bar(value):
    assert histogram_of("x", np.full(10, float(value))).axes[0].dataLim.y1 == 10


def test_whiskers_and_outliers_are_tukeys():
    values = np.exp(normal(100))
    [expected] = boxplot_stats(values)
    box = distributions.Box.of(np.sort(values), 1.5)
    assert_allclose(box.marks, [expected[key] for key in ("whislo", "q1", "med", "q3", "whishi")])
    assert_allclose(box.outliers, np.sort(expected["fliers"]))


@pytest.mark.parametrize("rows", [30, 50_000])
def test_qq_points_are_order_statistics_and_reach_both_extremes(rows):
    values = np.sort(normal(rows))
    x, y = distributions.qq_plots([Variable("x", values)], None, "").axes[0].lines[0].get_data()
    assert (y[0], y[-1]) == (values[0], values[-1])
    assert_allclose(x, stats.norm.ppf((np.searchsorted(values, y) + 0.5) / rows))


def test_a_scatter_plot_samples_its_dots_but_fits_all_rows():
    x = 1e9 + normal(20_000)
    y = 3 * (x - 1e9) + normal(20_000, seed=1)
    chart = relations.scatters([Variable("x", np.r_[x, np.nan])], [""], Variable("y", np.r_[y, 5]), "")
    dots, line = chart.axes[0].lines
    expected = stats.linregress(x - 1e9, y)
    assert_allclose(line.get_ydata(), expected.intercept + expected.slope * (line.get_xdata() - 1e9), atol=1e-5)
    assert f"sample of {len(dots.get_xdata()):,} rows" in prose(chart.render("svg"))


def test_a_number_is_grouped_by_its_few_values_or_else_its_quarters():
    few = Variable("x", np.array([5, 3, np.nan, 5])).grouped()
    assert few.levels == ["3", "5"]
    assert_allclose(few.values, [1, 0, np.nan, 1])
    assert np.bincount(Variable("x", normal(200)).grouped().values.astype(int)).tolist() == [50] * 4


def test_intervals_are_drawn_on_the_standardized_scale():
    term = {"term": "x", "estimate": -2.0, "standardized": -20.0, "interval": [-3.0, -1.0]}
    [segment] = terms.coefficients([term], 60).axes[0].collections[0].get_segments()
    assert_allclose(segment[:, 0], [-30, -10])


def test_a_search_that_turns_back_is_drawn_by_step_with_its_choice_marked():
    candidates = [{"size": size, "score": 9 - step, "std_error": None} for step, size in enumerate([0, 1, 2, 1])]
    [axes] = tuning.tuning({"by": "aic", "metric": "aic", "chosen": 3, "candidates": candidates}).axes
    assert axes.get_xlabel() == "Step"
    assert axes.lines[-1].get_xydata().tolist() == [[3, 6]]


def test_bins_of_rounded_values_each_hold_equally_many_of_them():
    values = np.tile(np.arange(-12249, -12213), 50) / 100
    assert histogram_of("x", values).axes[0].dataLim.y1 == 50
    [outline] = histogram_of("x", values).axes[0].collections[0].get_paths()
    assert all(outline.contains_point((value, 49)) for value in values[:36])


@pytest.mark.parametrize(
    ("values", "shown"),
    [(np.linspace(-122.49, -122.14), "−122.3"), (np.arange(2007.0, 2010), "2008"), (np.linspace(0, 3e6), "2M")],
)
def test_ticks_can_be_read_without_a_factor_or_an_offset(values, shown):
    ticks = texts(histogram_of("x", values).render("svg"))
    assert {shown, f"{shown}0"} & {tick.replace(".0M", "M") for tick in ticks}
    assert not any("e" in tick or "2007.5" in tick for tick in ticks)


def test_each_panel_is_a_picture_of_its_own_with_its_own_dots():
    columns = [Variable(name, normal(seed=seed)) for seed, name in enumerate("abcde")]
    panels = relations.scatters(columns, [""] * 5, Variable("y", normal()), "").render_panels()
    assert [set(texts(panel)) & set("abcde") for panel in panels] == [{name} for name in "abcde"]
    assert [panel.count("<image") for panel in panels] == [1] * 5


@pytest.mark.parametrize(
    "draw",
    [
        lambda: distributions.qq_plots([Variable("large", 1e13 * normal())], None, ""),
        lambda: histogram_of("narrow", 1e9 + normal()),
        lambda: heatmaps.confusion(["a long name of a class", "b", "c"], np.eye(3), ""),
    ],
    ids=["factor", "offset", "slanted"],
)
def test_a_ruler_draws_the_pixels_that_matplotlibs_own_axis_would(draw):
    ours, plain = draw(), draw()
    [axes] = plain.axes
    for ruler in axes.findobj(Ruler):
        ruler.remove()
    axes.xaxis.set_visible(True)
    axes.yaxis.set_visible(True)
    assert ours.render("png") == plain.render("png")
