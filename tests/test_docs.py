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


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run docs/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
