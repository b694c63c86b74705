"""Excel workbooks and Parquet files, through their libraries, which are imported only here."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.text import files

MAX_WORKBOOK = 1 << 25  # bytes, unpacked
WORKBOOK, PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1\x15"  # how they start; the second is .xls


def sheet_rows(path: files.Opened) -> Iterator[list[Any]]:
    """Of the first visible sheet. A formula gives the value that was last calculated."""
    import openpyxl

    with path.explained(" as a workbook (save .xls and .ods as .xlsx)"):
        if sum(entry.file_size for entry in zipfile.ZipFile(path.bytes).infolist()) > MAX_WORKBOOK:
            raise AlbertError(f"{path}: over the limit of {MAX_WORKBOOK:,} bytes unpacked; save it as CSV")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            workbook = openpyxl.load_workbook(path.bytes, read_only=True, data_only=True)
        sheet, *others = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        if others:
            note(f"{path}: reading the sheet {sheet.title!r}, and not {', '.join(repr(each.title) for each in others)}")
        sheet.reset_dimensions()  # some programs state them wrongly, which would hide rows
        yield from map(list, sheet.iter_rows(values_only=True))


def parquet_records(path: files.Opened) -> Iterator[dict[str, Any]]:
    from pyarrow import parquet

    with path.explained(" as Parquet"), parquet.ParquetFile(path.bytes, buffer_size=1 << 20) as file:
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            if group.total_byte_size > files.MAX_LINE * max(group.num_rows, 1):
                raise AlbertError(f"{path}: its rows are over the limit of {files.MAX_LINE:,} bytes")
        names = _listed_class_names(file.schema_arrow.metadata or {})
        for batch in file.iter_batches(16, use_threads=False):
            for record in batch.to_pylist():
                yield record | {column: [names[column][index] for index in record[column] or ()] for column in names}


def _listed_class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face's data sets store lists of tags as numbers, and the names beside them."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    inner = {column: kind[0] if isinstance(kind, list) else kind.get("feature") for column, kind in features.items()}
    return {column: kind["names"] for column, kind in inner.items() if isinstance(kind, dict) and "names" in kind}
