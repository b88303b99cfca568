"""Joins images to a table that gives each one's patient and class, and says which to keep."""

import dataclasses
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..common.errors import DsbError
from ..common.privacy import patient_id
from . import names
from .items import EITHER_SPLIT, Columns, Item, LeftOut
from .labels import as_value
from .places.local import Local
from .places.streams import is_damage
from .places.volumes import open_file
from .recipe import Recipe
from .splits import SPLIT_COLUMNS, stated_split
from .tables.filters import Filter, parse_filters
from .tables.rows import open_table, require_column, row_filter
from .tables.search import TableFile, TableSearch, given_table
from .tables.text import clean_cell, text_lines, tidy

_ROUNDED = re.compile(r"\d[.,]?\d*e\+\d+", re.IGNORECASE)
_PATIENT_COLUMNS = ("patient_id", "patient", "subject_id", "participant_id")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
SHARES_A_ROW = "shares_a_row"


class _Row(NamedTuple):
    patient: str
    objection: str = ""  # the value that a filter rules out
    label: str = ""
    split: str = ""


def _path(text: str) -> str:
    """Return a path in the form in which paths are compared."""
    text = unicodedata.normalize("NFC", clean_cell(text)).replace("\N{NO-BREAK SPACE}", " ")
    parts = text.replace("\\", "/").casefold().split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def _stem(text: str) -> str:
    """Return an image's name without its folders and its extension."""
    name = _path(text).rpartition("/")[2]
    return name.rpartition(".")[0] if names.kind_by_name(name) == names.IMAGE else name


def _without_zeros(stem: str) -> str:
    """Return a name that is a number as a spreadsheet leaves it: 95 for 095."""
    return re.sub(r"(?<![^/])0+(?=\d+$)", "", stem)


