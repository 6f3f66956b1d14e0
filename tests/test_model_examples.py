"""The examples and configs beyond the paper's model, and the models of the docs and the published results."""

import re
import runpy

import numpy as np
import pandas as pd
import pytest
import yaml

import hou_jax as hou
from benchmarks import published
from hou_jax.core.config import Config, read_sections
from hou_jax.core.settings.bench import Bench
from hou_jax.core.settings.sampler import BUILT_IN, REGISTERED, sampler_settings
from hou_jax.core.settings.study import Plan
from hou_jax.data.study import read_study
from hou_jax.models.model import build_model
from hou_jax.studies.replicate import Replicator
from tests.studies import ROOT, needs_shared

CONFIGS = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "switching.md").read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("name", "last_table"), [("centering", "3. latent means"), ("uneven_gaps", "Counting prompts")]
)
def test_the_examples_of_many_fits_run_to_their_end(name, last_table, stand_in, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert last_table in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted((ROOT / "configs" / "studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_each_study_config_gives_a_replicate(path, stand_in):
    plan = Plan.of(read_sections(path), path.parent)
    estimates = pd.DataFrame(Replicator(plan.cells[0], plan.settings).outcome(1)["estimates"])
    assert np.isfinite(estimates[estimates.parameter.str.startswith("pop_")][["mean", "truth"]]).all(axis=None)


def test_the_bench_configs_variants_are_samplers_once_its_plugin_has_run(monkeypatch):
    monkeypatch.setitem(REGISTERED, "hmc", None)  # so that it is gone after the test
    runpy.run_path(str(ROOT / "examples" / "own_sampler.py"))
    sections = read_sections(ROOT / "configs" / "bench.yaml")
    assert read_study(Config.from_sections(sections), {}).facts["persons"] == 60
    methods = [sampler_settings(variant).method for variant in Bench(**sections["bench"]).variants.values()]
    assert {method for method in methods if method in BUILT_IN or REGISTERED[method]} == {*BUILT_IN, "hmc"}


def test_the_daily_event_example_recovers_its_moderation_and_survives_saving(tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / "daily_event.py"))
    fit, truth = example["fit"], pd.Series(example["TRUTH"])
    summary = fit.summary().loc[truth.index]
    assert fit.converged
    assert ((summary["mean"] - truth).abs() < 3.5 * summary.sd).all()
    fit.save(tmp_path / "run")
    longer = hou.load(tmp_path / "run").extend(draws=10, progress=False)
    assert longer.summary().index.equals(fit.summary().index)


@pytest.mark.parametrize(
    ("text", "varying"), list(zip(CONFIGS, [4, 2, 4], strict=True)), ids=["Mplus", "ctsem", "brms"]
)
def test_the_configs_for_users_of_other_programs_let_vary_what_they_say(text, varying):
    config = Config.from_sections(yaml.safe_load(text) | {"sampler": {}})
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 2)), columns=config.data.outcomes)
    table = table.assign(id=table.index // 10, trait=table.index // 10, day=table.index, hours=table.index)
    assert len(build_model(config.model, read_study(config, {"file": table}).panel).roles.varying) == varying


@pytest.mark.parametrize(
    ("name", "parameter"), [("var", "lag:valence:arousal"), ("full_drift", "coupling:arousal:valence")]
)
def test_the_bundled_configs_suit_the_bundled_study(name, parameter, stand_in):
    fit = hou.fit(ROOT / "configs" / "dynamics" / f"{name}.yaml", progress=False)
    assert f"pop_mean[{parameter}]" in fit.summary().index


@needs_shared
def test_the_likelihood_at_ctsems_estimates_is_ctsems():
    assert published.deviance_at_ctsems_estimates() == pytest.approx(published.CTSEM_DEVIANCE, abs=0.01)
