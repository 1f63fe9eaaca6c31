"""The code in the README, the manual, the docstrings and the examples runs."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

import knnrs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.mark.parametrize("page", [page for page, blocks in CODE.items() if blocks])
def test_the_code_of_each_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in CODE[page]:
        exec(block, names)
    assert "knnrs" in names


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in knnrs.__all__
        if getattr(getattr(knnrs, name), "__module__", "").startswith("knnrs")
    ],
)
def test_docstring_examples(name):
    docstring = getattr(knnrs, name).__doc__
    assert docstring
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_demo(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"))
    accuracies = re.findall(r" (0\.\d{4}) ", capsys.readouterr().out)
    assert len(accuracies) == 2
    assert min(map(float, accuracies)) > 0.97
