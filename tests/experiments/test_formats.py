from dataclasses import replace

import pytest
from rich.cells import cell_len

import graphrec

MEANS = {"full": [0.3, 0.1, 0.2, 0.30001], "sampled": [0.5, 0.5, 0.6, 0.5]}


@pytest.fixture(scope="module")
def result(shop):
    """Four models with the ``MEANS``, of which the third differs significantly from the first."""
    result = graphrec.compare(shop, dict.fromkeys("abcd", "pop"), seeds=1, progress=False)
    summary = result.summary.query("part == 'test' and metric == 'mrr'").copy()
    for ranking, means in MEANS.items():
        summary.loc[summary["ranking"] == ranking, "mean"] = means
    summary.loc[summary["label"] == "c", "p_holm"] = 0.01
    return replace(result, summary=summary)


def column(text, separator, place):
    rows = [line.split(separator) for line in text.splitlines() if line.count(separator) > 4]
    return [row[place].strip() for row in rows[-8:]]


def test_markdown_marks_the_best_the_second_and_significance(result):
    text = result.render("markdown", ["mrr"])
    full = ["**0.3000**", "0.1000", r"_0.2000\*_", "**0.3000**"]
    assert column(text, "|", 3) == [*full, "0.5000", "0.5000", r"**0.6000\***", "0.5000"]
    assert "the second in italics" in text


def test_latex_marks_them_too_and_parts_the_rankings(result):
    text = result.render("latex", ["mrr", "MRR"])
    full = [r"\textbf{0.3000}", "0.1000", r"\underline{0.2000*}", r"\textbf{0.3000}"]
    assert column(text, "&", 2) == [*full, "0.5000", "0.5000", r"\textbf{0.6000*}", "0.5000"]
    assert column(text, "&", 0) == ["full"] * 4 + [r"\midrule sampled"] + ["sampled"] * 3
    assert "the second underlined" in text


def test_labels_are_no_numbers_and_wide_ones_line_up(shop):
    result = graphrec.compare(shop, {"007": "pop", "1e3": "pop"}, seeds=1, progress=False)
    assert [line.split()[1] for line in result.render().splitlines()[3:5]] == ["007", "1e3"]
    result = graphrec.compare(shop, {"人気の商品": "pop", "pop": "pop"}, seeds=1, progress=False)
    rows = [line for line in result.render("markdown").splitlines() if line.startswith("|")]
    assert len(set(map(cell_len, rows))) == 1


def test_the_terminal_has_no_markup(result):
    text = result.render("table", ["mrr"])
    assert [line.split()[2] for line in text.splitlines()[3:6]] == ["0.3000", "0.1000", "0.2000*"]
    assert "bold" not in text
