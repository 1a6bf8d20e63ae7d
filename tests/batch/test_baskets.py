"""Baskets in each form that people hold them in are read right, or refused with the cause."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowminer
from flowminer.formats.baskets.lines import rows_of, split_unquoted

MILK, BREAD, TEA = "oat milk", "sour bread", "mint tea"
SHOP = [[MILK, BREAD], [MILK, BREAD, "figs"], [MILK], [TEA], [TEA, "figs"]]
ITEMS = [MILK, BREAD, TEA, "figs"]
FLAGS = np.array([[item in basket for item in ITEMS] for basket in SHOP])
NUMBERED = [[ITEMS.index(item) for item in basket] for basket in SHOP]
LINES = [(101 + order, item) for order, basket in enumerate(SHOP) for item in basket]
CATALOGUE = [[f"fresh {n} jar", f"fresh {n + 1} jar"] for n in range(30)]
ORDERS = pd.DataFrame(LINES, columns=["order_id", "product"])


def counted(baskets):
    sets = (sorted(set(map(str, basket))) for basket in baskets)
    return len(baskets), Counter(part for s in sets for n in range(len(s)) for part in itertools.combinations(s, n + 1))


def mined(source, **keywords):
    found = flowminer.mine(source, kind="frequent", min_count=1, baskets=True, **keywords)
    return found.total, {tuple(each.pattern): each.count for each in found}


def text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def padded(filler, baskets=SHOP):
    return [[*basket, filler, filler][:3] for basket in baskets]


@pytest.fixture
def file(tmp_path):
    def write(content, name="baskets"):
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return write


FILES = {
    **{f"separated by {mark!r}": text(SHOP, mark) for mark in (",", ", ", ";", " ; ", "\t", "|")},
    "quoted": text([[f'"{item}"' for item in basket] for basket in SHOP]),
    "quoted, with spaces between": text([[f'"{item}"' for item in basket] for basket in SHOP], " "),
    "from a spreadsheet": "\ufeffsep=;\r\n" + text([*padded(""), [" "] * 3], ";").replace("\n", "\r\n"),
    "padded with a word": text(padded("NA")),
    "numbered columns": text([["Item 1", "Item 2", "Item 3"], *padded("")]),
    "numbered columns after an id": text([["TID", "item1", "item2", "item3"], *([7, *row] for row in padded(""))]),
    "a padded frame": pd.DataFrame(padded(None)).to_csv(),
    "one-hot": text([ITEMS, *FLAGS.astype(int)]),
    "one-hot with an index": pd.DataFrame(FLAGS, columns=ITEMS).to_csv(),
    "quantities": text([ITEMS, *FLAGS * 3], ";"),
    "ticks": text([["who", *ITEMS], *([f"p{n}", *np.where(row, "t", "")] for n, row in enumerate(FLAGS))]),
    "one-hot under a title": text([["Sales", "", "", ""], [], ITEMS, *FLAGS.astype(int)]),
    "order lines": ORDERS.to_csv(index=False),
    "titles and a total": f"Sales\nFrom,May\norder,item,n\n{text((*x, 1) for x in LINES)}Total,,9\n",
    "a no-break space": text(SHOP).replace(" ", "\xa0", 1),
    "unsorted order lines": text(
        [["Qty", "Description", "InvoiceNo"], *((1, i, o) for o, i in LINES[::2] + LINES[1::2])]
    ),
    "a cell of items": pd.DataFrame({"TID": range(5), "Items": map(", ".join, SHOP)}).to_csv(index=False),
    "items after an id": text([["TID", "Items"], *([f"T{n}", *basket] for n, basket in enumerate(SHOP))]),
}


@pytest.mark.parametrize("name", FILES)
def test_files(name, file, caplog):
    assert mined(file(FILES[name])) == counted(SHOP)
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        ("\ufeffa b\r\n\r\n \tcafé\ta  a \nb", [["a", "b"], ["café", "a"], ["b"]]),
        ("1 2\t3\n2 3\t\n", [[1, 2, 3], [2, 3]]),
        ('12" 7"\n"a" b\n', [['12"', '7"'], ['"a"', "b"]]),
        ("0,1,2\n1,2\n3,4,5\n", [[0, 1, 2], [1, 2], [3, 4, 5]]),
        ("1,2,3\n1,2,\n", [[1, 2, 3], [1, 2]]),
        ("7,8.0\n8,\n", [[7, 8], [8]]),
        ("item1,item2\nitem2,item3\n", [["item1", "item2"], ["item2", "item3"]]),
        ("a,b\nx,y\nt,n\n", ["ab", "xy", "tn"]),
        ("EU,NA\nNA,APAC\n", [["EU", "NA"], ["NA", "APAC"]]),
        ('"salt, fine",12" pizza\n"a ""b""",c\n', [["salt, fine", '12" pizza'], ['a "b"', "c"]]),
        (text(CATALOGUE), CATALOGUE),
        ("", []),
    ],
)
def test_items_that_look_like_something_else(content, baskets, file):
    assert mined(file(content)) == counted(baskets)


