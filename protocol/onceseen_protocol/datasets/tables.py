"""Labels in a CSV or TSV file, as programs and spreadsheets save it."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from posixpath import basename

from onceseen_protocol.datasets.files import UnreadableError, is_video, suffix_of
from onceseen_protocol.datasets.labels import Labels, is_named_for_labels, number
from onceseen_protocol.datasets.parts import part_called, words_in
from onceseen_protocol.images.formats import SUFFIXES
from onceseen_protocol.text import a_few, plain_name

_DELIMITERS = ",;\t| "
_ROWS_LOOKED_AT = 200
# StringIO would take four bytes for each character.
_LINE = re.compile(r"[^\r\n]*(\r\n|\r|\n)|[^\r\n]+")
_FILE_WORDS = {"file", "filename", "filepath", "filepaths", "path", "image", "img", "photo", "id"}
_LABEL_WORDS = {"label", "labels", "class", "classes", "category", "classname", "target"}
_NUMBER_WORDS = {"id", "index", "idx", "no", "number", "code"}
_EDGES = ["xmin", "ymin", "xmax", "ymax"]
_OTHER_EDGES = re.compile(r"b?box(es)?|(b?box)?[xy](c|center|centre)?|left|top")
_PART_WORDS = {"split", "subset", "set", "dataset", "part", "partition"}
_NO_LABEL = {"", "unlabeled", "unlabelled", "#n/a", "nan", "null"}
_MARKS = {"": False, "0": False, "0.0": False, "0,0": False, "false": False}
_MARKS |= {"1": True, "1.0": True, "1,0": True, "true": True}

# With its line's number.
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Table:
    path: str
    header: list[str]
    # A column for each class makes many cells, and as lists they would take most of the memory.
    packed: list[tuple[int, str]]
    file_column: int

    @property
    def rows(self) -> Iterator[Row]:
        return ((line, cells.split("\0")) for line, cells in self.packed)

    @cached_property
    def _columns(self) -> dict[int, set[str]]:
        columns = defaultdict(set)
        for _, cells in self.rows:
            for column, cell in enumerate(cells):
                columns[column].add(cell)
        return columns

    def values(self, column: int) -> set[str]:
        return self._columns[column] - {""}

    def name_of(self, column: int) -> str:
        return "".join(self.header[column : column + 1]) or str(column + 1)

    def column_called(self, name: str) -> int | None:
        keys = ["".join(words_in(each)) for each in self.header]
        return keys.index(name) if name in keys else None


def read_tables(labels: Labels) -> None:
    texts = [p for p in labels.candidates(".txt") if labels.only or is_named_for_labels(p)]
    tables = []
    for path in labels.candidates(".csv", ".tsv") + texts:
        # A competition's sample answers have the shape of labels.
        if labels.only or "submission" not in basename(path).lower():
            with labels.whole_file(path):
                if table := _table_in(path, labels):
                    tables.append(table)
    headers = {frozenset(table.header) for table in tables}
    for table in tables:
        with labels.whole_file(table.path):
            _read(table, labels, any(set(table.header) < other for other in headers))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UnreadableError(f"line {reader.line_num}: {error}") from None


def rows_of(text: str) -> Iterator[list[str]]:
    """Of a table whose first line is its header."""
    delimiter = max(_DELIMITERS[:-1], key=text.lstrip().partition("\n")[0].count)
    return (cells for _, cells in _rows(text, delimiter))


def _table_in(path: str, labels: Labels) -> _Table | None:
    """The delimiter and the file column are those that name the most photos."""
    text = labels.files.text(path).replace("\0", "")

    def is_photo(cell: str) -> bool:
        with suppress(UnreadableError):
            return bool(cell and labels.finder.find(cell, path))
        return False

    best, delimiter, column = (0, 0), "", 0
    for each in _DELIMITERS if suffix_of(path) == ".txt" else _DELIMITERS[:-1]:
        named: dict[int, set[str]] = {}
        with suppress(UnreadableError):
            for _, cells in islice(_rows(text, each), _ROWS_LOOKED_AT):
                for index, cell in enumerate(cells if len(cells) > 1 else ()):
                    if _has_media_suffix(cell) or is_photo(cell):
                        named.setdefault(index, set()).add(cell)
        for index, names in named.items():
            # Row numbers can be the stems of files by chance.
            found = list(filter(is_photo, names))
            if found and (score := (sum(map(_has_media_suffix, found)), len(found))) > best:
                best, delimiter, column = score, each, index
    if not delimiter:
        return None
    rows = (row for row in _rows(text, delimiter) if column < len(row[1]) and row[1][column])
    start: list[Row] = []
    for row in rows:
        start.append(row)
        if _has_media_suffix(row[1][column]) or is_photo(row[1][column]):
            break
    first = len(start) - 1
    # Titles may stand above the header, and rows whose files are missing below it.
    titled = [n for n in range(first) if _is_file_title(start[n][1][column])]
    if not (best[0] or titled or labels.only or "label" in path.lower()):
        return None
    top = titled[-1] if titled else first - 1
    header = start[top][1] if top >= 0 else []
    below = chain(start[top + 1 :], rows)
    return _Table(path, header, [(n, "\0".join(row)) for n, row in below if row != header], column)


def _is_file_title(cell: str) -> bool:
    """'img_1' is a row."""
    return bool(_FILE_WORDS.intersection(words_in(cell))) and not re.search(r"\d", cell)


def _has_media_suffix(cell: str) -> bool:
    return suffix_of(cell) in SUFFIXES or is_video(cell)


def _read(table: _Table, labels: Labels, lacks_columns: bool) -> None:
    """`lacks_columns` is whether another table has all of its columns, and more."""
    width = max(len(cells) for _, cells in table.rows)
    columns = [n for n in range(width) if n != table.file_column and table.values(n)]
    parts = [n for n in columns if _gives_parts(table, n)][:1]
    edges = [n for name in _EDGES if (n := table.column_called(name)) is not None]
    columns = [n for n in columns if n not in parts + edges]
    marks = [] if labels.label_column else _one_column_per_class(table, columns)
    named = _named_columns(table, columns, labels.label_column)
    # A competition's test.csv is its train.csv without the answers.
    if lacks_columns and table.header and not (marks or named):
        return
    label = None if marks else _label_column(table, columns, labels.label_column)
    if label is None and not marks:
        return
    if len(edges) < len(_EDGES) and not (marks or labels.label_column):
        _refuse_other_boxes(table)
    labels.is_guessed |= not (marks or named or is_named_for_labels(table.path))
    labels.read.append(table.path)
    sides = [table.column_called(name) for name in ("width", "height")]
    for line, cells in table.rows:
        filled = max(n for n, cell in enumerate(cells) if cell)
        cells += [""] * (max(width, len(table.header)) - len(cells))
        with labels.entry(table.path, f"line {line} ({cells[table.file_column][-100:]})"):
            if table.header and filled >= len(table.header):
                raise UnreadableError("it has more cells than the header. Put its label in quotes")
            part = cells[parts[0]] if parts else None
            if part and not part_called(part):
                raise UnreadableError(f"its part '{part}' is not train, val or test")
            photo = labels.find(cells[table.file_column], table.path, part)
            if any(cells[n].lower() not in _MARKS for n in marks):
                raise UnreadableError("it has a mark that is neither 0 nor 1")
            names = [table.header[n] for n in marks if _MARKS[cells[n].lower()]]
            for name in names if label is None else [cells[label]]:
                if plain_name(name).lower() in _NO_LABEL:
                    continue
                if name.startswith(("[{", '{"')):
                    raise UnreadableError("its label is JSON. Export boxes as COCO, YOLO or VOC")
                if len(edges) == len(_EDGES):
                    labels.expect_boxes(photo, *(number(cells[n]) for n in sides if n is not None))
                    _add_box(labels, photo, name, [number(cells[n]) for n in edges])
                else:
                    labels.add_label(photo, name)


def _gives_parts(table: _Table, column: int) -> bool:
    is_named = _PART_WORDS.intersection(words_in(table.name_of(column)))
    return (any if is_named else all)(map(part_called, table.values(column)))


def _refuse_other_boxes(table: _Table) -> None:
    """An x may be a box's edge or its centre."""
    names = [name for name in table.header if _OTHER_EDGES.fullmatch("".join(words_in(name)))]
    if len(names) > 1 or "box" in "".join(names).lower():
        raise UnreadableError(
            f"it may have boxes, in {a_few(names)}. Give them as xmin, ymin, xmax and ymax, or "
            "give --label-column to learn the whole photos"
        )


