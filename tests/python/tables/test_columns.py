"""The values and types in tables, through both of the ways that records reach them."""

import datetime
import json
import math
import random
import re

import duckdb
import fanhub
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import run_script
from support.tables import ABSENT, columns

BIG = 2**53 + 1
TEXT = pa.large_string()


def test_a_column_has_the_narrowest_type_that_changes_no_value(tabulate):
    same = object()
    cases = {
        "integers": (["1", "-2", "0"], pa.int64(), [1, -2, 0]),
        "large": ([str(BIG), "", str(-(2**63))], pa.int64(), [BIG, None, -(2**63)]),
        "unsigned": (["1", str(2**64 - 1), ABSENT], pa.uint64(), [1, 2**64 - 1, None]),
        "reals": (["1", "2.50", "1e-05"], pa.float64(), [1, 2.5, 1e-05]),
        "infinite": (["inf", "-Infinity", "+inf"], pa.float64(), [math.inf, -math.inf, math.inf]),
        "loose": ([" 1.5", "+.5", "3 "], pa.float64(), [1.5, 0.5, 3]),
        "holes": ([ABSENT, "", "1.5"], pa.float64(), [None, None, 1.5]),
        "truths": (["True", "", "false"], pa.bool_(), [True, None, False]),
        "empty": (["", ABSENT, ""], pa.null(), [None] * 3),
        "padded": (["7", "007", "8"], TEXT, same),
        "padded real": (["1.5", "-01.5", "2"], TEXT, same),
        "phone": (["+4930123", "1", "2"], TEXT, same),
        "late text": (["21.50", "1e-05", "off"], TEXT, same),
        "blank text": (["5", "", "off"], TEXT, same),
        "absent text": (["5", ABSENT, "off"], TEXT, ["5", None, "off"]),
        "large, then real": ([str(BIG), "1.5", "2"], TEXT, same),
        "real, then large": (["1.5", str(BIG), "2"], TEXT, same),
        "too large": (["1", str(2**64), "2"], TEXT, same),
        "both ends": ([str(2**63), "-1", "2"], TEXT, same),
        "out of range": (["1e999", "1", "2"], TEXT, same),
        "truth and number": (["true", "1", "False"], TEXT, same),
        "unicode": (["零下 3°C 😀", "a\0b", "nan(1)"], TEXT, same),
        "bytes": ([b"ok", b"\xc3", b"\xa9"], pa.large_binary(), same),
    }
    with pytest.warns(fanhub.TableWarning, match="though most are numbers") as caught:
        table = tabulate(columns({name: case[0] for name, case in cases.items()}))
    assert [re.search('"(.*?)"', str(each.message))[1] for each in caught] == [
        "padded",
        "padded real",
        "phone",
        "late text",
        "large, then real",
        "real, then large",
        "too large",
        "both ends",
        "out of range",
    ]
    table.validate(full=True)
    assert {name: (table[name].type, table[name].to_pylist()) for name in cases} == {
        name: (kind, given if values is same else values)
        for name, (given, kind, values) in cases.items()
    }


def test_nan_is_a_number_and_not_a_null(tabulate):
    values = tabulate([{"Value": "nan"}, {"Value": "NaN"}, {"Value": "1"}])["Value"]
    assert (values.null_count, values.is_nan().to_pylist()) == (0, [True, True, False])


def test_random_columns_match_a_model(tabulate):
    chance = random.Random(7)
    words = [ABSENT, "", "0", "-5", "12", "1.50", "1e3", "007", "x", "True", str(BIG)]
    cases = {
        f"c{n}": chance.choices(chance.sample(words, chance.randint(1, 4)), k=70)
        for n in range(300)
    }
    with pytest.warns(fanhub.TableWarning, match="though most are numbers"):
        table = tabulate(columns(cases))
    table.validate(full=True)
    for name, given in cases.items():
        filled = set(given) - {ABSENT, ""}
        if set(given) == {ABSENT}:
            assert name not in table.column_names
            continue
        if filled <= {"0", "-5", "12", str(BIG)}:
            read = int
        elif filled <= {"0", "-5", "12", "1.50", "1e3"}:
            read = float
        else:
            read = bool if filled == {"True"} else str
        nulls = (ABSENT,) if read is str else (ABSENT, "")
        expected = [None if value in nulls else read(value) for value in given]
        assert repr(table[name].to_pylist()) == repr(expected)


