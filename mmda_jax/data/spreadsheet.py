"""CSV files as people save them: any usual separator, encoding, title rows and decimal mark."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import charset_normalizer
import numpy as np

from mmda_jax.core import Problems, UserError, require

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = "\t;|,"
MAX_BYTES = 1 << 30
_HEADER_WITHIN = 50
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


class Sheet(NamedTuple):
    """Stripped text cells under normalised column names, indexed by row as a spreadsheet shows."""

    cells: "pd.DataFrame"
    separator: str


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252."""
    require(path.is_file(), f"The file {path} does not exist.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over the limit of 1 GiB for a CSV file.")
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=100)
    require(len(matches) > 0, f"{path} is not text. Save it as CSV in UTF-8.")
    # Nearly any bytes are valid Windows-1252, so it comes last.
    return str(min(matches, key=lambda match: match.encoding == "cp1252"))


def column_name(cell: str) -> str:
    """A header cell in lower case, with underscores for spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def parse(text: str, separator: str, path: Path, width: int) -> "pd.DataFrame":
    """The rows that are not empty, as stripped text. Cells past `width` join one more column."""
    import pandas as pd

    widest = max(line.count(separator) for line in text.splitlines()) + 1
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(max(widest, width + 1)),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
        )
    except pd.errors.ParserError as error:
        raise UserError(f"Cannot read {path}: {str(error).strip()} Check its quotes.") from error
    values = np.frompyfunc(str.strip, 1, 1)(cells.to_numpy())
    values = np.column_stack([values[:, :width], values[:, width:].sum(1)])
    return pd.DataFrame(values, np.arange(len(values)) + 1, dtype=object)[values.any(1)]


def read_sheet(path: Path, known: Collection[str], problems: Problems) -> Sheet:
    """The rows below the header, which is the early row that names most of the `known` columns.

    Rows that do not fit the header go to `problems`.
    """
    require(path.suffix.lower() not in (".xlsx", ".xls", ".ods"), f"Save {path} as CSV.")
    text = read_text(path)
    head = [line[:100_000] for line in re.split(r"\r\n?|\n", text, maxsplit=_HEADER_WITHIN)[:-1]]
    candidates = [
        (row, separator, [column_name(cell) for cell in cells])
        for separator in SEPARATORS
        for row, cells in enumerate(csv.reader(head, delimiter=separator, skipinitialspace=True), 1)
    ]
    row, separator, header = max(
        candidates,
        key=lambda c: (len(set(c[2]) & set(known)), len(set(c[2]) - {""}), -c[0]),
        default=(0, ",", []),
    )
    require(
        bool(set(header) & set(known)),
        f"{path} has no header row that names any of the columns {', '.join(known)}.",
    )
    twice = sorted({name for name in header if name and header.count(name) > 1})
    require(not twice, f"{path}, row {row}: the column {', '.join(twice)} occurs twice.")
    cells = parse(text, separator, path, len(header)).loc[row + 1 :]
    require(len(cells) > 0, f"{path} has no rows below its header.")
    cells.columns = [*header, ""]
    unnamed = cells.iloc[:, len("".join("x" if name else " " for name in header).rstrip()) :]
    overlong = unnamed.to_numpy().any(1).astype(bool)
    for line in cells.index[overlong]:
        problems.append(
            f"{path.name}, row {line}: it has more cells than the header. Quote a cell that "
            f"holds {separator!r}, such as a decimal comma."
        )
    for line, values in zip(cells.index, cells.to_numpy(), strict=True):
        if any("\n" in cell and cell.count(separator) >= len(header) - 1 > 0 for cell in values):
            problems.append(f"{path.name}, row {line}: an open quote swallows the rows below it.")
    return Sheet(cells.loc[~overlong, cells.columns != ""], separator)


def read_rows(path: Path, *columns: str) -> list[tuple[str, dict[str, str]]]:
    """The named cells of each row, none of them empty, with the row's place for messages."""
    problems = Problems()
    cells = read_sheet(path, columns, problems).cells
    absent = [name for name in columns if name not in cells]
    require(not absent, f"{path} lacks the column {', '.join(absent)}.")
    rows = [(f"{path}, row {i}", row) for i, row in cells[[*columns]].to_dict("index").items()]
    problems += [f"{at}: {name} is empty." for at, row in rows for name in row if not row[name]]
    problems.refuse()
    return rows


def numbers(cells: np.ndarray, separator: str) -> np.ndarray:
    """Text cells as floats. Those that are no number, or that could be two, become NaN.

    A comma is a decimal mark unless the cells also have points, or all could be thousands.
    """
    import pandas as pd

    flat = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells.flat]
    commas = [cell for cell in flat if "," in cell]
    thousands = separator != ";" and all(re.fullmatch(_THOUSANDS, cell) for cell in commas)
    if commas and not thousands and not any("." in cell for cell in flat):
        flat = [cell.replace(",", ".") for cell in flat]
    return np.asarray(pd.to_numeric(flat, errors="coerce"), float).reshape(cells.shape)
