"""Plain aligned columns, which read the same on a terminal, in a CI log and through grep."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len

from perf_history.system.text import printable


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Collection[str] = ()) -> str:
    """Columns named in `numeric` are aligned to the right. Columns with nothing in them are left out."""
    shown = [index for index in range(len(header)) if any(row[index] not in ("", "-") for row in rows)]
    cells = [[printable(row[index]) for index in shown] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(text: str, title: str, width: int) -> str:
        space = " " * (width - cell_len(text))
        return space + text if title in numeric else text + space

    return "\n".join("  ".join(map(pad, row, cells[0], widths)).rstrip() for row in cells)
