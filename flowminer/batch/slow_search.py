"""`slow`: the groups of one input that are slow beside their peers."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from flowminer.alerts import wording
from flowminer.alerts.incidents import settings_of
from flowminer.batch.datasets import Dataset
from flowminer.batch.diffing import counts_of, pane_of
from flowminer.batch.slow_groups import SlowGroup, SlowGroups
from flowminer.config import Config
from flowminer.detect.peers import AT_TIMES, PATHS, Standing
from flowminer.detect.slow_cover import Outcome, slow_groups
from flowminer.engine.intake import Account
from flowminer.errors import InputError
from flowminer.schema.columns import rtts
from flowminer.schema.flows import MEASURES, Flows
from flowminer.schema.names import Names
from flowminer.schema.patterns import as_pattern, percent
from flowminer.windows.panes import Pane

MOST_GROUPS = 20  # that are sought, unless `top` asks for more
_SAMPLE_ROWS = 1_000_000  # up to so many, the copies of each connection stay together
_WITH_RTT = {"rtt": "0-inf"}


def _measured(flows: Flows) -> Pane:
    """Without volumes, by which a sample would favour large flows."""
    flows = replace(flows, numbers={name: column for name, column in flows.numbers.items() if name not in MEASURES[1:]})
    return pane_of(flows.where((rtts(flows) >= 0) & (flows.number("flows") > 0)), _SAMPLE_ROWS)


def find_slow(dataset: Dataset, config: Config, top: int | None) -> SlowGroups:
    pane = dataset.fold(_measured, partial(Pane.merged, cap=_SAMPLE_ROWS))
    outcome = slow_groups(pane, settings_of(config), max(MOST_GROUPS, top or 0)) if pane.kept else Outcome()
    shown = outcome.slow[:top] or [*filter(None, [outcome.nearest])]
    total, measured, *counts = counts_of(dataset, [{}, _WITH_RTT, *(as_pattern(group.items) for group in shown)])
    account = dataset.account
    if total and not pane.rows:
        raise InputError(f"none of the {total:,} flows has an rtt; `flowminer check` shows how the columns are read")
    groups = [_group(standing, count, total, account, config) for standing, count in zip(shown, counts, strict=True)]
    return SlowGroups(
        groups if outcome.slow else [],
        total,
        measured,
        groups[0] if groups and not outcome.slow else None,
        outcome.is_cut_short or len(outcome.slow) > len(shown),
        account.estimated,
        dict(account.rejected),
        dict(account.refused),
    )


def _group(standing: Standing, count: int, total: int, account: Account, config: Config) -> SlowGroup:
    pattern, percentile = (
        as_pattern(standing.items),
        round(100 * AT_TIMES.quantile) if standing.measure is AT_TIMES else 50,
    )
    rtt = " ".join(filter(None, (wording.number(standing.rtt), account.rtt_unit)))
    summary = (
        f"{wording.subject_of(pattern, Names(config.names).within(pattern.items()))} "
        + ("has a median rtt" if percentile == 50 else f"is slow in part, with a {percentile}th percentile rtt")
        + f" of {rtt}, {wording.number(standing.factor)} times that of "
        + ("other flows to the same servers" if standing.measure is PATHS else "its peers")
        + f", on {percent(count / total)} of flows"
    )
    return SlowGroup(pattern, count, count / total, summary, percentile, standing.rtt, round(standing.factor, 2))
