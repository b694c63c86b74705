"""Excel workbooks and Parquet files, through their libraries, which are imported only here."""

import datetime
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.columns import Wanted, count_known
from albert_tf.tables.rows import as_text, plain
from albert_tf.text import files

MAX_WORKBOOK = 1 << 27  # the most bytes that the parts which are read may have, once unpacked
WORKBOOK, PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1\x15"  # magic bytes; the second of WORKBOOK is for .xls
COVER_LINES = 5

_UNREAD_PART = re.compile(r"xl/(worksheets|media|embeddings|drawings|pivot|externalLinks|calcChain|model|vba)")
# These find merged cells and uncalculated formulas, which openpyxl does not report while it streams a sheet.
_MERGED = re.compile(rb'mergeCell ref="(\w+:\w+)"')
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def sheet_rows(file: files.Opened) -> Iterator[list[str]]:
    """Yields the rows of the first visible sheet that is not a cover sheet.

    A formula gives the value that was last calculated.
    """
    import openpyxl

    with file.explained(" as a workbook (save .xls and .ods as .xlsx)"):
        archive = zipfile.ZipFile(file.bytes)
        shared = [part for part in archive.infolist() if not _UNREAD_PART.match(part.filename)]
        _require_small(file, shared)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            workbook = openpyxl.load_workbook(file.bytes, read_only=True, data_only=True, keep_links=False)
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        for sheet in visible:
            _require_small(file, [*shared, archive.getinfo(sheet._worksheet_path)])
            sheet.reset_dimensions()  # some programs state them wrongly, which would hide rows
            if not _is_cover(sheet):
                break
        else:
            sheet = visible[0]
        if others := [repr(each.title) for each in visible if each is not sheet]:
            note(f"{file}: reading the sheet {sheet.title!r}, and not {', '.join(others)}")
        xml = archive.read(sheet._worksheet_path)
        ranges = (openpyxl.utils.range_boundaries(found.decode()) for found in _MERGED.findall(xml))
        bottoms = {(top, left - 1): bottom for left, top, _, bottom in ranges}
        uncalculated = {openpyxl.utils.coordinate_to_tuple(found.decode()) for found in _UNCALCULATED.findall(xml)}
        del xml
        merged: dict[int, tuple[int, str]] = {}  # by column: the last row that shares a value, and that value
        for line, row in enumerate(sheet.iter_rows(), 1):
            cells = {n: "#UNCALCULATED!" if (line, n + 1) in uncalculated else _shown(c) for n, c in enumerate(row)}
            merged |= {n: (bottoms[line, n], cell) for n, cell in cells.items() if (line, n) in bottoms}
            cells |= {n: cell for n, (bottom, cell) in merged.items() if line <= bottom}
            yield [cells.get(n, "") for n in range(max(cells, default=-1) + 1)]


def _is_cover(sheet: Any) -> bool:
    """Returns whether a sheet has only a few lines, such as a title and a date, and no column name among them."""
    rows = ([str(cell) for cell in row if cell is not None] for row in sheet.iter_rows(values_only=True))
    filled = list(itertools.islice(filter(None, rows), COVER_LINES + 1))
    return len(filled) <= COVER_LINES and all(len(cells) == 1 and not count_known(cells) for cells in filled)


def _require_small(file: files.Opened, parts: Iterable[zipfile.ZipInfo]) -> None:
    if sum(part.file_size for part in parts) > MAX_WORKBOOK:
        raise AlbertError(f"{file}: over the limit of {MAX_WORKBOOK:,} bytes unpacked; save it as CSV")


def _shown(cell: Any) -> str:
    if isinstance(cell.value, str):
        from openpyxl.utils.escape import unescape

        return re.sub("\r\n?", "\n", unescape(cell.value))
    if isinstance(cell.value, datetime.datetime):
        return str(cell.value).removesuffix(" 00:00:00")
    is_padded = type(cell.value) is int and not cell.number_format.strip("0")
    return as_text(cell.value).zfill(len(cell.number_format) if is_padded else 0)


def parquet_records(file: files.Opened, wanted: Wanted) -> Iterator[dict[str, Any]]:
    from pyarrow import parquet

    with file.explained(" as Parquet"), parquet.ParquetFile(file.bytes, buffer_size=1 << 20) as table:
        for group in map(table.metadata.row_group, range(table.num_row_groups)):
            if group.total_byte_size > files.MAX_LINE * max(group.num_rows, 1):
                raise AlbertError(f"{file}: its rows are over the limit of {files.MAX_LINE:,} bytes")
        names = _class_names(table.schema_arrow.metadata or {}, wanted)
        for batch in table.iter_batches(16, use_threads=False):
            for record in batch.to_pylist():
                yield {column: _named(plain(value), names.get(column)) for column, value in record.items()}


def _class_names(metadata: dict[bytes, bytes], wanted: Wanted) -> dict[str, dict[int, str]]:
    """Returns the class names of each column in which a Hugging Face data set stores classes or tags as numbers.

    A column keeps its numbers if the task wants numbers, or if the model's labels are those numbers.
    """
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    inner = {name: kind[0] if isinstance(kind, list) else kind.get("feature", kind) for name, kind in features.items()}
    listed = {name: kind["names"] for name, kind in inner.items() if isinstance(kind.get("names"), list)}
    numbers = wanted.numeric or (wanted.labels and all(map(str.isdecimal, wanted.labels)))
    return {name: dict(enumerate(own)) for name, own in listed.items() if not numbers or set(own) & set(wanted.labels)}


def _named(value: Any, names: dict[int, str] | None) -> Any:
    """Replaces class numbers with their names. -1 stands for no label, and stays as it is."""
    if not names:
        return value
    return [names.get(item, item) for item in value] if isinstance(value, list) else names.get(value, value)