def test_large_integers_stay_exact_in_every_library(tabulate):
    table = tabulate(columns({"Serial": [BIG, ABSENT, 1], "Hash": [2**64 - 1, "", 1]}))
    for frame in (table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert frame["Serial"].tolist() == [BIG, pd.NA, 1]
        assert frame["Hash"].tolist() == [2**64 - 1, pd.NA, 1]
        assert str(frame["time"].dt.tz) == "UTC"
    assert table.select(["Serial"]).slice(0, 2).to_pandas()["Serial"][0] == BIG
    assert pl.DataFrame(table)["Serial"].to_list() == [BIG, None, 1]
    assert duckdb.from_arrow(table).select("Serial").fetchall() == [(BIG,), (None,), (1,)]


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.float64(), pa.uint64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
)
def test_large_integers_can_be_cast_on_their_way_to_pandas(tabulate, kind):
    table = tabulate(columns({"Serial": [BIG, ABSENT, 1], "Other": [BIG, ABSENT, 1]}))
    cast = table["Serial"].cast(kind, safe=False)
    frame = table.set_column(table.column_names.index("Serial"), "Serial", cast).to_pandas()
    assert frame["Serial"].dropna().tolist() == cast.drop_null().to_pylist()
    assert frame["Other"].tolist() == [BIG, pd.NA, 1]
    assert frame.copy().iloc[1][["Serial", "Other"]].isna().all()


def test_large_integers_stay_exact_in_a_file_that_is_read_without_fanhub(redis, hub, tmp_path):
    redis.add({"DeviceId": 7, "Serial": BIG})
    redis.add({"DeviceId": 7})
    pq.write_table(hub.history(), path := str(tmp_path / "table.parquet"))
    script = f"import pandas; print(pandas.read_parquet({path!r})['Serial'].tolist())"
    assert run_script(script) == f"[{BIG}, <NA>]\n"
    assert pd.read_parquet(path)["Serial"].tolist() == [BIG, pd.NA]


def test_duckdb_has_its_own_name_for_a_field_that_differs_only_in_case(tabulate):
    assert duckdb.from_arrow(tabulate([{"Id": 5}])).select("Id_1").fetchall() == [(5,)]


def test_json_payloads(tabulate):
    records = [{"n": BIG, "on": True, "at": {"x": [1]}, "s": "007"}, {"n": None, "v": 1.5}]
    table = tabulate([{"body": json.dumps({"DeviceId": 7} | record)} for record in records])
    assert table.drop_columns(["id", "time"]).to_pydict() == {
        "topic": ["7", "7"],
        "DeviceId": [7, 7],
        "n": [BIG, None],
        "on": [True, None],
        "at.x": ["[1]", None],
        "s": ["007", None],
        "v": [None, 1.5],
    }


def test_declared_columns_keep_their_types_and_warn_of_misfits(tabulate):
    given = {"f": ["1", "off", ""], "i": ["007", "1.5", 2**63], "b": ["1", "FALSE"], "s": ["1"]}
    types = {"f": float, "i": int, "b": bool, "s": str, "never": float}
    with pytest.warns(fanhub.TableWarning) as caught:
        table = tabulate(columns(given), types=types)
    assert table.select(list(types)).to_pydict() == {
        "f": [1.0, None, None],
        "i": [7, None, None],
        "b": [True, False, None],
        "s": ["1", None, None],
        "never": [None] * 3,
    }
    assert table["f"].type == table["never"].type == pa.float64()
    assert [str(each.message).partition(", which")[0] for each in caught] == [
        'in 1 row, "f" has a value such as "off"',
        'in 2 rows, "i" has a value such as "1.5"',
    ]
    assert {each.filename for each in caught} == {tabulate.__code__.co_filename}


def test_timestamps_in_any_unit(tabulate):
    second = 1_700_000_000 * 10**9
    cases = {
        "1700000000": second,
        "1700000000123": second + 123_000_000,
        "1700000000123456": second + 123_456_000,
        "1700000000123456789": second + 123_456_789,
        "1700000000.123456": second + 123_456_000,
        "1700000000123.5": second + 123_500_000,
        "1.7e9": second,
        "1.7e+18": second,
        "2023-11-14T22:13:20Z": second,
        "2023-11-14T22:13:20.123456789Z": second + 123_456_789,
        "2023-11-15T06:13:20.5+08:00": second + 500_000_000,
        "2023-11-14 16:43:20-0530": second,
        "2023-11-14 22:13:20.120": second + 120_000_000,
        "2023-11-14 22:13:20 UTC": second,
        "20231114T221320Z": second,
        "20231115T061320.5+0800": second + 500_000_000,
        "2023-11-14T22:13": second - 20 * 10**9,
        "2023-11-14": second - 80_000 * 10**9,
        "2023-11-14 23:13:20.5 +0100 UTC": second + 500_000_000,
        "/Date(1700000000123-0700)/": second + 123_000_000,
    }
    table = tabulate([{"Timestamp": text} for text in cases])
    assert table["time"].type == pa.timestamp("ns", "UTC")
    assert dict(zip(cases, table["time"].cast("int64").to_pylist(), strict=True)) == cases
    assert table["Timestamp"].to_pylist() == list(cases)


