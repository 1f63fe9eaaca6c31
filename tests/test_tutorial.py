"""The tutorial's script runs, and shows what the tutorial says."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import tutorial
from sklearn.datasets import load_wine

import knnrs

matplotlib.use("agg")
DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "tutorial.md").read_text("utf-8")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(step.__name__, marks=[pytest.mark.realdata] * (step is tutorial.edges))
        for step in tutorial.STEPS
    ],
)
def test_each_step_gives_its_picture_and_the_numbers_on_the_page(name, tmp_path, capsys):
    tutorial.main([name], tmp_path)
    assert 5000 < (tmp_path / f"{name}.png").stat().st_size < 100_000
    (section,) = (part for part in PAGE.split("\n## ") if f"images/{name}.png" in part)
    stated = np.array(re.findall(r"\d+\.\d+", section), float)
    printed = re.findall(r": (\S+)$", capsys.readouterr().out, re.M)
    assert printed
    for number in map(float, printed):
        assert np.isclose(stated, number, rtol=0.01, atol=0.006).any(), number


def test_a_local_line_follows_a_slope_to_the_edge():
    X = np.linspace(0, 60, 241)[:, None]
    figure, errors = tutorial.edges((X, 3 * X[:, 0]))
    plt.close(figure)
    assert errors["line, 15 to 28 ms"] < 1e-9
    assert errors["mean, 15 to 28 ms"] > 3


def test_every_picture_is_committed():
    pictures = set(re.findall(r"\(images/(\w+)\.png\)", PAGE))
    assert pictures == {step.__name__ for step in tutorial.STEPS}
    assert pictures <= {path.stem for path in (DOCS / "images").iterdir()}


def test_the_report_in_the_manual_is_the_real_one():
    report = knnrs.diagnose(*load_wine(return_X_y=True, as_frame=True))
    assert str(report) in (DOCS / "diagnostics.md").read_text("utf-8")
