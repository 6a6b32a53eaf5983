import dataclasses
import importlib
import json
import sys

import pytest

from opereg import InputError
from opereg.components.discovery import KINDS, discover
from opereg.components.registry import component, describe, find, label, specs
from plugin_site import offering, temporary_site


@pytest.fixture
def site(tmp_path):
    with temporary_site(tmp_path) as site:
        yield site


def estimators_hook(body):
    return f"@hookimpl\ndef opereg_estimators():\n    {body}\n"


BROKEN = {
    "missing import": ("import absent_library", "No module named 'absent_library'"),
    "syntax": ("def", "SyntaxError"),
    "exit on import": ("raise SystemExit(3)", "SystemExit: 3"),
    "raising hook": (estimators_hook("raise RuntimeError('boom')"), "RuntimeError: boom"),
    "exiting hook": (estimators_hook("raise SystemExit('bye')"), "SystemExit: bye"),
    "raising generator": (estimators_hook("yield Spec('a', 'm:A'); 1 / 0"), "ZeroDivisionError"),
    "misspelt": ("@hookimpl\ndef opereg_estimator(): ...", "opereg_estimator is not a hook"),
    "no prefix": ("@hookimpl\ndef estimators(): ...", "estimators is not a hook"),
    "undecorated": ("def opereg_estimators(): ...", "lacks the @opereg.hookimpl decorator"),
    "undecorated and misspelt": ("def opereg_estimator(): ...", "opereg_estimator is not a hook"),
    "signature": ("@hookimpl\ndef opereg_estimators(register): ...", "register"),
    "no return": (estimators_hook("pass"), "must return a list of opereg.Spec, not None"),
    "bare spec": (estimators_hook("return Spec('a', 'm:A')"), "must return a list"),
    "tuple": (estimators_hook("return [('a', 'm:A')]"), "not an opereg.Spec"),
    "class as target": (estimators_hook("return [Spec('a', int)]"), "must be strings"),
    "dotted target": (estimators_hook("return [Spec('a', 'm.A')]"), "module:attribute"),
    "unreachable name": (estimators_hook("return [Spec('a:b', 'm:A')]"), "the name 'a:b'"),
    "duplicate": (estimators_hook("return [Spec('a', 'm:A')] * 2"), "'a' is registered twice"),
}


def test_every_built_in_loads():
    assert not [plugin for plugin in discover().broken if plugin.distribution == "opereg"]
    built_ins = [entry for entry in discover().entries if entry.built_in]
    assert {entry.kind for entry in built_ins} == set(KINDS)
    for entry in built_ins:
        assert entry.summary
        assert isinstance(entry.load(), type)


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_plugin_gives_its_cause_and_none_of_its_specs(site, source, cause):
    before = set(discover().entries)
    site.install("acme-a", offering("first"))
    site.install("acme-b", offering("lost", kind="learner") + source)
    site.install("acme-c", offering("last"))
    (broken,) = discover().broken
    assert (broken.distribution, broken.version) == ("acme-b", "1.2")
    assert cause in broken.cause
    assert before <= set(discover().entries)
    assert {entry.name for entry in set(discover().entries) - before} == {"first", "last"}


def test_a_plugin_without_hooks_is_broken(site):
    site.install("acme", "")
    assert "implements no hook" in discover().broken[0].cause


def test_a_distribution_cannot_use_a_name_twice(site):
    site.install("acme", offering("mine"), offering("mine"))
    assert [plugin.entry_point for plugin in discover().broken] == ["acme_1"]
    assert find("estimator", "mine").target == "acme_0:Thing"


def test_distributions_may_share_an_entry_point_name(site):
    site.install("acme-a", offering("one"), entry_point="plugin")
    site.install("acme-b", offering("two"), entry_point="plugin")
    assert find("estimator", "one").distribution == "acme-a"
    assert find("estimator", "two").distribution == "acme-b"


def test_hooks_run_once_and_print_to_stderr(site, capsys):
    site.install("acme", estimators_hook("print('called'); return []"))
    for kind in KINDS:
        specs(kind)
    assert capsys.readouterr() == ("", "called\n")