def test_without_a_usable_timestamp_the_time_is_the_ids(tabulate):
    wrong = [
        "soon",
        "2023-02-30",
        "2023-11-14T25:00",
        "9999-01-01",
        "nan",
        "9" * 30,
        "2023-11-14Tx",
    ]
    with pytest.warns(fanhub.TableWarning, match='in 7 rows, "Timestamp" .* "soon"'):
        table = tabulate([{"Timestamp": text} for text in [ABSENT, "", *wrong]])
    ms = [int(entry_id.partition("-")[0]) for entry_id in table["id"].to_pylist()]
    assert table["time"].cast("int64").to_pylist() == [each * 10**6 for each in ms]


def test_local_times_with_no_offset_are_a_doubt(tabulate):
    local = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=8)
    with pytest.warns(fanhub.TableWarning, match="as a local time would"):
        tabulate([{"Timestamp": f"{local:%F %T}"}])


def test_no_name_of_a_field_loses_its_value(tabulate):
    fields = {"topic": "a", "id": "b", "time": "c", "id_": "d", b"\xff": "e", "": "f", "x\0y": "g"}
    [row] = tabulate([fields]).to_pylist()
    assert re.fullmatch(r"\d+-0", row.pop("id"))
    assert isinstance(row.pop("time"), datetime.datetime)
    assert row == {"topic": "7", "DeviceId": 7, "": "f", "x\0y": "g", "\\xff": "e"} | {
        "topic_": "a",
        "id_": "b",
        "time_": "c",
        "id__": "d",
    }


@pytest.mark.needs_redis
def test_of_fields_with_one_name_the_last_counts(redis, hub):
    redis.client.execute_command("XADD", "DeviceData", "*", "DeviceId", 7, "v", "x", "v", 2)
    assert hub.history()["v"].to_pylist() == [2]


def test_fields_beyond_the_limit_share_a_column(tabulate):
    with pytest.warns(fanhub.TableWarning, match="more than 2000 fields"):
        table = tabulate([{f"f{n}": n for n in range(2001)}, {"f0": 1}])
    assert table.num_columns == 3 + 2000 + 1
    assert table["more_fields"].to_pylist() == ['{"f1999":"1999","f2000":"2000"}', None]


@pytest.mark.needs_redis
def test_numpy_and_pandas_scalars_publish_as_plain_values(redis, hub):
    cases = {
        "int": (np.int64(BIG), str(BIG)),
        "unsigned": (np.uint64(2**64 - 1), str(2**64 - 1)),
        "float": (np.float64(21.5), "21.5"),
        "float32": (np.float32(0.1), "0.1"),
        "floats": (np.array([0.1], "float32"), "[0.1]"),
        "str": (np.str_("007"), "007"),
        "bool": (np.False_, "False"),
        "NA": (pd.NA, ""),
        "NaT": (pd.NaT, ""),
        "numpy NaT": (np.datetime64("NaT", "s"), ""),
        "at": (pd.Timestamp(1, tz="UTC"), "1970-01-01T00:00:00.000000001+00:00"),
        "took": (pd.Timedelta("1500ms"), "1.5"),
        "numpy took": (np.timedelta64(1_500_000_000, "ns"), "1.5"),
    }
    hub.publish(np.int32(7), {name: value for name, (value, _) in cases.items()})
    hub.publish(8, pd.DataFrame({"Name": ["t"], "Value": [1.5]}).iloc[0])
    [(_, first), (_, second)] = redis.client.xrange("DeviceData")
    written = {name.decode(): value.decode() for name, value in first.items()}
    assert written == {"DeviceId": "7"} | {name: text for name, (_, text) in cases.items()}
    assert second == {b"DeviceId": b"8", b"Name": b"t", b"Value": b"1.5"}
