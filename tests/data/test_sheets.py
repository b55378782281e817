import contextlib
import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lct_tf import InputError
from tests.data.samples import IMAGES, assert_holds, load, names_of, save_pictures

FILES = ["1.png", "2.png", "10.png"]
CLEAN = "file,label\n1.png,cat\n2.png,chién\n10.png,cat\n"


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets") / "pictures"
    save_pictures(folder, FILES)
    return folder


def read(folder, content, **settings):
    sheet = folder.parent / "sheet.csv"
    sheet.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(folder, labels=sheet, **settings)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


TABLE = [["Study"], [], [None, "Image ID", "Class"], [None, 2, "chién"], [None, 10.0, "cat"]]
TABLE.append([None, "1", "cat"])

WAYS = {
    "clean": CLEAN,
    "another order": "file,label\n2.png,chién\n10.png,cat\n1.png,cat",
    "sorted by label": "label,file\ncat,10.png\ncat,1.png\nchién,2.png\n",
    "no extensions": CLEAN.replace(".png", ""),
    "other extensions": CLEAN.replace(".png", ".JPG"),
    "padded ids": "id,label\n001,cat\n002,chién\n010,cat\n",
    "ids as floats": CLEAN.replace(".png", ".0"),
    "forced text": 'id,label\n"=""1""",cat\n\'2,chién\n="10",cat\n',
    "windows paths": CLEAN.replace("\n", "\nC:\\scans\\").removesuffix("C:\\scans\\"),
    "semicolons": CLEAN.replace(",", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , \xa0"),
    "quotes": '"file","label"\n"1.png","cat"\n"2.png", "chién"\n"10.png","cat"\n',
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Our study, 2025\nFile:,labels.csv\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "Cat beside cat": CLEAN.replace("10.png,cat", "10.png,Cat "),
    "repeated rows and header": CLEAN + CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "a title and no header": "Labels\n" + CLEAN.partition("\n")[2],
    "another language": CLEAN.replace("file,label", "Datei,Klasse"),
    "row numbers": ",id,File Name,Label\n0,1,2.png,chién\n1,2,10.png,cat\n2,10,1.png,cat\n",
    "row numbers as id": "id,X-ray,label\n1,2.png,chién\n2,10.png,cat\n10,1.png,cat\n",
    "unheaded row numbers": ",Bild,Klasse\n1,2.png,chién\n2,10.png,cat\n10,1.png,cat\n",
    "notes": 'file,label,note\n1.png,cat,"two\nlines, at least"\n2.png,chién\n10.png,cat,\n',
    "one-hot": "image,cat,chién\n1,1.0,0.0\n2,0.0,1.0\n10,1.0,0.0\n",
    "a blank last heading": "file,label,\n1.png,cat,checked\n2.png,chién,\n10.png,cat,ask\n",
    "labels under a blank heading": "age,file,\n,1.png,cat\n,2.png,chién\n,10.png,cat\n",
    "a list with spaces": "# Made by hand\n1.png cat\n2.png  chién\n10.png cat\n",
    "a list with spaces and a header": "label file\ncat 1.png\nchién 2.png\ncat 10.png\n",
    "Label Studio": "id,image,choice\n1,/data/upload/3/0a1b2c3d-10.png,cat\n"
    "2,/data/upload/3/ffee0011-1.png,cat\n10,/data/local-files/?d=pictures%2F2.png,chién\n",
    "signed URLs": "id,url,label\n1,https://example.org/10.png?sig=a/b,cat\n"
    "2,https://example.org/1.png?sig=c,cat\n10,https://example.org/%32.png?sig=d,chién\n",
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "xlsx": workbook(Notes=[["Read me", "first"]], Labels=TABLE),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_usual_way_of_saving_reads_alike(pictures, way):
    dataset = read(pictures, WAYS[way])
    assert_holds(dataset, IMAGES[:3], [0, 1, 0])
    assert (dataset.class_names, dataset.skipped) == (["cat", "chién"], [])


@given(
    st.lists(st.text("xy,;\t\"'=<é猫 ", max_size=6), min_size=2, max_size=2),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    st.permutations(range(3)),
)
def test_what_pythons_writer_saves_is_read_back(pictures, odd, delimiter, quoting, encoding, order):
    labels = [f"a{odd[0]}z", f"b{odd[1]}z", "c"]
    text = io.StringIO()
    rows = [("file", "label"), *((FILES[n], labels[n]) for n in order)]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    dataset = read(pictures, text.getvalue().encode(encoding))
    assert names_of(dataset, "labels") == [" ".join(label.split()) for label in labels]


@pytest.mark.parametrize("way", ["clean", "xlsx"])
@given(st.floats(0, 1), st.binary(max_size=8))
def test_a_damaged_sheet_never_crashes_or_loses_a_file_silently(pictures, way, place, noise):
    content = WAYS[way] if way == "xlsx" else WAYS[way].encode()
    cut = int(place * len(content))
    with contextlib.suppress(InputError):
        dataset = read(pictures, content[:cut] + noise + content[cut + 2 :])
        assert len(dataset.labels) + len({file for file, _ in dataset.skipped} & set(FILES)) == 3


def test_each_misfit_is_named(tmp_path):
    save_pictures(tmp_path / "p", [f"{name}.png" for name in "abcdef"])
    (tmp_path / "p/g.jpg").write_bytes(bytes(500))
    rows = "file,label\na,cat\nb,dog\nc,cat\nc,dog\nd,N/A\ng,cat\nz,dog\nf,dog\n"
    dataset = read(tmp_path / "p", rows)
    assert_holds(dataset, IMAGES[[0, 1, 5]], [0, 1, 1])
    assert dict(dataset.skipped) == {
        "c.png": "two labels in rows 4 and 5: 'cat' and 'dog'",
        "d.png": "no label in row 6",
        "e.png": "no row in the spreadsheet",
        "g.jpg": "not a kind of image that can be read; "
        "if another program opens it, save it as PNG",
        "z": "no such image for row 8",
    }


def test_a_first_row_without_a_file_is_not_taken_for_a_header(pictures):
    dataset = read(pictures, "7,cat\n1,cat\n2,dog\n10,cat\n")
    assert dict(dataset.skipped) == {"7": "no such image for row 1"}


def test_sites_patients_and_splits_by_usual_or_given_headings(pictures):
    rows = "1,x,North,p1,Train\n2,y,north ,p2,VAL\n10,x,South,P1,\n"
    usual = read(pictures, "Image,Diagnosis,Hospital,Patient ID,Set\n" + rows)
    roles = "file", "label", "client", "patient", "split"
    given = read(
        pictures,
        "A,B,C,D,E\n" + rows,
        **{f"{r}_column": c for r, c in zip(roles, "abcde", strict=True)},
    )
    for dataset in usual, given:
        assert dataset.clients.tolist() == [0, 0, 1]
        assert dataset.patients.tolist() == [0, 1, 0]
        assert dataset.splits.tolist() == [0, 1, -1]


def test_one_name_in_two_folders_needs_its_folder_or_a_cell_that_names_it(tmp_path):
    save_pictures(tmp_path / "p", ["north/1.png", "south/1.png"])
    for rows in "file,label\nsouth/1,b\nnorth/1,a", "file,label,site\n1,b,south\n1,a,north":
        assert_holds(read(tmp_path / "p", rows), IMAGES[:2], [0, 1])
    with pytest.raises(InputError, match=r"could be 'north/1\.png' or 'south/1\.png'"):
        read(tmp_path / "p", "file,label\n1,a\n1,b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column of file names"),
        ("id,name,label\n1,2,a\n2,10,b\n10,1,a", "'id', 'name' both name files"),
        ("file,was,label\n1.png,2.png,a\n2.png,1.png,b", "'file', 'was' both name files"),
        ("id,image,label\n1,x.png,a\n2,y.png,b\n10,z.png,a", "'id', 'image' both name files"),
        ("image_id,name,label\n1,2,a\n2,10,b\n10,1,a", "'image_id', 'name' both name files"),
        ("file,age,\n1,40,cat\n2,50,dog", "--label_column=3"),
        ("file,usage\n1,train\n2,test", "Which column"),
        ("1.png golden retriever\n2.png cat", "--label_column=2"),
        ("file,label\n1,a\n2,b\n10,a+b", "multi-label"),
        ("file,age,sex\n1,40,f\n2,50,m", "--label_column=sex"),
        ("file,class,diagnosis\n1,a,b\n2,b,a", "--label_column=diagnosis"),
        ("file,label,label\n1,a,b\n2,b,a", "--label_column=label'"),
        ("file,label\n1,cat\n2,cat|dog", "multi-label"),
        ('file,label\n1,cat\n2,dog\n10,"cat, dog"', "multi-label"),
        ("file,cat,dog\n1,1,0\n2,1,1", "multi-label"),
        ("file,label\n1,cat\n2,dog, small", "row 3: 3 cells under 2 headings"),
        ('file,label\n1,"cat\n2,dog\n10,cat\n', "row 2.*quote left open"),
        ("file,label,split\n1,cat,train\n2,dog,fold 2", "the splits 'fold 2'"),
        ("file,label\nx.png,cat\ny.png,dog", "no images that can be used.*'x.png'"),
        (workbook(One=TABLE, Two=TABLE), "--sheet=Two"),
        (b"\xd0\xcf\x11\xe0 and so on", "Save it as xlsx or CSV"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "binary",
)
def test_an_ambiguous_sheet_is_refused_with_the_cause(pictures, content, message):
    with pytest.raises(InputError, match=message):
        read(pictures, content)


def test_a_row_does_not_take_another_sites_file(tmp_path):
    save_pictures(tmp_path / "p", ["north/1.png", "north/2.png", "south/1.png"])
    dataset = read(tmp_path / "p", "file,label,site\n1,a,north\n1,b,south\n2,b,south")
    assert_holds(dataset, IMAGES[[0, 2]], [0, 1])
    assert sorted(dict(dataset.skipped)) == ["2", "north/2.png"]


def test_merged_cells_count_in_every_row_and_side_notes_in_none(pictures):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in ["file", "label", "Pat. ID"], [1, "+", "p1"], [2, "-"], [10, "+", "p2", None, "ask"]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(content)
    dataset = read(pictures, content.getvalue())
    assert (dataset.patients.tolist(), names_of(dataset, "labels")) == ([0, 0, 1], ["+", "-", "+"])


def test_a_blank_split_comes_from_the_folder_and_an_unknown_patient_is_nobody(tmp_path):
    save_pictures(tmp_path / "p", ["test/1.png", "train/2.png", "train/3.png"])
    dataset = read(tmp_path / "p", "file,label,split,patient\n1,a,,unknown\n2,b,,p\n3,a,val,q")
    assert (dataset.splits.tolist(), dataset.patients.tolist()) == ([2, 0, 1], [-1, 0, 1])
    assert any("1 of 3 images have no patient" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", "кошка собака"),
        ("koi8-r", "кошка собака"),
        ("shift_jis", "正常 肺炎"),
        ("shift_jis", "猫 犬"),
        ("gbk", "猫 狗"),
        ("gbk", "良性 恶性"),
        ("cp1252", "größe klein"),
        ("cp1252", "niño señal"),
        ("cp1252", "naïve città"),
        ("cp1252", "mélanome nævus"),
        ("cp1252", "pêche poire"),
        ("cp1252", "blå röd"),
        ("cp1252", "piñón nuez"),
    ],
)
def test_the_encoding_is_detected_and_announced(pictures, encoding, labels):
    one, other = labels.split()
    content = f"file,label\r\n1.png,{one}\r\n2.png,{other}\r\n10.png,{one}\r\n".encode(encoding)
    dataset = read(pictures, content)
    assert names_of(dataset, "labels") == [one, other, one]
    assert any("--encoding" in note for note in dataset.notes)


def test_a_given_encoding_is_used_or_refused(pictures):
    content = "file,label\n1,ねこ\n2,りんご".encode("shift_jis")
    assert read(pictures, content, encoding="shift_jis").class_names == ["ねこ", "りんご"]
    for encoding, message in ("utf-8", "does not fit"), ("hex", "not a text encoding"):
        with pytest.raises(InputError, match=message):
            read(pictures, content, encoding=encoding)


@pytest.mark.parametrize("place", [0, 350, 700])
@pytest.mark.parametrize("header", [",X_ray_image_name,Label", ",Bild,Klasse"])
def test_the_rows_of_the_files_may_lie_anywhere_in_a_long_sheet(pictures, header, place):
    rows = [f"absent{n}.png,cat" for n in range(700)]
    rows[place:place] = "10.png,cat", "2.png,dog", "1.png,cat"
    dataset = read(pictures, "\n".join([header, *(f"{n},{row}" for n, row in enumerate(rows))]))
    assert_holds(dataset, IMAGES[:3], [0, 1, 0])
    assert dataset.skipped_counts == {"no such image": 700}


def test_a_list_may_have_spaces_in_names_and_several_columns(tmp_path):
    save_pictures(tmp_path / "p", ["a cat.png", "a dog.png"])
    dataset = read(tmp_path / "p", "a dog.png 7 dog\na cat.png 9 cat\n", label_column="3")
    assert names_of(dataset, "labels") == ["cat", "dog"]


@pytest.mark.parametrize("row", ["{n}/x.png", "scans/{n}/x", "C:/data/scans/{n}/x.png", "x,{n}"])
def test_many_files_of_one_name_are_told_apart_by_their_folders(tmp_path, row):
    save_pictures(tmp_path / "p", [f"scans/s{n}/x.png" for n in range(8)])
    rows = [f"{n % 3}," + row.format(n=f"s{n}") for n in reversed(range(8))]
    dataset = read(tmp_path / "p", "\n".join(["label,file,site", *rows]))
    assert_holds(dataset, IMAGES[:8], [n % 3 for n in range(8)])
