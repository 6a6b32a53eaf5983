"""The page, the plots and the frame: what they say, and that names stay text."""

import math
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

import opereg
from opereg.components.registry import component
from opereg.views import curves, forests
from opereg.views.charts import limits, set_axis

RING = component("environment", "ring:horizon=5")
TABLE = RING.target(np.arange(5))
NAMES = ["<script>alert(1)</script>", "$\\frac$ & $x^2$", '_a"</svg></style>', "x: it " + "y" * 90]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.tags[-1:] != ["style"]:
            self.texts.append(data)

    def check(self):
        assert not {"script", "link", "img", "a", "iframe"} & set(self.tags)
        assert not any(re.search(r"\b(nan|inf)\b|//", value) for _, value in self.attributes)
        return self


@pytest.fixture(scope="module")
def report():
    labels = np.array(NAMES)[np.arange(500) % 4]
    found = opereg.evaluate(
        RING.collect(500), TABLE, estimators=["drl", "is"], extras=True, by=labels, threshold=1
    )
    return replace(found, policy=NAMES[0])


@pytest.fixture(scope="module")
def comparison():
    shares = zip(NAMES, [0, 0.3, 0.6, 1], strict=True)
    policies = {name: w * TABLE + (1 - w) * TABLE[:, ::-1] for name, w in shares}
    return opereg.compare(RING.collect(500), policies, risk=True)


@pytest.fixture
def pyplot():
    plt.switch_backend("agg")
    yield plt
    plt.close("all")


def drawn(result, kind):
    return result.plot(kind, Figure().subplots())


def arrows(ax):
    """(row, marker, x) of each."""
    marks = [(it.get_ydata()[0], it.get_marker(), it.get_xdata()[0]) for it in ax.lines]
    return [mark for mark in marks if mark[1] in "<>"]


