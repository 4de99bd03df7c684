"""Score tables as LaTeX that needs only booktabs, and fits a two-column page."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from subnyq.evaluate.tables import MISSING, Column, ScoreTable

# Widths in digits of the table's 8-point font. They suit the narrowest usual two-column page,
# that of the class `article`.
_COLUMN_WIDTH, _PAGE_WIDTH, _MAX_LABEL_WIDTH, _CELL_PADDING = 50, 108, 24, 1.5
_MAX_HEADING_LENGTH = 40
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''"},
    **{"∞": r"$\infty$", "ℓ": r"$\ell$", "≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$"},
    **{"−": "$-$", "×": r"$\times$", MISSING: "--", "\N{MICRO SIGN}": r"$\mu$"},
    **{chr(ord("₀") + digit): f"$_{digit}$" for digit in range(10)},
}
# The characters that pdflatex can typeset from UTF-8 in its default font encoding.
_NATIVE = re.compile("[ -~¡-©°-³·¹À-ÏÑ-ÖØ-Ýß-ïñ-ýÿČčĚěĞğİŁłŃńŐőŒœŘřŚśŞşŠšŰűŹ-ž—†‡…→]")
_GREEK = re.compile("[α-ξπρσ-ωΓΔΘΛΞΠΣΦΨΩ]")


def format_latex(tables: Sequence[ScoreTable]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        label_width = min(max(map(_estimate_width, ["Method", *table.labels])), _MAX_LABEL_WIDTH)
        for index, columns in enumerate(_split_columns(table.columns, _PAGE_WIDTH - label_width)):
            is_wide = label_width + sum(map(_estimate_column_width, columns)) > _COLUMN_WIDTH
            environment = "table*" if is_wide else "table"
            lines += [
                rf"\begin{{{environment}}}",
                r"\centering",
                rf"\caption{{{_escape_text(table.caption)}{' Continued.' * bool(index)}}}",
                r"\smallskip\fontsize{8}{10}\selectfont\setlength{\tabcolsep}{3pt}",
                *_format_tabular(table.labels, columns, is_wrapped=label_width == _MAX_LABEL_WIDTH),
                rf"\end{{{environment}}}",
                "",
            ]
    return "\n".join(lines)


def _estimate_width(text: str) -> float:
    widths = (
        1.5 if char.isupper() else 1 if len(_escape_character(char)) < 30 else 7 for char in text
    )
    return sum(widths)


def _estimate_column_width(column: Column) -> float:
    texts = [column.heading[:_MAX_HEADING_LENGTH], *(cell.text for cell in column.cells)]
    return max(map(_estimate_width, texts)) + _CELL_PADDING


def _split_columns(columns: list[Column], max_width: float) -> Iterator[list[Column]]:
    """Split into tables that fit the page, keeping each group of columns together."""
    chunk: list[Column] = []
    for _, group in groupby(columns, lambda column: column.group or id(column)):
        added = list(group)
        if chunk and sum(map(_estimate_column_width, chunk + added)) > max_width:
            yield chunk
            chunk = []
        chunk += added
    yield chunk


def _format_tabular(labels: list[str], columns: list[Column], *, is_wrapped: bool) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{@{{}}{'p{12em}' if is_wrapped else 'l'}{'r' * len(columns)}@{{}}}}"
    yield r"\toprule"
    if any(column.group for column in columns):
        headings, rules, start = "", "", 2
        for name, group in groupby(column.group for column in columns):
            span = len(list(group))
            headings += rf" & \multicolumn{{{span}}}{{c}}{{{_escape_text(name)}}}"
            rules += rf"\cmidrule(lr){{{start}-{start + span - 1}}}" * bool(name)
            start += span
        yield from (headings + r" \\", rules)
    names = [_escape_text(column.heading[:_MAX_HEADING_LENGTH]) for column in columns]
    yield from (" & ".join(["Method", *names]) + r" \\", r"\midrule")
    for index, label in enumerate(labels):
        text = _escape_text(label)
        if is_wrapped:
            text = r"\raggedright " + re.sub(r"(?<=[@=/_])(?![\d$])", r"\\allowbreak{}", text)
        cells = [column.cells[index] for column in columns]
        texts = [
            rf"\textbf{{{_escape_text(c.text)}}}" if c.is_best else _escape_text(c.text)
            for c in cells
        ]
        yield " & ".join([text, *texts]) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}")


def _escape_text(text: str) -> str:
    return "".join(map(_escape_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _escape_character(character: str) -> str:
    if character in _ESCAPES or _NATIVE.match(character):
        return _ESCAPES.get(character, character)
    if _GREEK.match(character):
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    # XeLaTeX and LuaLaTeX define \Umathcode, and typeset any character that their font has.
    shown = character if character.isprintable() else ""
    return rf"\ifdefined\Umathcode {shown}\else U+{ord(character):04X}\fi{{}}"
