"""`hou-jax bench`, with a sampler from outside the package."""

import subprocess
import sys

import pandas as pd
import pytest
import yaml

import hou_jax as hou
from tests.studies import ROOT, ratings

PLUGIN = ROOT / "examples" / "own_sampler.py"


@pytest.fixture
def config(tmp_path):
    ratings(persons=1, occasions=200).to_csv(tmp_path / "ratings.csv", index=False)

    def write(**bench):
        content = {"data": {"file": "ratings.csv", "time": "hours", "outcomes": ["calm"]}, "bench": bench}
        content |= {"model": {"measurement_error": False}}
        (tmp_path / "bench.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return tmp_path / "bench.yaml"

    return write


def test_a_plugged_in_kernel_is_measured_beside_a_built_in_one(config, tmp_path):
    path = config(variants={"gibbs": {}, "mine": {"method": "hmc"}}, seeds=[5])
    command = [sys.executable, "-m", "hou_jax", "bench", path, "--plugin", PLUGIN]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "bench" / "bench.csv", index_col="variant")
    mine, run = table.loc["mine"], hou.load(tmp_path / "bench" / "runs" / "mine-5")
    assert mine.drop(["status", "divergences", "pareto_k"]).astype(float).gt(0).all()
    least = run.summary().filter(like="pop_mean", axis=0).ess_bulk.min()
    assert mine.least_ess_per_gradient == pytest.approx(least / run.info["gradients"], rel=1e-5)
    assert mine.mean_distance_mcse < 4
    assert pd.isna(table.mean_distance_mcse["gibbs"])  # no run is its own reference
    assert (tmp_path / "bench" / "bench.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("bench", "message"),
    [
        ({"variants": {"a": {"method": "slice"}}}, r"bench\.variants\.a: sampler\.method"),
        ({"variants": {"../a": {}}}, "names a folder"),
        ({"variants": {"a": {"seed": 1}}}, "under `seeds`"),
        ({"seeds": [1, 1]}, "twice"),
        ({"reference": "gibs"}, "Did you mean 'gibbs'"),
        ({"seed": [1]}, "Did you mean 'seeds'"),
    ],
)
def test_bad_settings_are_refused_before_any_fit(config, tmp_path, bench, message):
    with pytest.raises(hou.ConfigError, match=message):
        hou.bench(config(**bench), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_with_files_is_left_alone(config, tmp_path):
    with pytest.raises(hou.ConfigError, match="not empty"):
        hou.bench(config(), tmp_path)
