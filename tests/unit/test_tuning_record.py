"""The tuning record as a file: what it keeps, and what it refuses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.tuning_support import entries_in

import tilewright
from tilewright.tuning.record import Entry, Record, range_of

HEADER = '{"format": "tilewright-tuning", "version": 1}\n'
STORED = sorted((Path(__file__).parents[1] / "stored").glob("*/*.tuning"))


def entry(kernel="k", sizes=((1, 8),), **notes):
    return Entry("device", kernel, sizes, {"lanes": 32}, notes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kernels.tuning"


def test_there_are_stored_records():
    assert STORED


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_record_opens_whole_and_survives_more_tuning(stored, path):
    path.write_bytes(stored.read_bytes())
    record = Record(path).save([entry()])
    assert record.damage == []
    for fields in entries_in(stored):
        found = record.find(fields["device"], fields["kernel"], [most for _, most in fields["sizes"]])
        assert found.choice == fields["choice"]
        assert fields in entries_in(path)


def test_the_example_in_the_manual_is_a_record(path):
    page = (Path(__file__).parents[2] / "docs" / "tuning.md").read_text()
    path.write_text(page.split("```json\n")[1].partition("```")[0])
    (fields,) = entries_in(path)
    assert Record(path).find(fields["device"], fields["kernel"], [2048, 1000]).choice == fields["choice"]


@pytest.mark.parametrize(
    ("size", "sizes"), [(0, (0, 0)), (1, (1, 1)), (2, (2, 2)), (8, (5, 8)), (9, (9, 16))]
)
def test_sizes_share_a_range_up_to_a_power_of_two(size, sizes):
    assert range_of(size) == sizes


def test_the_narrowest_range_counts(path):
    record = Record(path, may_be_missing=True).save([entry(sizes=((1, 99),)), entry(sizes=((5, 8),))])
    found = [record.find("device", "k", sizes) for sizes in ([8], [9], [100], [8, 8])]
    assert [hit and hit.sizes for hit in found] == [((5, 8),), ((1, 99),), None, None]


def test_unknown_fields_and_other_writers_entries_are_kept(path):
    path.write_text(HEADER.replace("}", ', "owner": "us"}'))
    stale = Record(path)
    Record(path).save([entry("theirs", later=[1, {}])])
    stale.save([entry("ours")])
    assert [(e["kernel"], e.get("later")) for e in entries_in(path)] == [("ours", None), ("theirs", [1, {}])]
    assert json.loads(path.read_text().splitlines()[0])["owner"] == "us"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_records_may_be_joined_and_saved_by_any_editor(path, encoding):
    parts = f"{HEADER}{entry('a')}\n\n", f"{HEADER}{entry('b')}"
    path.write_bytes(b"".join(part.replace("\n", "\r\n").encode(encoding) for part in parts))
    record = Record(path)
    assert (record.damage, record.entries_of("a"), record.entries_of("b")) == ([], [entry("a")], [entry("b")])
    record.save([entry("c")])
    assert [fields["kernel"] for fields in entries_in(path)] == ["a", "b", "c"]


def test_a_note_in_another_encoding_costs_only_its_line(path):
    noted = str(entry("b", by="Rene")).replace("Rene", "René")
    path.write_text(f"{HEADER}{entry('a')}\n{noted}\n", "latin-1")
    record = Record(path)
    assert record.entries_of("a") == [entry("a")]
    assert list(map(str, record.damage)) == [
        f"{path}:3:1: error: damaged tuning entry: invalid byte 0xE9: save the file as UTF-8 text"
    ]


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("func.func @main() {}\n", "this is not a tuning record", 1),
        (HEADER.replace("1", "2"), "has version 2, and this release reads version 1", 1),
        (HEADER.replace("1", '"1"'), 'expected a whole number as "version", found "1"', 1),
        (f"{HEADER}{entry()}\n<<<<<<< HEAD\n", "expected a JSON object on one line; mend or delete", 3),
        (f"{HEADER}{entry(sizes=((8, 1),))}\n", r"expected a list of \[least, most\]", 2),
        (HEADER + "[" * 100_000, "expected a JSON object", 2),
    ],
    ids=["foreign", "newer", "quoted", "conflict", "range", "nesting"],
)
def test_a_file_that_is_not_understood_is_never_rewritten(path, text, message, line):
    path.write_text(text)
    with pytest.raises(tilewright.Error, match=message) as caught:
        Record(path).save([entry("new")])
    assert caught.value.location == (str(path), line, 1)
    assert path.read_text() == text


def test_a_link_stays_a_link_and_the_mode_is_kept(path, tmp_path):
    path.write_text(HEADER)
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    Record(link).save([entry()])
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(entries_in(path))) == (True, 0o640, 1)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["kernels.tuning", "link"]


def test_processes_that_save_at_once_lose_nothing(path):
    script = """
import pathlib, sys
from tilewright.tuning.record import Entry, Record
record = Record(pathlib.Path(sys.argv[1]), may_be_missing=True)
for number in range(20):
    record.save([Entry(sys.argv[2], str(number), (), {})])
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, path, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len(entries_in(path)) == 80
