"""A study's rows as plain text, Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mmda_jax.evaluation.summary import MEAN_NAMES, aligned, mean_and_spread
from mmda_jax.study.rows import Row, columns

Cells = list[list[str]]
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",  # After the \\ that ends a row, [ and * would be read as its options.
    "*": "{*}",
}


@dataclass(frozen=True)
class Page:
    """What every format shows. Each table starts with its header."""

    title: str
    caption: str
    tables: Sequence[Cells]
    notes: Sequence[str]


def summary_cells(rows: Sequence[Row], measures: Sequence[str]) -> Cells:
    means = [name for name in MEAN_NAMES if any(name in row.means for row in rows)]
    cells = [["variant", *(MEAN_NAMES[name] for name in means), *measures, "runs"]]
    for row in rows:
        done, planned = len(row.results), len(row.results) + len(row.missing)
        figures = [_cell(row, row.means.get(name)) for name in means]
        # Information is a few nats at most, so one decimal would hide its differences.
        figures += [_cell(row, row.measures.get(m), fine=m == "information") for m in measures]
        count = f"{done} of {planned}" if row.missing else str(done or "")
        cells.append([row.label, *figures, count])
    return cells


def domain_cells(rows: Sequence[Row]) -> Cells:
    """One line per test domain, with a column per variant."""
    rows = [row for row in rows if row.domains or row.missing]
    return [["domain", *(row.label for row in rows)]] + [
        [domain, *(_cell(row, row.domains.get(domain)) for row in rows)]
        for domain in columns(row.domains for row in rows)
    ]


def _cell(row: Row, values: Sequence[float] | None, fine: bool = False) -> str:
    if not values:
        return "missing" if row.missing and not row.results else ""
    return mean_and_spread(values, digits=3 if fine else 1)


def as_text(page: Page) -> str:
    tables = [[[_one_line(cell) for cell in line] for line in table] for table in page.tables]
    blocks = [[page.title, page.caption], *map(aligned, tables), page.notes]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def as_markdown(page: Page, plots: Sequence[str]) -> str:
    blocks = [f"# {_markdown(page.title)}", _markdown(page.caption)]
    for table in page.tables:
        header, *body = ([_markdown(cell) for cell in line] for line in table)
        rule = ["---", *["---:"] * (len(header) - 1)]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body]))
    blocks.append("\n".join(f"- {_markdown(note)}" for note in page.notes))
    blocks += [f"![{_markdown(plot)}](<{plot}>)" for plot in plots]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(page: Page) -> str:
    """A `table` environment per table. They need the package booktabs."""
    caption = _latex(" ".join([f"{page.title}.", page.caption, *page.notes]))
    lines = []
    for table in page.tables:
        header, *body = (" & ".join(map(_latex, line)) + r" \\" for line in table)
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}", r"\toprule", header]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and setting names are full of those.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def csv_rows(rows: Sequence[Row], held_out: Sequence[str]) -> Iterator[list[object]]:
    """A header, then one line per variant with every mean, measure and domain, unrounded."""
    figures = [
        {**row.means, **row.measures, **{f"domain {d}": v for d, v in row.domains.items()}}
        for row in rows
    ]
    names = columns(figures)
    about = ["variant", "group", "x", "runs", "oracle", "frame_split", "chosen_by", "held_out"]
    yield [*about, *(f"{name} {part}" for name in names for part in ("mean", "std")), "missing"]
    for row, own in zip(rows, figures, strict=True):
        line: list[object] = [row.variant.name, row.variant.group, row.variant.x, len(row.results)]
        line += [row.oracle, row.frame_split, row.chosen_by, " ".join(held_out)]
        for values in (own.get(name, ()) for name in names):
            line.append(float(np.mean(values)) if values else "")
            line.append(float(np.std(values, ddof=1)) if len(values) > 1 else "")
        yield [*line, "; ".join(f"seed {seed}: {why}" for seed, why in row.missing.items())]