def test_a_doubtful_separator_is_told_and_can_be_given(file, caplog):
    for baskets, mark, used in (
        ([["milk 1,5%", "figs"], ["figs", "milk 1,5%"], ["tea", "milk 1,5%"]], ";", "semicolon"),
        ([["a", "b"]] * 20 + [["a", "1,000"]], " ", "space"),
        ([[f"{a},x", f"{b},y", f"{c},z"] for a, b, c in itertools.product("abcd", repeat=3)], " ", "space"),
    ):
        path = file(text(baskets, mark))
        assert mined(path) == counted(baskets)
        assert f"read with --separator {used}" in caplog.text and "--separator comma" in caplog.text
        caplog.clear()
        assert mined(path, separator=used) == counted(baskets)
        assert not caplog.text


@pytest.mark.parametrize(
    ("line", "rest"),
    [
        ("```csv", text(SHOP) + "```\n"),
        ("# the baskets of March", text(SHOP)),
        ("The baskets of March", text(SHOP)),
        ("Baskets:", "a b\nb c\n"),
        ("@CONVERTED_FROM_TEXT", "1 2\n2 3\n"),
        ("March 2026", "1 2\n2 3\n1 3\n"),
        ("My baskets", "\na b\nb c\na c\nc d\n"),
    ],
)
def test_a_line_that_looks_like_no_basket_is_named(line, rest, file, caplog):
    mined(file(f"{line}\n{rest}"))
    assert f"the line {line} counts as a basket" in caplog.text


def test_named_columns_and_orders_that_span_blocks_and_files(file, tmp_path, small_blocks):
    lines = [(f"m{copy}", order, item) for order, item in LINES for copy in range(60)]
    file(text([("Member", "Day", "What"), *lines[::2]]), "a.csv")
    file(text([("What", "Member", "Day"), *((item, *key) for *key, item in lines[1::2])], ";"), "b.csv")
    assert mined(tmp_path, basket_columns="member,day,what") == counted(SHOP * 60)
    assert mined(file(text(LINES)), basket_columns=(1, 2)) == counted(SHOP)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(LINES), "an order and an item on each line.*--basket-columns"),
        (text([("customer", "date", "item"), (1, 2, "figs")]), "columns customer, date, item.*--basket-columns"),
        ('a,b\n"c,d\ne,f\n', 'quotes do not pair up in the line "c,d'),
        ('["a", "b"]\n["a"]\n', "lists in brackets"),
        ("order,item\n1,a\n1,salt, fine\n", "this row has 3: 1, salt, fine"),
        ("order,item\n1,a\n1,b\n,c\n", "names no order"),
        ("order,what\n1,a\n1,b\n", "columns order, what.*--basket-columns"),
        ("a,b,note\n1,0,late\n0,1,\n", "one-hot table, but 'late' in the column note"),
        ("1 0 1\n0 1 1\n", "one-hot, but has no header"),
        ("PAR1\0\0", "is Parquet"),
    ],
)
def test_files_that_are_refused(content, cause, file):
    with pytest.raises(flowminer.InputError, match=f"baskets: .*{cause}"):
        mined(file(content))


