"""Installs the wheel, the source distribution and a git URL, each in a clean environment.

Each runs the README's example, the wheel also with the oldest dependencies that we allow, where it
runs the tests that need no others. `make test-install` runs this; it builds the core three times.
"""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
REQUIRED = re.search(r"\ndependencies = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.S)[1]
OLDEST = [f"{name}=={version}" for name, version in re.findall(r'"(.*)>=(.*)"', REQUIRED)]
OF_THEIR_TIME = ["pandas<3", "polars<1.32", "pyarrow<21", "pytest<9"]
TESTS = "estimators search_cv weighting metrics gower imputer outliers growing radius_estimators"
LEFT_OUT = [
    "every_kernel_matches_numpy",  # its reference needs NumPy 2
    "the_regressor_agrees_with_scikit_learn",  # and so does its assertion
    "LocallyWeighted and equivalence_on_sparse",  # scikit-learn 1.6 ignores the sparse tag
]


def run(*command, cwd):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def check(folder, name, *requirements):
    venv.create(folder / name, with_pip=True)
    python = folder / name / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", *requirements, cwd=folder)
    run(python, "-W", "error", "-c", EXAMPLE, cwd=folder)
    print(f"{name}: the example ran", flush=True)
    return python


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    for command in (["build", "--release", "--locked"], ["sdist"]):
        run(sys.executable, "-m", "maturin", *command, "--out", folder, cwd=ROOT)
    (wheel,), (source,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    check(folder, "wheel", wheel)
    python = check(folder, "oldest", wheel, *OLDEST, *OF_THEIR_TIME)
    tests = [f"tests/test_{name}.py" for name in TESTS.split()]
    run(python, "-m", "pytest", "-q", *tests, "-k", f"not ({' or '.join(LEFT_OUT)})", cwd=ROOT)
    check(folder, "source", source)
    check(folder, "git", f"git+{ROOT.as_uri()}")
