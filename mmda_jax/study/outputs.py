"""Puts a study's rows into its tables and plots, with all that a reader must know."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from mmda_jax.evaluation.spreadsheets import write_csv
from mmda_jax.evaluation.summary import FRAME_SPLIT, METRIC_NAMES, SEEN_UNLABELLED
from mmda_jax.storage import write_text
from mmda_jax.study import tables
from mmda_jax.study.definition import Study
from mmda_jax.study.rows import Row, reference_rows
from mmda_jax.study.selection import RULES, choose


def write_outputs(
    study: Study, base: ConfigDict, rows: Sequence[Row], held_out: Sequence[str], workdir: Path
) -> str:
    """Writes the study's files into `workdir`, and returns its tables as text."""
    rows = choose(rows, study.select) if study.select else rows
    published = {} if held_out else base.published.to_dict()
    shown = [*reference_rows(rows, published), *rows] if study.references else rows
    measured = [study.select] if any(study.select in row.measures for row in rows) else []
    cells = [tables.summary_cells(shown, list(dict.fromkeys([*study.measures, *measured])))]
    cells += [tables.domain_cells(shown)] if study.by_domain else []
    metric, seeds = METRIC_NAMES[base.metric], ", ".join(map(str, base.seeds))
    over = f"mean ± standard deviation over seeds {seeds}" if base.seeds[1:] else f"seed {seeds}"
    caption = f"{metric} in percent, averaged over domains; {over}."
    page = tables.Page(study.title, caption, cells, _notes(study, rows, held_out))

    stem = workdir / study.name
    title = study.title + (f"; held-out source subjects {', '.join(held_out)}" if held_out else "")
    plots = _draw(study, rows, stem, title, f"{metric}, %")
    write_csv(Path(f"{stem}.csv"), tables.csv_rows(shown, held_out))
    write_text(Path(f"{stem}.tex"), tables.as_latex(page))
    write_text(Path(f"{stem}.md"), tables.as_markdown(page, plots))
    return f"{tables.as_text(page)}\n\nTables and plots: {stem}.md"


def _notes(study: Study, rows: Sequence[Row], held_out: Sequence[str]) -> list[str]:
    data = [results["data"] for row in rows for results in row.results]
    notes = {
        f"Tested on the held-out source subjects {', '.join(held_out)}. "
        "The real test subjects took no part.": held_out,
        RULES.get(study.select, ""): study.select,
        "A group is decided once all its runs have been tried, among its complete rows.": (
            study.select and any(row.missing for row in rows)
        ),
        "Oracle: trained on target labels.": any(row.oracle for row in rows),
        FRAME_SPLIT: any(row.frame_split for row in rows),
        SEEN_UNLABELLED: any(own["test_seen_unlabelled"] for own in data),
    }
    lines = [note for note, applies in notes.items() if applies]
    for row in rows:
        for reason in dict.fromkeys(row.missing.values()):
            seeds = ", ".join(str(seed) for seed, why in row.missing.items() if why == reason)
            lines.append(f"Missing: {row.variant.name}, seed {seeds}: {reason}")
    credits = dict.fromkeys(own["credit"] for own in data if own["credit"])
    return lines + [f"Data: {credit}" for credit in credits]


def _draw(study: Study, rows: Sequence[Row], stem: Path, title: str, metric: str) -> list[str]:
    """Draws the plots that there are results for, and returns their file names."""
    from mmda_jax.study import plots  # Matplotlib is slow to import.

    paths = {k: Path(f"{stem}-{k}.png") for k in ("curves", "bars", "domains", "epochs")}
    for path in paths.values():
        path.unlink(missing_ok=True)
    scored = any(row.means for row in rows)
    if groups := plots.sweeps(rows):
        plots.curves(paths["curves"], title, metric, groups)
    if scored and sum(map(len, groups.values())) < len(rows):
        plots.bars(paths["bars"], title, metric, rows)
    if scored and study.by_domain:
        plots.domains(paths["domains"], title, metric, rows)
    if study.by_epoch and (accuracies := plots.pseudo_label_accuracies(rows)):
        plots.epochs(paths["epochs"], title, accuracies)
    return [path.name for path in paths.values() if path.exists()]
