"""`check`: what was recognised in the config and in each file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flowminer.batch.datasets import StoredFlows
from flowminer.batch.files import StoredFile
from flowminer.cli.evidence import aligned
from flowminer.cli.terminal import announce_compiling, complain, one_line
from flowminer.config import Config, load
from flowminer.engine.intake import Account, hint, stamp_time
from flowminer.errors import InputError, UsageError
from flowminer.files.names import stamp_of
from flowminer.schema.fields import DEFAULT, KNOWN
from flowminer.schema.times import time_text

_LATENESS_SAMPLES = 1000  # from each batch


def check_all(config_file: Path | None, paths: list[str] | None, send_test_alert: bool) -> bool:
    """Print the findings, and return whether all is well."""
    if config_file is None and not paths:
        raise UsageError("give a PATH or --config")
    config = load(config_file, {"paths": paths or None})
    well = True
    if config_file is not None:
        _read_secrets(config)
        print(one_line(f"{config_file}: valid"))
    announce_compiling()
    found = []
    for path in config.paths:
        try:
            StoredFile.find([path])
            found.append(path)
        except InputError as error:
            complain(str(error) if paths else f"{error}; run will wait for it")
            well = well and not paths
    stored = StoredFlows(StoredFile.find(found), config, config.reading)
    for file in stored.in_order():
        well &= _check_file(stored, file)
        stored.account.note(file.layout)
    for message in stored.account.unknown(config.schema_fields).values():
        complain(message)
        well = False
    for name in (field.name for field in config.schema_fields if field not in KNOWN and not stored.account.columns):
        complain(f"{name!r} is no known field, and no file has shown yet that it is a column{hint(name)}")
    if send_test_alert:
        from flowminer.delivery.delivery import send_test_alert as send

        if not (outcomes := send(config)):
            raise UsageError("--send-test-alert: the config has no notify, pagerduty, alertmanagers or webhooks")
        for receiver, failure in outcomes:
            print(one_line(f"{receiver}: {failure or 'test alert delivered'}"))
            well = well and failure is None
    return well


def _read_secrets(config: Config) -> None:
    """Fail as the daemon would on a token, password or certificate that cannot be used."""
    from flowminer.delivery.endpoint import endpoints
    from flowminer.engine.view import Health, View
    from flowminer.web.server import Server

    endpoints(config)
    Server(config, View, Health)


def _check_file(stored: StoredFlows, file: StoredFile) -> bool:
    account, firsts, lateness = Account(), [], []
    lasts: list[int] = []
    filled: Counter[str] = Counter()
    for flows, _ in stored.read(file, len, account):
        filled.update({field.name: np.count_nonzero(flows.column(field)) for field in flows.fields})
        if flows.time is not None and len(flows):
            newest = np.maximum.accumulate(np.maximum(flows.time, lasts[-1] if lasts else 0))
            behind = np.sort(newest - flows.time)[::-1]
            lateness.append(behind[:: 1 + len(flows) // _LATENESS_SAMPLES])
            firsts.append(int(flows.time.min()))
            lasts.append(int(newest[-1]))
    of_flows = file.layout.known and (account.flows or not account.other_logs)
    facts = list(_layout_facts(file, stored.config, filled, account)) if of_flows else []
    if firsts:
        median, tail, worst = np.quantile(np.concatenate(lateness), (0.5, 0.99, 1), method="higher") / 1000
        disorder = (
            f"median {median:g} s, 99% within {tail:g} s, at most {worst:g} s" if worst else "none: sorted by time"
        )
        facts += [("time span", f"{time_text(min(firsts))} to {time_text(lasts[-1])}"), ("lateness", disorder)]
    rejected = account.rejected.total()
    parts = f"{account.flows:,} {account.unit}s + {rejected:,} rejected"
    parts += f" + {account.skipped - account.other_logs:,} headers and blanks"
    parts += f" + {account.other_logs:,} records of other logs" if account.other_logs else ""
    facts += [("lines", f"{account.lines:,} = {parts}")] if account.lines or not account.refused else []
    facts += [("warning", warning) for warning in account.warnings]
    facts += [("left out", f"{account.ignored:,} {account.unit}s, by the settings")] if account.ignored else []
    facts += [("rejected", f"{count:,} {reason}") for reason, count in account.rejected.most_common()]
    facts += [("for example", example) for example in account.examples]
    facts += [("refused", message.removeprefix(f"{file.label}: ")) for message in account.refused.values()]
    print(one_line(file.label), *aligned([("", *fact) for fact in facts]), sep="\n")
    return not account.refused and bool(account.flows or not rejected)


def _layout_facts(
    file: StoredFile, config: Config, filled: Counter[str], account: Account
) -> Iterator[tuple[str, str]]:
    layout, kept = file.layout, account.flows - account.ignored
    yield "dialect", layout.dialect
    for role, column in layout.mapping.items():
        empty = kept - filled[role] if role in filled else 0
        yield role, f"from {column}" + (f", no value in {empty:,} {account.unit}s" if empty else "")
    if absent := [
        field.name
        for field in (*DEFAULT, *config.reading.chosen, *config.reading.named_columns)
        if field.name not in layout.mapping
    ]:
        yield "not found", ", ".join(absent)
    stamp = stamp_time(stamp_of(file.name), config)
    if layout.timed:
        yield "clock", f"event time; {config.timezone} where a time names no zone"
    elif stamp is not None:
        yield "clock", f"the stamp in its name, {time_text(stamp)}"
    else:
        yield "clock", "none: run uses arrival time, and replay row counts"
    if "rtt" in layout.mapping:
        yield "rtt unit", layout.rtt_unit or "unknown, which is fine; rtt_unit in the config names it"
