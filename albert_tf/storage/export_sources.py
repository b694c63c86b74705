"""Records which model folder an export was made from, so that its scores can leave out the training rows.

An export is given to other people, so it holds neither the hashes of those rows nor a path. The link to the folder is
kept in the user's cache.
"""

import contextlib
from pathlib import Path

from albert_tf.core.disk import cache_folder, json_bytes, read_json_object, write_whole
from albert_tf.core.errors import AlbertError
from albert_tf.storage.fingerprints import fingerprint
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows


def remember_source(export: Path, folder: Path) -> None:
    record = folder.resolve() / TRAINED_ROWS
    with contextlib.suppress(OSError):  # with no record, or a read-only cache, `evaluate` says that it has none
        write_whole(_link(export), json_bytes({"record": str(record), "fingerprint": fingerprint([record])}))


def rows_of_export(export: Path) -> TrainedRows:
    """Returns the training rows of the model folder that the export was made from.

    If that folder is gone or has been trained again, the result is empty and marked as incomplete.
    """
    with contextlib.suppress(AlbertError, OSError, KeyError, TypeError):
        link = read_json_object(_link(export))
        if fingerprint([record := Path(link["record"])]) == link["fingerprint"]:
            return TrainedRows.read(record)
    return TrainedRows(complete=False)


def _link(export: Path) -> Path:
    """Returns the path of the export's link file.

    It is named by the export's content, so that the export may be moved or copied.
    """
    return cache_folder() / "exports" / f"{fingerprint([export])}.json"
