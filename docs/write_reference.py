"""Writes reference.md from the docstrings. A test checks that it is up to date."""

import inspect
import re
from pathlib import Path

import knnrs
import knnrs.dask
import knnrs.plot

PAGE = Path(__file__).with_name("reference.md")
# Classes that users are given, and never construct.
RESULTS = ("Index", "Diagnosis", "Explanation", "Filter", "Finding")
HEAD = """# Reference

Every public name, from its docstring. `python docs/write_reference.py` writes this page.
"""


def signature(name, thing):
    """Without the annotations, which the docstring puts in words."""
    given = inspect.signature(thing).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}".replace("Ellipsis", "...")


def markdown(docstring):
    """The prose as it is, and the sections of numpydoc as a block of text."""
    prose, *sections = re.split(r"\n\n(?=\w[\w ]*\n---+\n)", docstring, maxsplit=1)
    return "\n\n".join([prose, *(f"```text\n{text}\n```" for text in sections)])


def entries(module, prefix):
    described = {}
    for name in sorted(module.__all__, key=lambda name: (name != "Index", name.lower())):
        thing = getattr(module, name)
        if not callable(thing) or not thing.__module__.startswith("knnrs"):
            continue
        is_made = not inspect.isclass(thing) or name not in RESULTS
        call = f"`{signature(name, thing)}`\n\n" if is_made else ""
        yield f"## {prefix}{name}\n\n{call}{markdown(inspect.getdoc(thing))}"
        shared = []
        for own, method in inspect.getmembers(
            thing, inspect.isfunction if inspect.isclass(thing) else lambda _: False
        ):
            if own[0] == "_" or not method.__module__.startswith("knnrs") or not method.__doc__:
                continue
            first = described.setdefault((own, method.__doc__), name)
            if first != name:
                shared.append(f"[`{own}`](#{(prefix + first + own).replace('.', '').lower()})")
                continue
            yield f"### {prefix}{name}.{own}"
            yield f"`{signature(own, method)}`\n\n{markdown(inspect.getdoc(method))}"
        if shared:
            yield f"`{name}` also has {', '.join(shared)}."


def page():
    modules = [(knnrs, ""), (knnrs.plot, "plot."), (knnrs.dask, "dask.")]
    return (
        "\n\n".join([HEAD.strip(), *(entry for pair in modules for entry in entries(*pair))]) + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
