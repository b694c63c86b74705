"""Labelled rows in more than one file: several names, a glob or a folder."""

import glob
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from albert_tf.core.errors import AlbertError, note
from albert_tf.tables.kinds import kind_of
from albert_tf.tables.reading import TABLE_SUFFIXES
from albert_tf.tables.rows import Data, Record, Rows, Several, Source, as_source, open_source
from albert_tf.tables.shapes import CONLL_SUFFIXES, has_text_per_line
from albert_tf.text import files

WORDS, TAGS, INTENTS = "seq.in", "seq.out", "label"  # the parallel files of ATIS and SNIPS
DATA_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".jsonl", ".ndjson", ".txt", *CONLL_SUFFIXES)
CHATBOT_SUFFIXES = (".yml", ".yaml", ".md")
SHOWN_FILES = 5


def as_sources(data: Data) -> Source | Several:
    """Does what `as_source` does, and also accepts globs and lists of paths."""
    names: Any = [data] if isinstance(data, str | os.PathLike) else data
    if not (isinstance(names, list | tuple) and names and all(isinstance(each, str | os.PathLike) for each in names)):
        return as_source(data)
    paths = {path.resolve(): path for name in names for path in _named(name)}
    sources = [as_source(path) for path in paths.values()]
    return sources[0] if len(sources) == 1 else Several(sources)


def _named(name: str | os.PathLike[str]) -> list[Path]:
    """Returns the paths that a name or a glob matches. A parallel file, such as `seq.in`, stands for its folder."""
    matches = [] if os.path.exists(name) else sorted(glob.glob(str(name), recursive=True))
    paths = map(Path, matches or [str(name)])
    return [
        path.parent if path.name in (WORDS, TAGS, INTENTS) and _is_parallel(path.parent) else path for path in paths
    ]


def parts(source: Source | Several, has_class_folders: bool) -> Iterator[Source]:
    """Yields the parts of a source that can each be read as one file.

    With `has_class_folders`, a text's label may be the name of its folder.
    """
    for each in source if isinstance(source, Several) else [source]:
        if not (isinstance(each, Path) and each.is_dir()):
            yield each
            continue
        found = list(files.files_under(each))
        if has_class_folders and (texts := _texts_by_class(each, found)):
            _mention_others(each, found, texts)
            yield from (Rows([{"text": _whole_text(path), "label": path.parent.name}], str(path)) for path in texts)
        else:
            yield from _data_files(each, found)


def _texts_by_class(folder: Path, found: list[Path]) -> list[Path]:
    """Returns the text files of a folder that has one subfolder for each class.

    The list is empty unless several subfolders hold plain texts and no other data.
    """
    inner = [path for path in found if path.parent != folder and files.suffix(path) in DATA_SUFFIXES]
    classes = {path.parent: path for path in inner}
    if len(classes) < 2 or any(files.suffix(path) != ".txt" or path.parent.parent != folder for path in inner):
        return []
    return inner if any(map(has_text_per_line, classes.values())) else []


def _whole_text(path: Path) -> str:
    return files.Opened(path, encoding=None).whole(files.MAX_LINE).strip()


def _data_files(folder: Path, found: list[Path]) -> Iterator[Source]:
    parallel = [path for path in found if path.name in (WORDS, TAGS, INTENTS) and _is_parallel(path.parent)]
    examples = [path for path in found if files.suffix(path) in CHATBOT_SUFFIXES and _has_intents(path)]
    # Next to parallel files or a chatbot's files, a .txt file is a list of labels or of requirements.
    suffixes = set(DATA_SUFFIXES) - {".txt"} if parallel or examples else DATA_SUFFIXES
    taken = sorted(examples + [path for path in found if files.suffix(path) in suffixes])
    if not (taken or parallel):
        raise AlbertError(f"{folder}: the folder has no file of labelled rows, such as a .csv or .jsonl file")
    _mention_others(folder, found, taken + parallel)
    yield from (Rows(list(_parallel_records(path.parent)), str(path)) for path in parallel if path.name == WORDS)
    yield from taken


def _has_intents(path: Path) -> bool:
    return kind_of(open_source(path)).is_chatbots


def _mention_others(folder: Path, found: list[Path], taken: list[Path]) -> None:
    others = [str(path.relative_to(folder)) for path in sorted(set(found) - set(taken))]
    shown = ", ".join(others[:SHOWN_FILES]) + (
        f" and {len(others) - SHOWN_FILES:,} more" if others[SHOWN_FILES:] else ""
    )
    note(f"{folder}: reading {len(taken):,} files" + (f"; passed over: {shown}" if others else ""))


def _is_parallel(folder: Path) -> bool:
    return (folder / WORDS).is_file() and ((folder / TAGS).is_file() or (folder / INTENTS).is_file())


def _parallel_records(folder: Path) -> Iterator[Record]:
    names = [name for name in (WORDS, TAGS, INTENTS) if (folder / name).is_file()]
    columns = [
        files.Opened(folder / name, encoding=None).whole(files.MAX_DOCUMENT).rstrip().split("\n") for name in names
    ]
    for name, lines in zip(names, columns, strict=True):
        if len(lines) != len(columns[0]):
            raise AlbertError(f"{folder / name}: {len(lines):,} lines, but {WORDS} beside it has {len(columns[0]):,}")
    for cells in map(dict, map(zip, itertools.repeat(names), zip(*columns, strict=True))):
        record: Record = {"text": cells[WORDS].strip()}
        if TAGS in cells:
            record |= {"tokens": cells[WORDS].split(), "tags": cells[TAGS].split()}
        if INTENTS in cells:
            record["intent"] = cells[INTENTS].strip()
        yield record
