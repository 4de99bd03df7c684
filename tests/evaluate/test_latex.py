import shutil
import subprocess

import pytest

from subnyq.evaluate.latex import format_latex
from subnyq.evaluate.tables import Cell, Column, ScoreTable


def make_table(labels, rate_count):
    columns = [
        Column(f"{5 * index}%", heading, [Cell(text, is_best=True)] * len(labels))
        for index in range(rate_count)
        for heading, text in (("PSNR", "28.88"), ("SSIM", "0.8888"))
    ]
    return ScoreTable(
        "Scores.", labels, [*columns, Column("", "Time (s)", [Cell("0.0088")] * len(labels))]
    )


@pytest.mark.parametrize(
    ("rate_count", "environments"), [(1, ["table"]), (5, ["table*"]), (9, ["table*", "table*"])]
)
def test_wide_tables_span_the_page_or_are_split(rate_count, environments):
    lines = format_latex([make_table(["adaptive@fast"], rate_count)]).splitlines()
    assert [line[7:-1] for line in lines if line.startswith(r"\begin{table")] == environments


def test_greek_letters_become_math():
    assert r"BM3D ($\sigma$=2, $\Lambda$) &" in format_latex([make_table(["BM3D (σ=2, Λ)"], 1)])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_tables_compile_within_a_two_column_page(tmp_path):
    characters = "".join(map(chr, [*range(1, 0x460), *range(0x2000, 0x2270), 0x5B57, 0x1F600]))
    labels = (
        ["tv"],
        ["R2CS-Net (ours, σ=25)"],
        ["my_denoiser@strength=0.25@rounds=40@operator=gaussian"],
    )
    tables = [make_table(item, rate_count) for item in labels for rate_count in (1, 2, 3, 5, 9)]
    tables.append(make_table([characters[i : i + 2] for i in range(0, len(characters), 2)], 1))
    body = format_latex(tables).replace(r"\begin{table", r"\clearpage\begin{table")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}\begin{{document}}{body}"
        r"\end{document}",
        "utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False
    )
    assert process.returncode == 0, process.stdout
    assert "Overfull \\hbox" not in process.stdout