def test_a_bare_name_means_the_built_in(site):
    built_in = specs("adapter")[0]
    site.install("Acme_Tools", offering(built_in.name, kind="adapter"))
    assert find("adapter", built_in.name) == find("adapter", f"opereg/{built_in.name}") == built_in
    assert specs("adapter")[-1].distribution == "acme-tools"
    theirs = component("adapter", f"acme_tools/{built_in.name}:depth=4")
    assert label("adapter", theirs) == f"acme-tools/{built_in.name}:depth=4"


def test_a_name_that_two_plugins_share_needs_its_provider(site):
    site.install("acme-a", offering("mine"))
    site.install("acme-b", offering("mine"))
    with pytest.raises(InputError, match="acme-a/mine, acme-b/mine"):
        component("estimator", "mine")
    assert type(component("estimator", "acme-b/mine")).__module__ == "acme_b_0"


@pytest.mark.parametrize("name", ["magik-trick", "MAGIC-TRICK", "other/magic-trick"])
def test_an_unknown_name_suggests_near_ones(site, name):
    site.install("acme", offering("magic-trick"))
    with pytest.raises(InputError, match=r"unknown estimator .* Did you mean magic-trick"):
        component("estimator", name)


def test_a_plugin_does_not_inherit_the_name_of_a_broken_built_in(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "opereg_plugins", None)  # makes its import fail
    site.install("acme", offering("drl"), offering("mine", kind="adapter"))
    with pytest.raises(InputError, match=r"failed to load.*acme/drl"):
        find("estimator", "drl")
    assert label("estimator", component("estimator", "acme/drl")) == "acme/drl"
    assert find("adapter", "mine").distribution == "acme"


def test_an_unknown_name_points_to_broken_plugins(site):
    site.install("acme", "import absent_library")
    with pytest.raises(InputError, match=r"acme .* is broken .*absent_library"):
        component("estimator", "mine")


@pytest.mark.parametrize("target", ["absent_library:Thing", "json:Absent", "exits_on_import:Thing"])
def test_a_target_that_fails_to_import_names_its_plugin(site, target):
    (site.folder / "exits_on_import.py").write_text("raise SystemExit")
    site.install("acme", estimators_hook(f"return [Spec('mine', {target!r})]"))
    assert not discover().broken
    with pytest.raises(InputError, match=f"plugin acme 1.2 failed to import from {target}"):
        component("estimator", "mine")


def test_label_and_describe_invert_component(site):
    site.install("acme", offering("mine"))
    instance = component("estimator", "mine:depth=3, clip=20")
    assert label("estimator", instance) == "mine:clip=20"
    assert component("estimator", "mine:clip=20") == instance
    assert label("estimator", component("estimator", "mine")) == "mine"
    assert describe("estimator", instance) == {
        "name": "mine",
        "options": {"clip": 20.0, "depth": 3},
        "distribution": "acme",
        "version": "1.2",
    }


def test_a_value_that_a_component_refuses_is_bad_input(site):
    site.install("acme", offering("mine"))
    with pytest.raises(InputError, match="the estimator 'mine': depth must be positive"):
        component("estimator", "mine:depth=0")


def test_an_object_is_recognised_without_importing_other_targets(site):
    (site.folder / "heavy_library.py").write_text("class A: ...")
    lazy = estimators_hook("return [Spec('heavy', 'heavy_library:A')]")
    site.install("acme", offering("mine"), lazy)
    assert label("estimator", importlib.import_module("acme_0").Thing(depth=1)) == "mine:depth=1"
    assert "heavy_library" not in sys.modules


def test_unregistered_objects_and_classes():
    @dataclasses.dataclass(frozen=True)
    class Mine:
        clip: float = float("inf")
        reduce: object = sum

    instance = Mine(reduce=max)
    assert component("estimator", instance) is instance
    assert component("estimator", Mine) == Mine()
    assert label("estimator", instance) == "Mine:reduce=max"
    assert json.loads(json.dumps(describe("estimator", instance), allow_nan=False)) == {
        "name": "Mine",
        "options": {"clip": "inf", "reduce": "max"},
        "distribution": None,
        "version": None,
    }