class _Index:
    """A table's rows, by the paths that they name.

    A key matches a row if either path ends with the other, with or without the extension.
    """

    def __init__(
        self,
        table_file: TableFile,
        columns: Columns,
        trim: str = ".*",
        users: Sequence[Filter] = (),
    ) -> None:
        """`trim` matches the part of a path that counts. `users` are the filters to check."""
        self._checked_filters = users
        self.has_patients = False
        self._trim = re.compile(trim)
        self._rows: dict[str, _Row] = {}
        self._by_ending: dict[str, str | None] = {}  # a path, or None if several end that way
        self._spellings: dict[str, str] = {}  # the first of each label's
        self.digest = ""  # of the files and their patients, whatever the filters
        self._extensions: set[str] = set()  # of the images that the table names
        location, key = table_file
        self.where = location.path(key)
        try:
            self._load(table_file, columns)
        except Exception as error:
            if not is_damage(error):
                raise
            raise DsbError(f"{self.where} is damaged ({error}). Download it again.") from None
        if not self._rows:
            raise DsbError(
                f"{self.where} has no rows under a header with {columns.file!r}. Check --table."
            )

    def _load(self, table_file: TableFile, columns: Columns) -> None:
        file, patient, label = str(columns.file), columns.patient, columns.label
        others = [patient or file, label or file, *(rule.column for rule in columns.filters)]
        digest = hashlib.sha256()
        with open_table(*table_file, [file], [*others, *SPLIT_COLUMNS, *_PATIENT_COLUMNS]) as table:
            files = require_column(table, file, self.where, "--file-column")
            if not patient and (usual := table.find(*_PATIENT_COLUMNS)) is not None:
                patient = table.names[usual]
            self.has_patients = bool(patient)
            patients = require_column(table, patient or file, self.where, "--patient-column")
            labels = require_column(table, label or file, self.where, "--label-column")
            objection = row_filter(table, columns.filters, self.where)
            seen: dict[Any, set[str]] = {table.find(r.column): set() for r in self._checked_filters}
            splits = table.find(*SPLIT_COLUMNS)
            for line, cells in table.rows:
                is_short = len(cells) <= max(files, patients, labels)
                if is_short or any(map(clean_cell, cells[table.width :])):
                    raise DsbError(
                        f"{self.where}, line {line}, has {len(cells)} cells, and the header has "
                        f"{table.width}. Quote the cells that hold a {table.delimiter!r}, or "
                        "delete the line."
                    )
                if any(_NOT_UTF8.search(cells[used]) for used in (files, patients, labels)):
                    raise DsbError(
                        f"{self.where}, line {line}, is not in UTF-8, so its names cannot be "
                        'read. In Excel, save it as .xlsx or as "CSV UTF-8".'
                    )
                who = clean_cell(cells[patients]) if patient else ""
                who = who if as_value(who) else ""
                if _ROUNDED.fullmatch(who):
                    raise DsbError(
                        f"{self.where}, line {line}: the patient {who} was rounded by a "
                        "spreadsheet. Use the original file, or import that column as text."
                    )
                digest.update(ascii([_path(cells[files]), patient_id(who)]).encode())
                what = self._label_of(cells[labels]) if label else ""
                split = "" if splits is None else stated_split("".join(cells[splits : splits + 1]))
                row = _Row(who, objection(cells), what, split)
                self._add(self._trimmed(cells[files]), row, line)
                for index, distinct in seen.items():
                    distinct.update(map(clean_cell, cells[index : index + 1]))
            for rule in self._checked_filters:
                rule.check(seen[table.find(rule.column)])
        self.digest = digest.hexdigest()

    @property
    def kept_rows(self) -> int:
        """The number of distinct files that the table names and its filters keep."""
        return sum(not row.objection for row in self._rows.values())

    def everyone(self) -> list[str]:
        """Return the patient of each row that has one, whatever the filters."""
        return [row.patient for row in self._rows.values() if row.patient]

    def _label_of(self, cell: str) -> str:
        """Return a cell's class. Case tells classes apart only where they are symbols, as Co is."""
        label = as_value(unicodedata.normalize("NFC", clean_cell(cell)))
        return self._spellings.setdefault(label.casefold(), label) if len(label) > 2 else label

    def _add(self, path: str, row: _Row, line: int) -> None:
        earlier = self._rows.get(path, row)
        if path and patient_id(earlier.patient) != patient_id(row.patient):
            raise DsbError(
                f"{self.where}, line {line}, gives {path} to the patient {row.patient}, and an "
                f"earlier line to {earlier.patient}. Correct one, or name a column with the files' "
                "whole paths."
            )
        if path and earlier.label != row.label and not (earlier.objection or row.objection):
            raise DsbError(
                f"{self.where}, line {line}, gives {path} the class {row.label!r}, and an earlier "
                f"line {earlier.label!r}. An image has one class: correct a line, or use --filter."
            )
        if path and earlier.split != row.split and not (earlier.objection or row.objection):
            raise DsbError(
                f"{self.where}, line {line}, puts {path} into another split than an earlier line "
                "does. Correct a line, or use --filter."
            )
        self._rows[path] = earlier if row.objection and not earlier.objection else row
        if names.kind_by_name(path) == names.IMAGE:
            self._extensions.add(path.rpartition(".")[2])
        for ending in names.endings(path):
            self._by_ending[ending] = path if self._by_ending.get(ending, path) == path else None

    def _trimmed(self, text: str) -> str:
        path = _path(text)
        match = self._trim.search(path)
        return match[0] if match else path

    def find(self, item: Item, any_extension: bool) -> tuple[str, _Row] | None:
        """Return the path in the row that names an image, and that row."""
        key = self._trimmed(item.key)
        member = _path(item.key.removeprefix(item.file)) if item.place else key
        stems = key.rpartition(".")[0], member.rpartition(".")[0]
        forms = [(key, member), stems]
        if any_extension:
            forms += [(f"{stems[0]}.{e}", f"{stems[1]}.{e}") for e in sorted(self._extensions)]
        forms.append((_without_zeros(stems[0]), _without_zeros(stems[1])))
        for whole, inner in forms:
            path = next((ending for ending in names.endings(whole) if ending in self._rows), None)
            path = path or self._by_ending.get(inner)
            if path:
                return path, self._rows[path]
        return None


