"""Files as people save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import polars as pl
import pytest
import zstandard

from streammahal.errors import InputError
from streammahal.records import formats
from streammahal.records.files import read_messages, read_table
from streammahal.records.settings import FileSettings, RecordSettings

HEADER = "time,device,flow,heat\n"
ROWS = "2024-03-15 10:00:00,007,1.5,1200.25\n2024-03-15 10:00:01,7,,-3\n2024-03-15 10:00:02,Zoë,2.125,4\n"
CLEAN = HEADER + ROWS
VALUES = [[1.5, 1200.25], [np.nan, -3], [2.125, 4]]
KEYED = RecordSettings(key="device")
FRAME = pl.read_csv(CLEAN.encode(), schema_overrides={"device": pl.String}, try_parse_dates=True)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "readings [1].dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def assert_clean(batch):
    assert [name.lower() for name in batch.features] == ["flow", "heat"]
    np.testing.assert_array_equal(batch.values, VALUES)
    assert batch.keys.to_list() == ["007", "7", "Zoë"]
    assert (batch.times - 1710496800).tolist() == batch.positions.tolist() == [0, 1, 2]
    assert not batch.rejects and batch.utc_offsets is None


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


FIRST, REST = (HEADER + rows for rows in (ROWS[: ROWS.index("\n") + 1], ROWS[ROWS.index("\n") + 1 :]))
RECORDS = json.loads(FRAME.write_json())
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "accountants' minus": CLEAN.replace(",-3", ",(3)"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Plant 4, line 2\nRows,3\n\n" + CLEAN,
    "padded title": "Report,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("-3\n", "-3\n\n  \n,,,\n"),
    "names": "Time, Device ,FLOW ,Heat\n" + ROWS,
    "spaces": CLEAN.replace(",", ", "),
    "NA": CLEAN.replace(",,", ",#N/A,"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted line break": HEADER.replace("\n", ",note\n") + ROWS.replace("\n", ',"a\n""b"", c"\n'),
    "trailing separators": HEADER + ROWS.replace("\n", ",\n"),
    "index": "".join(
        f"{index},{line}\n" for index, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)
    ),
    "gzip in two members": gzip.compress(HEADER.encode()) + gzip.compress(ROWS.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd in two frames": zstandard.compress(HEADER.encode()) + zstandard.compress(ROWS.encode()),
    "zip": zipped(part10=REST, part9=gzip.compress(FIRST.encode(), mtime=0), _SUCCESS="", README="About 3"),
    "aligned by spaces": "# " + CLEAN.replace(" ", "T").replace(",,", ",NA,").replace(",", "   "),
    "json lines": FRAME.write_ndjson(),
    "json array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in RECORDS),
    "arrays of objects": json.dumps([RECORDS[:1], RECORDS[1:]]),
    "wrapped rows": json.dumps({"meta": {"page": 1, "of": [1, 2]}, "result": {"items": RECORDS}}),
    **{
        f"pandas by {orient}": FRAME.to_pandas().to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split")
    },
    "pandas with a time index": FRAME.to_pandas().set_index("time").to_json(date_format="iso"),
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("chunk_bytes", [1 << 20, 61])
def test_variants_give_the_clean_result(name, chunk_bytes, saved, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_BYTES", chunk_bytes)
    assert_clean(read_table(saved(VARIANTS[name]), KEYED))


@pytest.mark.parametrize("name", VARIANTS)
def test_messages_give_what_the_file_gives(name, saved):
    messages = [message for some in read_messages(saved(VARIANTS[name])) for message in some]
    assert all(json.loads(message) for message in messages)
    assert_clean(read_table(saved(b"\n".join(messages)), KEYED))


def test_parquet_plain_and_gzipped(saved):
    frame = FRAME.with_columns(pl.col("flow").cast(pl.Float32), blob=b"\xff")
    frame.with_columns(nested=pl.struct("blob")).write_parquet(path := saved(b""))
    assert_clean(read_table(path, KEYED))
    assert_clean(read_table(saved(gzip.compress(path.read_bytes())), KEYED))


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet"])
def test_offsets_follow_a_change_of_clocks(write, saved):
    moments = pl.Series([1743294600_000, 1743298200_000]).cast(pl.Datetime("ms", "UTC"))
    frame = pl.DataFrame({"time": moments.dt.convert_time_zone("Europe/Berlin"), "a": [1.5, 2]})
    getattr(frame, write)(path := saved(b""))
    batch = read_table(path)
    assert (batch.times.tolist(), batch.utc_offsets.tolist()) == ([1743294600, 1743298200], [3600, 7200])


@pytest.mark.parametrize("batch_rows", [1, 2, 100])
def test_offsets_stay_with_their_rows_however_a_file_is_cut(batch_rows, saved, monkeypatch):
    monkeypatch.setattr(formats, "BATCH_ROWS", batch_rows)
    rows = ["10:00Z,1", "10:01+01:00,oops", "10:02-02:00,3", "10:03,4", "25:00+03:00,5"]
    batch = read_table(saved("time,a\n" + "".join(f"2024-03-15T{row}\n" for row in rows)))
    np.testing.assert_array_equal(batch.utc_offsets, [np.nan, -7200, np.nan, np.nan])


def test_a_windows_encoding_is_asked_for(saved):
    with pytest.raises(InputError, match="--encoding"):
        read_table(saved("°C,b\n1,2\n".encode("cp1252")))
    path = saved(CLEAN.encode("cp1252"))
    assert "--encoding" in read_table(path, KEYED).rejects[0].reason
    assert_clean(read_table(path, KEYED, FileSettings(encoding="cp1252")))


@pytest.mark.parametrize(
    ("text", "features", "values"),
    [
        ("1.5,2\n3,4\n", ("0", "1"), [[1.5, 2], [3, 4]]),
        ("1,5;2\n3;4,5\n", ("0", "1"), [[1.5, 2], [3, 4.5]]),
        ("2024-01-01,1.5\n2024-01-02,2\n", ("1",), [[1.5], [2]]),
        ("0,1,2\n1,2,3\n", ("0", "1", "2"), [[1, 2, 3]]),
        ("value\n1,5\n2\n", ("value",), [[1.5], [2]]),
        ("[1, 2]\n[3, 4]\n", ("0", "1"), [[1, 2], [3, 4]]),
        ('[1, 2]\n{"a": 3}\n{"a": 4}\n', ("a",), [[3], [4]]),
        ("# a,b\n1,2\n", ("a", "b"), [[1, 2]]),
        ("a,a,400\n1,2,3\n", ("a", "a (2)", "400"), [[1, 2, 3]]),
    ],
)
def test_headers(text, features, values, saved):
    batch = read_table(saved(text))
    assert (batch.features, batch.values.tolist()) == (features, values)


@pytest.mark.parametrize(("delimiter", "fraction"), [(",", "2.5"), (";", "2,5")])
def test_columns_that_are_whole_or_empty_for_long(delimiter, fraction, saved):
    text = "a|b\n" + "7|\n" * 100_000 + f"{fraction}|{fraction}\n"
    batch = read_table(saved(text.replace("|", delimiter)))
    np.testing.assert_array_equal(batch.values[-2:], [[7, np.nan], [2.5, 2.5]])


def test_thousands_or_fraction_is_not_guessed(saved):
    path = saved("a\tb\n1,234\t5,678\n")
    with pytest.raises(InputError, match="--decimal"):
        read_table(path)
    assert read_table(path, RecordSettings(), FileSettings(decimal="point")).values.tolist() == [[1234, 5678]]


@pytest.mark.parametrize("place", [1, 150])
@pytest.mark.parametrize(
    "line",
    [
        "5,1",
        "5,1,2,3",
        "5,oops,2",
        '5,"1,2',
        "5,inf,2",
        "Total,1,2",
        "ts,a,b",
        "s,kg,m",
        pytest.param("9" * 5_000_000, id="long"),
    ],
)
def test_a_bad_line_spoils_only_itself(line, place, saved):
    lines = [f"{row},{row % 7}.5,{row % 3}" for row in range(400)]
    lines.insert(place, line)
    batch = read_table(saved("\n".join(["ts,a,b", *lines])))
    assert [reject.position for reject in batch.rejects] == [place]
    assert batch.features == ("a", "b")
    assert batch.times.tolist() == list(range(400))


@pytest.mark.parametrize("line", ["5,1", "5,1,2,3", '5,"1,2', "5,inf,2", "ts,a,b", "s,kg,m"])
def test_a_bad_first_line_decides_nothing(line, saved):
    batch = read_table(saved("\n".join(["ts,a,b", line, *(f"{row},{row % 7}.5,2" for row in range(9))])))
    assert ([each.position for each in batch.rejects], batch.features) == ([0], ("a", "b"))


def test_files_and_folders_are_one_stream(tmp_path):
    (tmp_path / "day 2").mkdir()
    (tmp_path / "day 10").mkdir()
    (tmp_path / "day 2" / "a.csv").write_text(FIRST.replace(",", ";"))
    (tmp_path / "day 2" / "empty.csv").touch()
    (tmp_path / ".hidden").write_text("x\n1\n")
    FRAME[1:].select(reversed(FRAME.columns)).write_parquet(tmp_path / "day 10" / "a.parquet")
    assert_clean(read_table(tmp_path, KEYED))
    assert_clean(read_table([tmp_path / "day 2" / "a.csv", tmp_path / "day 10"], KEYED))


def test_a_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on the 2 pumps"])
    sheet = book.create_sheet()
    for row in (["Plant 4"], [], ["date", "clock", *FRAME.columns[1:]]):
        sheet.append(row)
    for moment, *cells in FRAME.rows():
        sheet.append([moment.date(), moment.time(), *cells])
    book.save(tmp_path / "book")
    assert_clean(read_table(tmp_path / "book", KEYED))


def test_parquet_with_a_bare_offset_for_its_zone(saved):
    import pyarrow as pa
    import pyarrow.parquet as pq

    times = pa.array(1710496800 + np.arange(60), pa.timestamp("s", "+05:30"))
    pq.write_table(pa.table({"at": times, "a": np.arange(60) % 7}), path := saved(b""))
    batch = read_table(path)
    assert (batch.times - 1710496800).tolist() == list(range(60)) and set(batch.utc_offsets) == {19800}


def test_one_record_with_a_short_list_is_no_table(saved):
    assert read_table(saved('{"a": 1, "b": [{"v": 2}, {"v": 3}]}')).features == ("a", "b.0.v", "b.1.v")


def test_labels_come_as_text(saved):
    batch = read_table(saved("a,kind\n1,0.0\n2,setosa\n3,\n"), label="kind")
    assert (batch.features, batch.labels.to_list()) == (("a",), ["0.0", "setosa", None])


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "holds no records"),
        (HEADER, {}, "holds no records"),
        ("a,b\nx,y\n", {}, "no usable record in 1. Row 0, 'x,y'"),
        ("id,ts,note\n7,1700000000,x\n8,1700000001,y\n", {}, "no usable record in 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "the header has 2 names, but the rows have 3"),
        (CLEAN, {"features": ("flwo",)}, "no column 'flwo'. Did you mean 'flow'?"),
        (CLEAN, {"exclude": ("haet",)}, "no column 'haet'"),
        (FRAME.write_ndjson(), {"features": ("flwo", "heat")}, "no column 'flwo'"),
        (FRAME.write_ndjson(), {"key": "devcie"}, "Did you mean 'device'?"),
        (FRAME.write_json()[:-9], {}, "cannot be read as a JSON table"),
        (json.dumps([{"target": "a", "points": [[1, 2]] * 30}] * 2), {}, "a list of rows in 'points'"),
        (json.dumps({"a": [[1, 2]] * 30, "b": [[1, 2]] * 25}), {}, "several tables: a, b"),
        (bz2.compress(CLEAN.encode())[:-9], {}, "cut short"),
        (lzma.compress(CLEAN.encode())[:-9], {}, "cut short"),
        (zstandard.compress(CLEAN.encode())[:-9], {}, "cut short"),
        (b"\xd0\xcf\x11\xe0....", {}, "Excel"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "cut short"),
        (b"PAR1\x15 and no more", {}, "cut short"),
        (b"PK\x03\x04....", {}, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_unusable_file_is_explained(content, settings, message, saved):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), RecordSettings(**settings))