def _add_box(labels: Labels, photo: str, label: str, edges: list[float]) -> None:
    (labels.add_box if max(edges) <= 1 else labels.add_pixel_box)(photo, label, edges)


def _one_column_per_class(table: _Table, columns: list[int]) -> list[int]:
    """As Roboflow writes it: a 1 under the photo's class, and a 0 under the others."""
    if basename(table.path).lower() == "_classes.csv":
        return [n for n in columns if n < len(table.header) and table.values(n) & _MARKS.keys()]
    if len(columns) < 2 or max(columns) >= len(table.header):
        return []
    if any(table.header[n].lower() in _LABEL_WORDS for n in columns):
        return []
    are_marks = all(value.lower() in _MARKS for n in columns for value in table.values(n))
    return columns if are_marks else []


def _named_columns(table: _Table, columns: list[int], wanted: str | None) -> list[int]:
    """Those that the user or the header calls labels."""
    if wanted:
        name = wanted.strip().lower()
        return [n for n in columns if name in (table.name_of(n).lower(), str(n + 1))]
    return [n for n in columns if _LABEL_WORDS.intersection(words_in(table.name_of(n)))]


def _label_column(table: _Table, columns: list[int], wanted: str | None) -> int | None:
    """None if the table is no list of labels, as when it has only each file's size."""
    names = {n: table.name_of(n) for n in columns}
    known = _named_columns(table, columns, wanted)
    if wanted:
        chosen, problem = known, f"it has no column '{wanted}'"
    else:
        words = {n: set(words_in(names[n])) for n in columns}
        in_words = [n for n in known if not words[n] & _NUMBER_WORDS and not _are_numbers(table, n)]
        repeating = [n for n in columns if 2 * len(table.values(n)) <= len(table.packed)]
        is_called_labels = "label" in basename(table.path).lower()
        if not (is_called_labels or known or any(not _are_numbers(table, n) for n in repeating)):
            is_flag = len(columns) == 1 and repeating
            return columns[0] if is_flag else None
        chosen, problem = in_words or known or columns, "it is unclear which column is the label"
        chosen = [n for n in chosen if names[n] != str(n + 1)] or chosen
    if len(chosen) != 1:
        raise UnreadableError(
            f"{problem}. Give --label-column one of {a_few(list(names.values()))}"
            if columns
            else "it has no column of labels"
        )
    return chosen[0]


def _are_numbers(table: _Table, column: int) -> bool:
    return all(re.fullmatch(r"[-+\d.,eE]+", value) for value in table.values(column))