class Patients:
    """Gives each image its patient, from a table or its path. `files` are the tables in use."""

    def __init__(
        self, location: Local, recipe: Recipe, table: str | None, columns: Columns
    ) -> None:
        rules: dict[str, Any] = recipe.patients
        self._in_path = re.compile(rules["in_path"], re.IGNORECASE) if "in_path" in rules else None
        self._index: _Index | None = None
        self._official: _Index | None = None
        self._lists: dict[str, str] = {}  # each file name's split
        self.are_given = True  # whether the table or the paths name patients at all
        self.files: list[TableFile] = []
        self._takers: dict[str, str] = {}  # the key that has matched each row
        self._table_has_patients = False
        self._table_has_labels = bool(columns.label)
        self.search = TableSearch(location)
        table_file = given_table(table, location.network) if table else None
        if not table and "table" in rules:
            table_file = self.search.find(rules["table"])
        if table_file:
            self._read_table(table_file, rules, columns)
        elif not self._in_path or columns.filters or columns.label:
            raise DsbError(
                f"Looked for {rules.get('table', 'a table')} in and above {location.base}, as it "
                f"gives the patients and the views, but it is not there. Give it with --table. "
                + recipe.get
            )
        if rules.get("official"):
            self._read_official(rules["official"])
        self._read_lists(rules.get("lists", {}))

    def _read_table(self, table_file: TableFile, rules: dict[str, Any], columns: Columns) -> None:
        file = columns.file or rules.get("file")
        if not file:
            raise DsbError("--table needs --file-column, the column that names the images.")
        patient = columns.patient or rules.get("patient")
        # The user's condition on a column replaces the recipe's on that one, and on no other.
        named = {tidy(rule.column) for rule in columns.filters}
        ours = parse_filters(rules.get("filter", ()))
        filters = (*columns.filters, *(rule for rule in ours if tidy(rule.column) not in named))
        chosen = dataclasses.replace(columns, file=file, patient=patient, filters=filters)
        self._index = _Index(table_file, chosen, rules.get("match", ".*"), columns.filters)
        self._table_has_patients = self._index.has_patients
        self.are_given = self._table_has_patients or bool(self._in_path)
        self.files.append(table_file)

    def _read_official(self, rules: dict[str, str]) -> None:
        """Read the table that gives the dataset's split, if it is there."""
        table_file = self.search.find(rules["table"])
        if table_file:
            filters = parse_filters(rules["filter"])
            self._official = _Index(table_file, Columns(file=rules["file"], filters=filters))
            self.files.append(table_file)

    def _read_lists(self, lists: dict[str, str]) -> None:
        """Read the files that list each split's images, if they are there."""
        files = {split: self.search.find(name) for split, name in lists.items()}
        if any(files.values()) and not all(files.values()):
            raise DsbError(
                f"The official split needs both {' and '.join(lists.values())}. Add the other."
            )
        for split, file in files.items():
            if file:
                place, key = file
                with open_file(place, key) as stream:
                    lines = text_lines(stream, key)
                    self._lists |= {_stem(line): split for line in lines}
                self.files.append(file)

    def identity(self) -> str | None:
        """Return a text that two sources share if their patients' ids are of one register."""
        if self._index and self._table_has_patients:
            return self._index.digest[:16]
        return self._in_path.pattern if self._in_path else None

    @property
    def kept_rows(self) -> int:
        """The number of the table's rows that would be sampled if their files were there."""
        return self._index.kept_rows if self._index else 0

    def everyone(self) -> list[str]:
        """Return the patient of each of the table's rows, whatever the filters."""
        return self._index.everyone() if self._index else []

    def forget_matches(self) -> None:
        """Let every row be matched again, by a listing that starts anew."""
        self._takers.clear()

    def label(self, item: Item, any_extension: bool, pooled: bool) -> Item | LeftOut:
        """Return the item with its patient and its split, or the reason to leave it out.

        With `pooled`, the dataset's official split counts for nothing.
        """
        patient, objection, *_ = self._from_path(item.key)
        if self._index:
            match = self._index.find(item, any_extension)
            if match is None:
                return LeftOut("not_in_table", example=item.key)
            path, row = match
            first = self._takers.setdefault(path, item.key)
            if first != item.key and not row.objection:
                return LeftOut(SHARES_A_ROW, example=" and ".join(sorted([first, item.key])))
            patient = row.patient or patient
            objection = row.objection
            if row.split:
                item = item._replace(stated=row.split)
            if self._table_has_labels:
                item = item._replace(label=row.label)
        if objection:
            return LeftOut("filtered", example=objection)
        if not patient and self.are_given:
            return LeftOut("no_patient", example=item.key)
        item = item._replace(group=patient or item.group)
        if pooled:
            return item
        if self._official:
            official = self._official.find(item, any_extension=True)
            if official is None or official[1].objection:
                return LeftOut("other_split", example=item.key)
        split = self._lists.get(_stem(item.key), EITHER_SPLIT)
        if self._lists and not split:
            return LeftOut("not_in_lists", example=item.key)
        return item._replace(split=split or item.split)

    def _from_path(self, key: str) -> _Row:
        """Return what the recipe's `in_path` pattern says of a key."""
        match = self._in_path.search(key) if self._in_path else None
        if not match:
            return _Row("")
        return _Row(match[1], match.groupdict().get("unwanted") or "")
