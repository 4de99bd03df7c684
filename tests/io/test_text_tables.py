"""Text tables give the values of a clean file, or a message that names the line."""

import re

import numpy as np
import pytest
from openpyxl import Workbook

from subnyq.io.arrays import read_content, read_dense

VALUES = np.random.default_rng(0).normal(300, 900, 16).round(2)
CELLS = [str(value) for value in VALUES]
COMMAS = [cell.replace(".", ",") for cell in CELLS]


def format_rows(pattern, cells=CELLS):
    return "".join(pattern.format(cell, index) for index, cell in enumerate(cells))


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8", column=""):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_dense(f"{tmp_path / 't.csv'}{column}").squeeze()

    return read_text


DIALECTS = {
    "column": format_rows("{0}\n"),
    "row": ",".join(CELLS),
    "row with a label": "voltage;" + ";".join(COMMAS),
    "row of tabs": "\t".join(CELLS) + "\t\n",
    "windows": format_rows("{0}\r\n") + "\x1a",
    "old mac": format_rows("{0}\r"),
    "blank lines": "\n\n" + format_rows("{0}\n\n"),
    "title and header": "Run 3 of 2024-03-10\n\nvoltage\n" + format_rows("{0}\n"),
    "comments": "# gain 20\n% range 5\n" + format_rows("{0}\n"),
    "decimal commas": format_rows("{0}\n", COMMAS),
    "quoted decimal commas": "n,U\n" + format_rows('{1},"{0}"\n', COMMAS),
    "quoted labels": format_rows('"a, {1}",{0}\n'),
    "dotted dates": "date,U\n-,-\n" + format_rows("10.03.2024,{0}\n"),
    "semicolons": "sep=;\nNr;U\n" + format_rows("{1};{0}\n", COMMAS),
    "empty spreadsheet rows": "Nr;U\n;\n" + format_rows("{1};{0}\n") + ";\n;\n",
    "pandas": ",0\n" + format_rows("{1},{0}\n"),
    "padded": format_rows("  {1:>3}   {0:>10}\n"),
    "bars": format_rows("{1} | {0}\n"),
    "times": "t,U\n(s),(V)\n" + format_rows("{1}.5e-3,{0}\n"),
    "dates": format_rows("2024-03-10 10:00:{1:02},{0}\n"),
    "units with a dash": "n,U\n-,V\n" + format_rows("{1},{0}\n"),
    "a unit in each row": format_rows("{0} V\n"),
    "summary row": "n,U\n" + format_rows("{1},{0}\n") + "Total,5\n",
    "footer": format_rows("{1}\t{0}\n") + ">>>>>End of 16 samples<<<<<\n",
    "rounded times": "".join(f"{index // 2},{cell}\n" for index, cell in enumerate(CELLS)),
    "times in a row": format_rows("{1}e-3,") + "\n" + format_rows("{0},"),
    "repeated header": "t,U\n" + format_rows("{1},{0}\n").replace("\n8,", "\nt,U\n8,"),
    "typeset minus": format_rows("{0}\n").replace("-", "−"),
    "exponents": format_rows("{0:+.6E}\n", VALUES),
    "english thousands": format_rows("{1}\t{0:,.2f}\n", VALUES),
    "german thousands": format_rows("{1};{0:,.2f}\n", VALUES).translate(str.maketrans(",.", ".,")),
    "french thousands": format_rows("{1};{0:,.2f}\n", VALUES).translate(
        str.maketrans(",.", "\u202f,")
    ),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_dialects_give_the_same_values(read_text, text):
    np.testing.assert_array_equal(read_text(text), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_encodings(read_text, encoding):
    np.testing.assert_array_equal(
        read_text("U (µV)\r\n" + format_rows("{0}\r\n"), encoding), VALUES
    )


@pytest.mark.parametrize("last", [0, 35, 300, 1234.5])
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_one_column_with_thousands_separators(read_text, last, marks):
    text = format_rows("{0:,.2f}\n", [*VALUES, last]).translate(str.maketrans(",.", marks))
    np.testing.assert_array_equal(read_text(text), [*VALUES, last])


@pytest.mark.parametrize("last", [0, 35, 300, 234.5])
def test_index_column_is_not_taken_for_thousands(read_text, last):
    values = [413.16, 520.5, 388.25, 701.75, last]
    text = "".join(f"{index},{value}\n" for index, value in enumerate(values, start=1))
    np.testing.assert_array_equal(read_text(text), values)


def test_points_beside_semicolons_are_decimal_with_a_notice(read_text, caplog):
    caplog.set_level("INFO")
    np.testing.assert_array_equal(
        read_text("0;12.063\n1;3.500\n2;7.125\n3;1.000\n"), [12.063, 3.5, 7.125, 1]
    )
    assert "12.063 is taken as a decimal point" in caplog.text


def test_byte_order_mark_does_not_hide_the_first_value(read_text):
    np.testing.assert_array_equal(read_text(format_rows("{0}\n"), "utf-8-sig"), VALUES)


def test_a_matrix_with_numbered_rows_and_columns(read_text, rng):
    matrix = rng.integers(0, 2, (6, 9))
    lines = [",".join(map(str, [index, *row])) for index, row in enumerate(matrix)]
    np.testing.assert_array_equal(read_text("\n".join([",0,1,2,3,4,5,6,7,8", *lines])), matrix)


def test_two_binary_columns_are_not_decimals(read_text):
    np.testing.assert_array_equal(read_text("1,0\n0,0\n1,1\n"), [[1, 0], [0, 0], [1, 1]])


def test_trailing_comma_after_three_decimals(read_text):
    np.testing.assert_array_equal(read_text("156.282,\n116.738,\n"), [156.282, 116.738])


def test_complex_cells(read_text):
    np.testing.assert_array_equal(read_text("1+2i\n(3-0.5j)\n4\n"), [1 + 2j, 3 - 0.5j, 4])


def test_column_selection_by_name_or_position(read_text):
    text = format_rows("7,{0}\n")
    np.testing.assert_array_equal(read_text("dark,Lit\n" + text, column=":lit"), VALUES)
    np.testing.assert_array_equal(read_text(text, column=":2"), VALUES)
    with pytest.raises(ValueError, match=r"no single column 'U'; it has dark .column 1., Lit"):
        read_text("dark,Lit\n" + text, column=":U")


@pytest.mark.parametrize("index", [0, 7, 15])
@pytest.mark.parametrize(
    "cell", ["NaN", "inf", "n/a", "#DIV/0!", "1.2.3", "12O5", "(1.5)", "1e999"]
)
@pytest.mark.parametrize("pattern", ["{0}\n", "{1},{0}\n"])
def test_invalid_cell_error_names_its_line(read_text, pattern, cell, index):
    cells = [*CELLS[:index], cell, *CELLS[index + 1 :]]
    with pytest.raises(ValueError, match=rf"line {index + 3}\b.*{re.escape(cell)}"):
        read_text("Title\n\n" + format_rows(pattern, cells))


@pytest.mark.parametrize("index", [0, 7, 15])
def test_an_empty_cell_is_never_skipped(read_text, index):
    with pytest.raises(ValueError, match=rf"line {index + 2}\b"):
        read_text("n,U\n" + format_rows("{1},{0}\n", [*CELLS[:index], "", *CELLS[index + 1 :]]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0;12.063\n1;950\n2;1.204\n3;88\n", "line 1: the point in '12.063' may mark decimals or"),
        ('0,"12,063"\n1,950\n2,"1,204"\n3,88\n', "line 1: the comma in '12,063' may mark"),
        ('a,88\nb,"12,063"\nc,950\nd,77\n', "line 2: the comma in '12,063' may mark"),
        ("n,U\nabout 0,1.5\n1,2.5\n2,3.5\n", "line 2, cell 1: 'about 0'"),
        ("10:00:01,\n10:00:02,2.5\n10:00:03,1.5\n", "line 1, cell 2: ''"),
        ("12,53\n48,71\n33,25\n", "line 1: '12,53' may be one number with a decimal comma or two"),
        (format_rows("{0} mV\n") + "1.2 V\n", "differs .* units"),
        (format_rows("{1},{0}\n") + "16,12,5\n17,1.5\n", "line 17, '16,12,5', differs"),
        (format_rows("{1},{0}V\n"), "line 1, cell 2: '413.16V'"),
        (format_rows("{0}\n") + "overload\n", "line 17, cell 1: 'overload'"),
        ("n,U\n" + format_rows("{1},\n"), "line 2, cell 2: '' is not"),
        ("voltage\n", "holds no numbers"),
        ("\x89\0\0\0\1\2\3\4\0\5", "not a text table"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected(read_text, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_text(text)


def format_beside(metadata, pattern, filler):
    """Return rows whose first cells hold `metadata`, and then `filler`."""
    lines = format_rows(pattern).splitlines()
    prefixes = metadata + [filler] * (len(lines) - len(metadata))
    return "".join(f"{prefix},{line}\r\n" for prefix, line in zip(prefixes, lines, strict=True))


LVM_HEADER = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nDate\t2024/03/10\n***End_of_Header***\t\n\t\n"
)
LVM_SEGMENT = (
    "Channels\t1\t\nSamples\t1\t\nX0\t0,0E+0\t\nDelta_X\t1,0\t\n***End_of_Header***\t\t\n"
    "X_Value\tVoltage\tComment\n"
)
# The text, and the name and position of the column that holds VALUES.
INSTRUMENTS = {
    "rigol sequence": (
        "X,CH1,Start,Increment,\nSequence,Volt,-2e-01,1e-03,\n" + format_rows("{1},{0},\n"),
        "CH1",
        2,
    ),
    "rigol seconds": (
        '"X","CH 1 (V)",\n"Second","Volt",\n' + format_rows("{1}e-6,{0},\n"),
        "ch1",
        2,
    ),
    "rigol without times": (
        "CH1,Start,Increment,\nVolt,-2e-01,1e-03\n" + format_rows("{0},\n"),
        "CH1",
        1,
    ),
    "rigol with empty times": ("X,CH1,\n,Volt,\n" + format_rows(",{0},\n"), "CH1", 2),
    "tektronix tds": (
        format_beside(
            [
                "Record Length,1.6e+01,",
                "Sample Interval,1e-3,",
                "Trigger Point,8,",
                ",,",
                "Source,CH1,",
            ],
            "{1}e-3,   {0},\n",
            ",,",
        ),
        "5",
        5,
    ),
    "tektronix dpo": (
        format_beside(
            ['"Record Length",16,"Points"', '"Sample Interval",1e-3,s'], "{1}e-3,{0}\n", '"","",'
        ),
        "5",
        5,
    ),
    "tektronix mso": (
        "Model,MSO54\nFirmware,1.8\n\nRecord Length,16\nLabel,\nTIME,CH1\n"
        + format_rows("{1}e-3,{0}\n"),
        "CH1",
        2,
    ),
    "keysight": ("x-axis,1\nsecond,Volt\n" + format_rows("+{1}.0E-03,{0:+.5E}\n", VALUES), "1", 2),
    "keysight with unsampled ends": (
        "x-axis,1\nsecond,Volt\n-1.0E-03,\n" + format_rows("+{1}.0E-03,{0}\n") + "+16.0E-03,\n",
        "1",
        2,
    ),
    "keysight infiniium": (
        "Revision:,0\nPoints:,16\nXInc:,1e-3\nData:,\n" + format_rows("{1}e-3,{0}\n"),
        "2",
        2,
    ),
    "siglent": (
        "Record Length,Analog:16\nHorizontal Scale,0.0005\nSource,CH1\nSecond,Value\n"
        + format_rows("{1}e-3,{0}\n"),
        "CH1",
        2,
    ),
    "siglent beside": (
        "Record Length,Analog:16,,Source,CH1\nSample Interval,CH1:1e-3,,Second,Volt\n"
        + format_beside(["Vertical Scale,0.5,"], "{1}e-3,{0}\n", ",,"),
        "CH1",
        5,
    ),
    "lecroy": (
        "LECROYWR104,5213,Waveform\nSegments,1,SegmentSize,16\n"
        "Segment,TrigTime,TimeSinceSegment1\n#1,07-Mar-2024 07:39:21,0\nTime,Ampl\n"
        + format_rows("{1}e-9,{0}\n"),
        "Ampl",
        2,
    ),
    "lecroy with spaces": (
        "LECROYWR104 5213 Waveform\nSegments 1 Size 16\n#1 07-Mar-2024 07:39:21 0\nTime Ampl\n"
        + format_rows("{1}e-9 {0}\n"),
        "Ampl",
        2,
    ),
    "picoscope": (
        "Zeit;Kanal A\n(ms);(mV)\n\n" + format_rows("{1},500;{0}\n", COMMAS),
        "Kanal A",
        2,
    ),
    "yokogawa": (
        '"Header Size",15\n"TraceName","CH1",\n"HResolution",1e-3,\n"HOffset",-5e-3,\n'
        + format_rows(",{0},\n"),
        "CH1",
        2,
    ),
    "labview": (
        LVM_HEADER
        + LVM_SEGMENT
        + format_rows("{1},000\t{0}\n", COMMAS).replace("\n", "\tfirst run\n", 1),
        "Voltage",
        2,
    ),
    "labview without times": (
        LVM_HEADER + LVM_SEGMENT + format_rows("\t{0}\n", COMMAS),
        "Voltage",
        2,
    ),
    "labview segments": (
        LVM_HEADER + format_rows(LVM_SEGMENT + "0,000\t{0}\n\t\n", COMMAS),
        "Voltage",
        2,
    ),
    "commented header": (
        "% Moku:Go\n% Time (s), Input 1 (V)\n" + format_rows("{1}e-3, {0}\n"),
        "Input 1",
        2,
    ),
    "power meter": (
        "PM100D SN:123\n" + format_rows("10.03.2024 10:00:{1:02},120\t{0}\tW\n", COMMAS),
        "2",
        2,
    ),
}


@pytest.mark.parametrize(("text", "name", "position"), INSTRUMENTS.values(), ids=INSTRUMENTS)
def test_instrument_exports(read_text, text, name, position):
    for selector in ("", f":{name}", f":{position}"):
        np.testing.assert_array_equal(read_text(text, column=selector), VALUES)


def test_every_channel_is_kept_and_named(tmp_path):
    (path := tmp_path / "t.csv").write_text("TIME,CH1,CH2\ns,V,V\n" + format_rows("{1}e-3,{0},7\n"))
    table = read_content(path)
    assert (table.names, table.is_index) == (["CH1", "CH2"], False)
    np.testing.assert_array_equal(table.values, np.c_[VALUES, np.full(16, 7)])
    assert read_content(f"{path}:CH2,2").names == ["CH2", "CH1"]
    assert read_content(f"{path}:time").is_index


def test_time_stamps_with_jitter_are_an_index(tmp_path, rng):
    np.savetxt(path := tmp_path / "t.csv", np.cumsum(rng.uniform(1, 2, 16)))
    assert read_content(path).is_index


@pytest.mark.parametrize("cell", ["", "∞"])
def test_invalid_cells_matter_only_in_selected_columns(read_text, cell):
    text = (
        "n,A,B\n"
        + format_rows("{1},{0},5\n", CELLS[:4])
        + format_rows(f"9,{{0}},{cell}\n", CELLS[4:])
    )
    np.testing.assert_array_equal(read_text(text, column=":A"), VALUES)
    with pytest.raises(ValueError, match="line 6, cell 3"):
        read_text(text)


def test_skipped_lines_are_reported(tmp_path):
    (path := tmp_path / "t.csv").write_text("l2.5\n1.5\n\n2.5\nend of run\n")
    assert read_content(path).warnings == [
        "line 1, 'l2.5', was taken for a header",
        "line 5, 'end of run', was taken for a footer",
        "line 3 is blank",
    ]


def test_workbook_sheets_and_columns(tmp_path):
    workbook, path, values = Workbook(), tmp_path / "a.xlsx", [12.063, 950, 1.204, -88]
    workbook.active["A1"] = "Notes only"
    sheet = workbook.create_sheet("Run 1")
    for row in (
        ["Bench\tB"],
        [],
        [None, "n", "U (V)"],
        *([None, *pair] for pair in enumerate(values)),
    ):
        sheet.append(row)
    workbook.save(path)
    for selector in ("", ":U", ":3", ":Run 1", ":Run 1!U", ":all"):
        np.testing.assert_array_equal(read_dense(f"{path}{selector}").squeeze(), values)
    workbook.create_sheet("Run 2").append([1, 2])
    workbook.save(path)
    with pytest.raises(ValueError, match="several sheets: Run 1, Run 2"):
        read_dense(path)


@pytest.mark.parametrize("name", ["a.xls", "a.mat"])
def test_text_with_the_suffix_of_a_binary_format(tmp_path, name):
    (tmp_path / name).write_text(format_rows("{1}\t{0}\n"))
    np.testing.assert_array_equal(read_dense(tmp_path / name).squeeze(), VALUES)
