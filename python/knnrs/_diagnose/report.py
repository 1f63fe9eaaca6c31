"""The report, and how it is shown in a terminal and in a notebook."""

import html
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from .cube import MARGIN

_WIDTH = 88
_MOST_SHARES = 8


def percent(share: float) -> str:
    """Never rounded to none or to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{100 * share:.1f}".removesuffix(".0") + "%"


def listing(names: Collection[Any]) -> str:
    """The first few. `repr` keeps line breaks and terminal codes out of the report."""
    shown = [text if len(text) <= 40 else f"{text[:37]}..." for text in map(repr, islice(names, 4))]
    rest = len(names) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def best_constant(task: str | None) -> str:
    return "its commonest class" if task == "classification" else "its mean"


@dataclass(frozen=True)
class Finding:
    """Something that will hurt nearest neighbours on the data.

    Attributes
    ----------
    name : str
        "k", "ids", "scale", "shares", "duplicates", "ties", "dimension", "contrast", "hubness",
        "rare_classes" or "score".
    problem, advice : str
        What is wrong, and what to do about it.
    """

    name: str
    problem: str
    advice: str


class _Line(NamedTuple):
    is_flagged: bool
    measure: str
    value: str
    meaning: str


def _aligned(lines: list[_Line]) -> str:
    left = max(len(line.measure) for line in lines)
    right = max(len(line.value) for line in lines)
    return "\n".join(
        f"{'!' if flag else ' '} {measure:{left}}  {value:>{right}}  {meaning}".rstrip()
        for flag, measure, value, meaning in lines
    )


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose` measured. A field is None where it has no meaning for the data or metric.

    Attributes
    ----------
    n_rows, n_columns, k : int
        `k` is lowered if a row has fewer neighbours.
    metric, metric_reason : str
        The metric, and the reason if it was chosen to suit the data.
    n_queries : int
        The sampled rows whose neighbours, among all the rows, give `intrinsic_dimension`,
        `contrast`, `tie_share` and `score`.
    side, edge_share : float
        If the rows filled a unit cube evenly: the side `(k / n)^(1 / d)` of a neighbourhood, and
        the share `1 - 0.98^d` of rows within 1% of an edge.
    intrinsic_dimension, intrinsic_side : float
        The number of directions in which nearby rows vary, and `side` with that for d.
    contrast : float
        The median distance between two rows, over the median distance to the k-th neighbour.
    hubness : float
        The skewness of the number of times that a row is a neighbour.
    hubness_rows : int
        The size of the sample of distinct rows within which that was measured.
    n_duplicates : int
        Of all the rows, those that equal an earlier one.
    tie_share : float
        The share of rows whose neighbours k and k + 1 are equally far.
    dominant_columns : dict
        The share of the variance of each column that drowns the others, by name or number.
    task : str
        "classification" or "regression".
    rare_classes : dict
        The size of each class of fewer than k rows, by label, or by (output, label).
    score, baseline : float
        The leave-one-out accuracy or R² of k equal votes, and that of the best constant.
    findings : tuple of Finding
        Empty if all is well.
    balanced_score, balanced_baseline : float
        If a class has at least three times the rows of another: the leave-one-out balanced
        accuracy of k votes that each weigh the inverse of their class's size, and that of any
        constant. The report then goes by these, and not by `score`.
    id_columns : tuple
        The counters, and the text or categories that hardly ever repeat, by name or number.
    column_shares, random_shares : dict
        Under "gower", each column's share of the distances to the k nearest neighbours, and of
        those to random rows, by name or number and largest first.
    suggestion : str
        Why to try `AutoNeighborsClassifier` or `AutoNeighborsRegressor`, if there is a reason.
    """

    n_rows: int
    n_columns: int | None
    k: int
    metric: str
    metric_reason: str | None
    n_queries: int
    side: float | None
    edge_share: float | None
    intrinsic_dimension: float | None
    intrinsic_side: float | None
    contrast: float | None
    hubness: float | None
    hubness_rows: int
    n_duplicates: int | None
    tie_share: float | None
    dominant_columns: dict[Any, float] | None
    task: str | None
    rare_classes: dict[Any, int] | None
    score: float | None
    baseline: float | None
    findings: tuple[Finding, ...] = ()
    # Older pickles lack the fields from here on, and read these defaults from the class.
    balanced_score: float | None = None
    balanced_baseline: float | None = None
    id_columns: tuple[Any, ...] | None = None
    column_shares: dict[Any, float] | None = None
    random_shares: dict[Any, float] | None = None
    suggestion: str | None = None

    def _scores(self) -> list[tuple[str, float, float | None]]:
        """Each measure with its value and baseline. The one to go by is first."""
        plain = "accuracy" if self.task == "classification" else "R2"
        scores = [
            ("balanced accuracy", self.balanced_score, self.balanced_baseline),
            (plain, self.score, self.baseline),
        ]
        return [(name, value, baseline) for name, value, baseline in scores if value is not None]

    def _verdict(self) -> list[str]:
        """How well the neighbours predict, if there is a y."""
        if not (scores := self._scores()):
            return ["There is no score: y has one value in the rows tried."] if self.task else []
        name, score, baseline = scores[0]
        against = f"against {baseline:.3f} for {best_constant(self.task)}"
        text = f"Neighbours predict y with {name} {score:.3f}, {against}."
        if any(finding.name == "score" for finding in self.findings):
            text += " That is no better, within noise."
        if self.balanced_score is not None:
            text += " The classes are imbalanced, so votes are weighted: class_weight='balanced'."
        return [text]

    def _heading(self) -> str:
        count = self.n_columns
        columns = f", {count:,} column{'s' * (count > 1)}" if count else ""
        reason = f" (chosen because {self.metric_reason})" if self.metric_reason else ""
        return f"{self.n_rows:,} rows{columns}, k = {self.k:,}, metric {self.metric}{reason}"

    def _lines(self) -> list[_Line]:
        flagged, lines = {finding.name for finding in self.findings}, []
        sampled = "*" * (self.n_queries < self.n_rows)

        def add(name: str, measure: str, value: Any, form: Callable[[Any], str], text: str) -> None:
            shown = "n/a" if value is None else form(value)
            lines.append(_Line(name in flagged, measure, shown, text))

        def count(items: Collection[Any]) -> str:
            return f"{len(items):,}"

        two_places, three_places = "{:.2f}".format, "{:.3f}".format
        for place, (name, score, baseline) in enumerate(self._scores()):
            meaning = f"leave-one-out; the best constant gets {baseline:.3f}"
            add("" if place else "score", f"{name}{sampled}", score, three_places, meaning)
        evenly = "if the rows filled a cube evenly"
        add("", "neighbourhood side", self.side, "{:.3g}".format, f"of each column, {evenly}")
        add("", "near an edge", self.edge_share, percent, f"within {MARGIN:.0%} of one, {evenly}")
        side = f"which makes the side {self.intrinsic_side:.3g}" if self.intrinsic_side else ""
        dimension = self.intrinsic_dimension
        add("dimension", f"intrinsic dimension{sampled}", dimension, "{:.1f}".format, side)
        meaning = f"distance to a random row over that to neighbour {self.k}"
        add("contrast", f"contrast{sampled}", self.contrast, two_places, meaning)
        among = f", among {self.hubness_rows:,} rows" * (0 < self.hubness_rows < self.n_rows)
        add("hubness", "hubness", self.hubness, two_places, f"skew of times as a neighbour{among}")
        meaning = "rows that repeat another"
        add("duplicates", "duplicates", self.n_duplicates, "{:,}".format, meaning)
        meaning = f"rows with neighbours {self.k} and {self.k + 1} equally far"
        add("ties", f"ties{sampled}", self.tie_share, percent, meaning)
        columns = self.dominant_columns
        add("scale", "dominant columns", columns, count, listing(columns or ()))
        add("ids", "id columns", self.id_columns, count, listing(self.id_columns or ()))
        if self.rare_classes is not None:
            meaning = listing(self.rare_classes) or f"classes of fewer than {self.k} rows"
            add("rare_classes", "rare classes", self.rare_classes, count, meaning)
        return lines

    def _share_lines(self) -> list[_Line]:
        near, far = self.column_shares, self.random_shares
        if not (near and far):
            return []
        # A column on which all neighbours match matters as much as one on which they differ.
        names = sorted(near, key=lambda name: -max(near[name], far[name]))
        shown = sorted(names[:_MOST_SHARES], key=lambda name: -near[name])
        groups = [(listing([name]), [name]) for name in shown]
        if rest := names[_MOST_SHARES:]:
            groups.append((f"{len(rest):,} more", rest))
        lines = [_Line(False, "share of the distance", "to neighbours", "to random rows")]
        for label, group in groups:
            shares = (percent(sum(each[name] for name in group)) for each in (near, far))
            lines.append(_Line(False, label, *shares))
        return lines

    def _tables(self) -> list[list[_Line]]:
        return [lines for lines in (self._lines(), self._share_lines()) if lines]

    def _notes(self) -> list[str]:
        notes = []
        if self.n_queries < self.n_rows:
            notes.append(f"* From the neighbours, among all rows, of {self.n_queries:,} at random.")
            if self.balanced_score is not None:
                notes[-1] += " Balanced accuracy takes more rows of the small classes."
        return notes if self.findings else [*notes, "No problems found."]

    def __repr__(self) -> str:
        tables = map(_aligned, self._tables())
        advice = [
            textwrap.fill(f"! {finding.problem}", _WIDTH, subsequent_indent="  ")
            + "\n"
            + textwrap.fill(f"  -> {finding.advice}", _WIDTH, subsequent_indent="     ")
            for finding in self.findings
        ]
        notes = [textwrap.fill(note, _WIDTH) for note in self._notes()]
        closing = [textwrap.fill(self.suggestion, _WIDTH)] if self.suggestion else []
        verdict = [textwrap.fill(text, _WIDTH) for text in self._verdict()]
        return "\n\n".join([*verdict, self._heading(), *tables, *notes, *advice, *closing])

    def _repr_html_(self) -> str:
        def tag(name: str, text: str, style: str = "text-align:left") -> str:
            return f'<{name} style="{style}">{html.escape(text)}</{name}>'

        def table(lines: list[_Line]) -> str:
            rows = "".join(
                f"<tr{' style=font-weight:bold' * flag}>{tag('td', '!' * flag)}{tag('td', measure)}"
                f"{tag('td', value, 'text-align:right')}{tag('td', meaning)}</tr>"
                for flag, measure, value, meaning in lines
            )
            return f"<table>{rows}</table>"

        tables = "".join(map(table, self._tables()))
        verdict = "".join(tag("p", text, "font-weight:bold") for text in self._verdict())
        notes = "".join(tag("p", note) for note in self._notes())
        items = "".join(
            f"<li>{tag('b', finding.problem)} {html.escape(finding.advice)}</li>"
            for finding in self.findings
        )
        closing = tag("p", self.suggestion) if self.suggestion else ""
        # The classes stop MathJax from reading dollar signs in names as formulas.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{verdict}{tag("p", self._heading())}'
            f"{tables}{notes}<ul>{items}</ul>{closing}</div>"
        )