def band(ax):
    """The x, lower and upper limit of each step of the first band."""
    upper, lower = np.split(ax.patches[0].get_xy()[: len(ax.patches[0].get_xy()) // 4 * 4], 2)
    return upper[::2, 0], lower[::-2, 1], upper[::2, 1]


def changed(report, name="drl", **changes):
    return replace(report, estimates={**report.estimates, name: replace(report[name], **changes)})


def with_mass(report, mass, **changes):
    return changed(report, estimate=replace(report["drl"].estimate, mass=mass), **changes)


def test_the_answer_comes_first_and_names_stay_text(report, tmp_path):
    html = report.to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == html
    page = Page(html).check()
    order = [f"Choose {NAMES[0]}", "Verdict: reliable", "What the policy would earn"]
    order += ["evidence is left", "leans on", "could turn out", "miss something"]
    order += [f"{NAMES[2]} (25% of episodes)", "What this rests on"]
    places = [page.text.index(it) for it in order]
    assert places == sorted(places)
    assert "url(" not in html and "@import" not in html


def test_a_comparison_gives_its_recommendation_and_every_policy(comparison):
    page = Page(comparison.to_html()).check()
    assert f"Choose {NAMES[3]}" in page.texts
    assert all(page.texts.count(name) >= 3 for name in NAMES)
    rows = forests.gains(comparison).rows
    assert [row.label for row in rows] == comparison.ranking
    assert [row.label for row in rows if row.tag == "better"] == comparison.improvements
    assert rows[0].interval == comparison.difference(NAMES[3]).interval


def test_a_plugins_analysis_is_shown_as_its_lines(report):
    section = SimpleNamespace(lines=lambda: NAMES[1:3], to_dict=dict)
    both = replace(report, sections={"fairness": section}, skipped={"drift": "It needs dates."})
    texts = Page(both.to_html()).check().texts
    assert texts[texts.index("Fairness") :][:5] == [
        "Fairness",
        *NAMES[1:3],
        "Drift",
        "It needs dates.",
    ]


def test_characters_that_cannot_be_shown_are_spelt_out(report, tmp_path):
    html = replace(report, policy="a\u202eb\udcff\0").to_html(tmp_path / "page.html")
    assert "Choose a\\u202eb\\udcff\\x00" in html


def test_an_unbounded_estimate_has_arrows_and_a_missing_one_is_said(report):
    lost = changed(report, interval=(-math.inf, math.inf), verdict="unreliable")
    lost = changed(lost, "is", value=math.nan, interval=(math.nan,) * 2, verdict="unreliable")
    ax = drawn(lost, "estimates")
    assert arrows(ax) == [(0, "<", ax.get_xlim()[0]), (0, ">", ax.get_xlim()[1])]
    page = Page(lost.to_html()).check()
    assert "An arrow marks" in page.text
    assert "(unbounded)" in page.text and "no answer" in page.texts
    assert "Choose" not in page.text and "target is better" not in page.text


def test_an_outlying_estimate_does_not_set_the_scale(report):
    outlying = changed(report, "is", value=1e9, interval=(1e8, 1e10), verdict="unreliable")
    ax = drawn(outlying, "estimates")
    assert ax.get_xlim()[1] < 10 and arrows(ax) == [(1, ">", ax.get_xlim()[1])]


def test_the_page_puts_each_estimate_where_the_plot_does(report):
    left, right = drawn(report, "estimates").get_xlim()
    bars = report.to_html().split('class="bars"')[1].split("</div>")[0]
    dots = re.findall(r'<svg x="([\d.]+)%" y="([\d.]+)%"><path[^>]*--(?:reliable|caution)', bars)
    across = [100 * (report[name].value - left) / (right - left) for name in report]
    np.testing.assert_allclose(np.array(dots, float).T, [across, [25, 75]], atol=0.01)


def test_the_page_has_its_own_colours_whatever_matplotlib_is_set_to(report):
    html = report.to_html()
    assert not re.search("#[0-9a-f]{6}", html.partition("</style>")[2])  # all follow the scheme
    with matplotlib.rc_context({"text.usetex": True, "axes.grid": True, "lines.marker": "x"}):
        assert report.to_html() == html
        assert matplotlib.rcParams["axes.grid"]


def test_with_no_answer_at_all_there_is_still_a_page():
    logs = component("environment", "ring:horizon=60").collect(20)
    found = opereg.evaluate(logs, np.eye(2)[[0] * 5], estimators="is", extras=True)
    assert math.isnan(found.value)
    assert "The logs cannot tell" in Page(found.to_html()).check().text


def test_the_weights_are_shares_of_episodes_and_of_weight(report):
    uneven = with_mass(report, np.repeat([0.0, 1.0, 71.0], [70, 29, 1]))
    chart, ax = curves.weights(uneven), drawn(uneven, "weights")
    episodes, carried = band(ax)[2], ax.lines[0].get_ydata()[::2]
    np.testing.assert_allclose(episodes[episodes > 0], [0.7, 0.29, 0.01])
    np.testing.assert_allclose(carried[episodes > 0], [0, 0.29, 0.71])
    assert "carries 71.0%" in chart.caption and "includes 70 " in chart.caption
    for mass in np.zeros(5), np.array([1, np.inf]):
        assert curves.weights(with_mass(report, mass)).draw is None


def test_huge_logs_give_a_small_page_that_keeps_the_thinnest_step(report):
    sizes = np.random.default_rng(0).uniform(20, 400, 100_000)
    sizes[54_321] = 10
    mass = np.random.default_rng(0).lognormal(size=1_000_000)
    huge = with_mass(report, mass, sizes_by_step=tuple(sizes))
    assert drawn(huge, "effective_size").lines[0].get_ydata().min() == 10
    assert len(huge.to_html()) < 60_000


def test_a_thinned_band_holds_the_whole_one(report, monkeypatch):
    monkeypatch.setattr(curves, "POINTS", 7)
    (x, lower, upper), (low, high) = band(drawn(report, "returns")), report.risk.band
    step = x.searchsorted(report.risk.grid, "right") - 1
    assert (lower[step] <= low).all() and (upper[step] >= high).all()


def test_the_flip_point_is_marked(report):
    factor = report.sensitivity.flips[0].factor_with_error
    marks = [it for it in drawn(report, "sensitivity").lines if "is lost" in it.get_label()]
    assert [list(it.get_xdata()) for it in marks] == [[factor, factor]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.floats(), max_size=4))
@example([0.0, 5e-324])
@example([1e-310])
def test_an_axis_holds_its_values_with_a_few_distinct_ticks(values):
    ax = Figure().subplots()
    set_axis(ax.xaxis, "", limits(values))
    low, high = ax.get_xlim()
    labels = [it.get_text() for it in ax.get_xticklabels() if low <= it.get_position()[0] <= high]
    assert 2 <= len(set(labels)) == len(labels) <= 7
    assert all(low <= value <= high for value in values if abs(value) < 1e300)


def test_a_notebook_gets_styles_that_do_not_leak(report, comparison):
    for result in report, comparison:
        html = result._repr_html_()
        assert not {"html", "body", "head"} & set(Page(html).check().tags)
        heads = re.findall(r"([^{}]+)\{", re.search("<style>(.*?)</style>", html, re.S)[1])
        selectors = [it.strip() for head in heads for it in head.split(",")]
        assert all(it.startswith((".opereg", "@media", "@container")) for it in selectors)


def test_only_drawing_imports_matplotlib():
    code = """
import sys, opereg, opereg.cli.benchmark, opereg.cli.compare, opereg.cli.evaluate
board = opereg.benchmark("ring:horizon=3", estimators=["is"], episodes=50, repeats=1)
ring = board.environment
found = opereg.compare(ring.collect(50), {"a": ring.target}, estimators="is")
repr(board), repr(found), repr(found["a"]), found.to_dict()
print("matplotlib" in sys.modules, "<svg" in found.to_html(), "matplotlib.pyplot" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True", "False"], done.stderr


def test_every_plot_draws_with_names_as_text(report, comparison, pyplot):
    for result, count in (report, 6), (comparison, 2):
        figure = result.plot()
        figure.canvas.draw()  # bad mathtext fails only now
        assert len(figure.axes) == count
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert r"\$\frac\$ & \$x^2\$" in labels


def test_one_plot_goes_on_the_given_axes(report, comparison, pyplot):
    ax = pyplot.subplots()[1]
    assert report.plot(ax=ax) is ax
    assert tuple(ax.lines[0].get_xdata()) == report.interval
    own = report.plot("returns")
    assert own.get_xlabel() == "Return of an episode" and own.figure is pyplot.gcf()
    with pytest.raises(opereg.InputError, match="effective_size"):
        report.plot("forest")
    with pytest.raises(opereg.InputError, match="sensitivity=True"):
        comparison.first.plot("sensitivity")


def test_a_frame_has_a_row_for_each_estimator(report):
    frame = report.to_frame()
    assert list(frame.index) == ["drl", "is"]
    assert tuple(frame.loc["drl", ["value", "low", "high"]]) == (report.value, *report.interval)
