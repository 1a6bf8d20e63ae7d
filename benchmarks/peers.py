"""What one would use instead of flowminer: a file in, maximal patterns of exact values out.

Each returns {frozenset of "field=value": count}. pyfim leaves out a pattern that every row has.
"""

import math
from fractions import Fraction
from itertools import combinations

import polars as pl

FIELDS = ("srcIP", "srcPort", "dstIP", "dstPort", "rtt", "erspanip")


def threshold(support: float, rows: int) -> int:
    return math.ceil(rows * Fraction(repr(support)))


def load(path, *more: str) -> pl.DataFrame:
    return pl.read_csv(path, columns=[*more, *FIELDS], infer_schema=False)


def without_rare(flows: pl.DataFrame, least: int) -> pl.DataFrame:
    def column(field: str) -> pl.Expr:
        common = flows[field].value_counts(name="n").filter(pl.col("n") >= least)[field]
        return pl.when(pl.col(field).is_in(common.implode())).then(field)

    return flows.select(map(column, FIELDS))


def labelled(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.with_columns(pl.concat_str(pl.lit(field + "="), field).alias(field) for field in FIELDS)


def only_maximal(frequent: dict) -> dict:
    extended = {frozenset(part) for items in frequent for part in combinations(items, len(items) - 1)}
    return {items: count for items, count in frequent.items() if items not in extended}


def expert_on(flows: pl.DataFrame, support: float) -> dict:
    import fim

    least = threshold(support, flows.height)
    rows = labelled(without_rare(flows, least).group_by(FIELDS).len()).iter_rows()
    weights = {tuple(item for item in items if item): weight for *items, weight in rows}
    return {frozenset(items): count for items, count in fim.fpgrowth(weights, target="m", supp=-least) if items}


def expert(path, support: float) -> dict:
    """The fastest: polars drops rare values and merges rows, and Borgelt's C miner takes them with weights."""
    return expert_on(load(path), support)


def pyfim(path, support: float) -> dict:
    """The same miner, given the rows as they are."""
    import fim

    rows = labelled(load(path)).rows()
    found = fim.fpgrowth(rows, target="m", supp=-threshold(support, len(rows)))
    return {frozenset(items): count for items, count in found}


def _by_one_hot(miner, path, support: float) -> dict:
    flows = load(path)
    least = threshold(support, flows.height)
    table = without_rare(flows, least).to_dummies(separator="=", drop_nulls=True).cast(pl.Boolean).to_pandas()
    found = miner(table, min_support=(least - 0.5) / flows.height, use_colnames=True)
    return only_maximal({frozenset(row.itemsets): round(row.support * flows.height) for row in found.itertuples()})


def rusket(path, support: float) -> dict:
    import rusket

    return _by_one_hot(rusket.fpgrowth, path, support)


def mlxtend(path, support: float) -> dict:
    from mlxtend.frequent_patterns import fpmax

    return _by_one_hot(fpmax, path, support)


def duckdb(path, support: float) -> dict:
    """No miner at all: every grouping of the fields, in SQL."""
    import duckdb

    flows = load(path)
    least = threshold(support, flows.height)
    database = duckdb.connect()
    database.register("flows", labelled(without_rare(flows, least)).fill_null("rare").to_arrow())
    query = f"SELECT count(*) AS n, {', '.join(FIELDS)} FROM flows GROUP BY CUBE {FIELDS} HAVING n >= {least}"
    groups = database.execute(query.replace("'", "")).fetchall()
    return only_maximal(
        {frozenset(filter(None, cells)): n for n, *cells in groups if any(cells) and "rare" not in cells}
    )