@given(st.lists(st.sampled_from(["a", "b", "\0", "x" * 7, "x" * 15, " ", ",", "\t", "\n"]), max_size=200).map("".join))
def test_the_kernel_agrees_with_split_and_csv(content):
    words = [line.split() for line in content.split("\n") if line.split()]
    for mark, expected in ((" ", words), (",", [[*filter(None, row)] for row in rows_of(content, ",")])):
        starts, items, names, _ = split_unquoted(content.encode(), mark)
        assert [[names[item] for item in items[a:b]] for a, b in itertools.pairwise(starts)] == expected


OBJECTS = {
    **{f"padded with {gap!r}": padded(gap) for gap in ("", " ", None, pd.NA, pd.NaT, np.float32("nan"))},
    "padded frame": pd.DataFrame(padded(None)),
    "padded polars frame": pl.DataFrame(padded(None), orient="row"),
    "padded array": pd.DataFrame(padded(None)).to_numpy(),
    "one-hot frame": pd.DataFrame(FLAGS, columns=ITEMS),
    "nullable one-hot frame": pd.DataFrame(FLAGS, columns=ITEMS, dtype="boolean").where(FLAGS),
    "sparse frame": pd.DataFrame(FLAGS, columns=ITEMS).astype(pd.SparseDtype(bool, False)),
    "lazy one-hot frame with an id": pl.DataFrame(FLAGS.astype(int), schema=ITEMS).with_row_index("id").lazy(),
    "crosstab of quantities": pd.crosstab(ORDERS["order_id"], ORDERS["product"]) * 2.5,
    "order lines": ORDERS,
    "Arrow order lines": pa.table(ORDERS),
    "groupby": ORDERS.groupby("order_id")["product"],
    "series of lists": ORDERS.groupby("order_id")["product"].agg(list),
    "frame with lists": pl.DataFrame({"n": range(5), "bought": SHOP}),
    "polars column": pl.Series(SHOP),
    "Arrow column": pa.array(SHOP),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_objects(name, small_blocks):
    assert mined(OBJECTS[name]) == counted(SHOP)


@pytest.mark.parametrize(
    "source",
    [
        FLAGS,
        FLAGS.astype(np.float32),
        FLAGS.tolist(),
        FLAGS.astype(int).tolist(),
        pd.DataFrame(FLAGS),
        pd.DataFrame(padded(None, NUMBERED)),
        pd.DataFrame(padded(None, NUMBERED)).to_numpy(),
        [[0, 1.0], [0.0, np.int8(1), 3], ["0"], [np.float32(2)], [2, 3]],
    ],
)
def test_numbers_as_items(source):
    assert mined(source) == counted(NUMBERED)


def test_sparse_matrices_keep_empty_rows_and_not_stored_zeros():
    sparse = pytest.importorskip("scipy.sparse")
    for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array):
        matrix = kind(np.vstack([FLAGS * 2, [0, 0, 0, 9]]))
        matrix.data[matrix.data == 9] = 0
        assert mined(matrix) == counted([*NUMBERED, []])


@pytest.mark.parametrize(
    ("source", "keywords", "cause"),
    [
        (ORDERS.groupby("order_id"), {}, "of a groupby"),
        (pl.from_pandas(ORDERS).group_by("order_id"), {}, "of a groupby"),
        (itertools.groupby(LINES, lambda line: line[0]), {}, "of a groupby"),
        (FLAGS * 3, {}, "counts or padding"),
        (pd.DataFrame(FLAGS, columns=ITEMS), {}, "baskets=True"),
        (pd.DataFrame({"size": ["s"], "colour": ["red"]}), {"baskets": True}, "size, colour.*--basket-columns"),
        (ORDERS, {"basket_columns": "order_id,sku"}, "no column 'sku'"),
        ("baskets.csv", {"separator": "::"}, "one ASCII character"),
    ],
)
def test_objects_that_are_refused(source, keywords, cause):
    with pytest.raises(flowminer.FlowminerError, match=cause):
        flowminer.mine(source, **keywords)
