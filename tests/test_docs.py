"""The code in the manual runs, and the reference is complete."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import jaxreg

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
CODE = {name: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()}


@pytest.mark.parametrize("page", sorted(name for name in CODE if CODE[name]))
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(compile("\n".join(CODE[page]), page, "exec"), names)
    plt.close("all")
    assert names["jaxreg"] is jaxreg


@pytest.mark.parametrize("module", [jaxreg, jaxreg.plot, jaxreg.sklearn], ids=lambda m: m.__name__)
def test_every_public_name_has_an_example_and_is_in_the_reference(module):
    prefix = module.__name__.removeprefix("jaxreg").lstrip(".")
    for name in module.__all__:
        assert ">>>" in getattr(module, name).__doc__, name
        assert re.search(rf"`{prefix}\.?{name}[`(]", PAGES["reference.md"]), name
