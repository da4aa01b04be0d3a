"""The page, its figures and the notebook display."""

import re
from base64 import b64decode
from html import unescape
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import auc

import taut

NAME, LABELS = r"<script>$\bad$ & 価格", ["_<b>no", r"$\yes$"]


@pytest.fixture(scope="module")
def odd():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    return taut.fit(pl.DataFrame({NAME: x, "y": np.take(LABELS, x + rng.normal(size=200) > 0)}), "y", cv=3)


def test_the_page_is_self_contained_and_names_stay_text(odd, tmp_path):
    odd.report(tmp_path / "page.html", odd.summary())
    page = (tmp_path / "page.html").read_text("utf-8")
    assert not re.search(r"<script|<b>no|href=|src=\"(?!data:)", page + odd._repr_html_())
    text = unescape(page)
    order = [odd.verdict.text, "AUC", NAME, "Certificate: converged", "taut.fit(data, 'y', cv=3)"]
    assert [text.index(part) for part in order] == sorted(text.index(part) for part in order)
    images = [ElementTree.fromstring(b64decode(image)) for image in re.findall(r'base64,([^"]+)', page)]
    assert len(images) == 6
    assert {NAME, *LABELS} <= {words for image in images for words in image.itertext()}


def test_the_figures_show_the_studys_numbers(odd):
    figures = odd.figures()
    assert list(figures) == ["effects", "tuning", "learning", "roc", "calibration", "confusion"]
    assert auc(*figures["roc"].axes[0].lines[0].get_data()) == pytest.approx(odd.test["auc"].value)
    assert [int(text.get_text()) for text in figures["confusion"].axes[0].texts] == list(odd.confusion.flat)


def test_a_regression_and_an_evaluation_have_the_figures_that_apply(priced, orders, tmp_path):
    assert list(priced.figures()) == ["effects", "learning", "residuals"]
    taut.evaluate(priced.model, orders).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<img") == 2
    assert "Not used: an identifier" in page
