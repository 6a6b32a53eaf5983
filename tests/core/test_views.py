"""The page, the plots and the frame: what they say, and that names stay text."""

import math
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import opereg
from opereg.components.registry import component
from opereg.views import curves, forests
from opereg.views.shapes import Absent, Axis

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
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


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


def test_characters_that_cannot_be_shown_are_spelt_out(report, tmp_path):
    html = replace(report, policy="a\u202eb\udcff\0").to_html(tmp_path / "page.html")
    assert "Choose a\\u202eb\\udcff\\x00" in html


def test_an_unbounded_estimate_has_arrows_and_a_missing_one_is_said(report):
    lost = changed(report, interval=(-math.inf, math.inf), verdict="unreliable")
    lost = changed(lost, "is", value=math.nan, interval=(math.nan,) * 2, verdict="unreliable")
    chart = forests.estimates(lost)
    assert [chart.arrows(row) for row in chart.rows] == [[(chart.x.low, -1), (chart.x.high, 1)], []]
    page = Page(lost.to_html()).check()
    assert page.tags.count("path") == 2
    assert "(unbounded)" in page.text and "no answer" in page.texts
    assert "Choose" not in page.text and "target is better" not in page.text


def test_a_wild_estimate_does_not_set_the_scale(report):
    chart = forests.estimates(
        changed(report, "is", value=1e9, interval=(1e8, 1e10), verdict="unreliable")
    )
    assert chart.x.high < 10 and chart.arrows(chart.rows[1]) == [(chart.x.high, 1)]


def test_with_no_answer_at_all_there_is_still_a_page():
    logs = component("environment", "ring:horizon=60").collect(20)
    found = opereg.evaluate(logs, np.eye(2)[[0] * 5], estimators="is", extras=True)
    assert math.isnan(found.value)
    assert "The logs cannot tell" in Page(found.to_html()).check().text


def test_the_weights_are_shares_of_episodes_and_of_weight(report):
    chart = curves.weights(with_mass(report, np.repeat([0.0, 1.0, 71.0], [70, 29, 1])))
    episodes, carried = chart.bands[0].high[::2], chart.lines[0].y[::2]
    np.testing.assert_allclose(episodes[episodes > 0], [0.7, 0.29, 0.01])
    np.testing.assert_allclose(carried[episodes > 0], [0, 0.29, 0.71])
    assert "carries 71.0%" in chart.caption and "includes 70 " in chart.caption
    for mass in np.zeros(5), np.array([1, np.inf]):
        assert isinstance(curves.weights(with_mass(report, mass)), Absent)


def test_huge_logs_give_a_small_page_that_keeps_the_thinnest_step(report):
    sizes = np.full(100_000, 400.0)
    sizes[54_321] = 10
    mass = np.random.default_rng(0).lognormal(size=1_000_000)
    huge = with_mass(report, mass, sizes_by_step=tuple(sizes))
    assert curves.effective_size(huge).lines[0].y.min() == 1
    assert len(huge.to_html()) < 60_000


def test_a_thinned_band_holds_the_whole_one(report, monkeypatch):
    monkeypatch.setattr(curves, "POINTS", 7)
    band, (low, high) = curves.returns(report).bands[0], report.risk.band
    stair = band.x[::2].searchsorted(report.risk.grid, "right") - 1
    assert (band.low[::2][stair] <= low).all() and (band.high[::2][stair] >= high).all()


def test_the_flip_point_is_marked(report):
    factor = report.sensitivity.flips[0].factor_with_error
    marks = [rule.at for rule in curves.sensitivity(report).rules if rule.upright]
    assert marks == [pytest.approx(math.log(factor))]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.floats(), max_size=4))
@example([0.0, 5e-324])
@example([1e-310])
def test_an_axis_holds_its_values_with_a_few_distinct_ticks(values):
    axis = Axis.around("", values)
    labels = [label for _, label in axis.ticks]
    assert axis.low < axis.high and 2 <= len(set(labels)) == len(labels) <= 6
    assert all(axis.holds(value) for value in values if abs(value) < 1e300)


def test_a_notebook_gets_styles_that_do_not_leak(report, comparison):
    for result in report, comparison:
        html = result._repr_html_()
        assert not {"html", "body", "head"} & set(Page(html).check().tags)
        heads = re.findall(r"([^{}]+)\{", re.search("<style>(.*?)</style>", html, re.S)[1])
        selectors = [it.strip() for head in heads for it in head.split(",")]
        assert all(it.startswith((".opereg", "@media", "@container")) for it in selectors)


def test_the_page_needs_no_matplotlib():
    code = """
import sys; sys.modules["matplotlib"] = None
import opereg; from opereg.components.registry import component
ring = component("environment", "ring:horizon=3")
report = opereg.evaluate(ring.collect(50), ring.target, estimators="is")
assert "<svg" in report.to_html()
report.plot()
"""
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in failed.stderr.splitlines()[-1]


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
