"""Draws the README's chart from the rows of benchmarks.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent
BARS = {
    "approximate batch, recall 0.9": "approximate: minilm, LSH, batch",
    "LOWESS": "lowess: 20000 rows, span=0.1, 0 iterations",
    "exact search, 784 columns": "exact wide: fashion float32, 2000 queries",
    "k-d tree, a million points": "kd batch: uniform 1000000x3 float32, 500000 queries",
    "classifier, fit and predict": "fit + predict: letter",
    "sparse cosine on text": "sparse cosine: wordnet, 3000 queries",
    "LocalOutlierFactor": "outlier factor: letter",
    "KNNImputer": "imputer: letter, 10% missing",
    "grid search": "grid search: letter",
}


def measured(row):
    """The ratio, and the peer that it is against."""
    cells = rf"^\| {re.escape(row)} \|[^|]*\| ([^|,]*)[^|]* \S+ \S+ \| \*\*([\d.]+)x"
    peer, ratio = re.search(cells, (DOCS / "benchmarks.md").read_text("utf-8"), re.M).groups()
    return float(ratio), peer


bars = sorted((*measured(row), label) for label, row in BARS.items())
ratios, peers, labels = zip(*bars, strict=True)
figure, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
drawn = ax.barh(labels, [ratio - 1 for ratio in ratios], left=1, color="#0072B2")
ax.bar_label(drawn, [f"{ratio:.3g}x {peer}" for ratio, peer, _ in bars], padding=4)
ax.set(xscale="log", xlim=(1, 1500), xlabel="fastest peer's time / knnrs's time (log scale)")
ax.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "speed.png", dpi=100)
