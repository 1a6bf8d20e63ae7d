"""`ack`, `mute` and `unmute`, which ask the running daemon."""

import json
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx

from flowminer.alerts.model import Alert
from flowminer.alerts.mutes import MuteRecord
from flowminer.cli.evidence import aligned
from flowminer.cli.settings import state_folder
from flowminer.cli.terminal import one_line
from flowminer.config import load
from flowminer.errors import FlowminerError, UsageError
from flowminer.schema.filters import Filter
from flowminer.store.contact import find_daemon

_TIMEOUT_SECONDS = 60.0  # longer than the daemon waits for its own main loop


def _trusting(certificate: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if certificate:
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=certificate)
    return context


class Client:
    def __init__(self, config_file: Path | None, state_dir: Path | None, as_json: bool) -> None:
        self._address, self._token = find_daemon(state_folder(load(config_file, {"state_dir": state_dir})))
        self._as_json = as_json

    def acknowledge(self, alert_id: str, note: str) -> None:
        answer = self._ask("POST", "acks", {"id": alert_id, "note": note})
        self._tell(answer, f"Acknowledged {answer['alert']['id']}: {answer['alert']['summary']}")

    def mute(self, what: str | None, kinds: str | None, length: str | None, note: str) -> None:
        if what is None and not (kinds or length or note):
            self._list()
            return
        if what is None and not kinds:
            raise UsageError("say what to mute: a FILTER such as 'dstIP=10.2.9.0/24', an alert's ID, or --kinds")
        if length is None:
            raise UsageError("say for how long, as in --for 2h")
        body: dict[str, Any] = {"for": length, "note": note}
        if what is not None:
            body["alert" if what.isalnum() else "match"] = what
        if kinds:
            body["kinds"] = kinds.replace(",", " ").split()
        answer = self._ask("POST", "mutes", body)
        mute, covered = MuteRecord(**answer["mute"]), _listed(answer["alerts"])
        title = f"Muted {mute.what} until {mute.until}. `flowminer unmute {mute.id}` ends that."
        self._tell(
            answer, title, *(["It covers:", *covered] if covered else ["It covers no alert that is firing now."])
        )

    def unmute(self, what: str | None) -> None:
        named = [mute for mute in self._mutes() if what is None or _is_named(mute, what)]
        timed = [mute for mute in named if mute.id]
        if what is not None and not timed:
            how = (
                "is in the config: take it out there, and reload"
                if named
                else "is not in force; `flowminer mute` lists them"
            )
            raise FlowminerError(f"the mute {what!r} {how}")
        for mute in timed:
            answer = self._ask("DELETE", f"mutes/{mute.id}")
            heard = _listed([alert for alert in answer["alerts"] if "muted" not in alert])
            self._tell(answer, f"Ended the mute of {mute.what}.", *(["No longer muted:", *heard] if heard else []))
        if not timed and not self._as_json:
            print("There is no mute to end.")

    def _list(self) -> None:
        mutes = self._mutes()
        rows = [(mute.id or "config", mute.until or "", mute.what, mute.reason) for mute in mutes]
        table = aligned([("id", "until", "what", "reason"), *rows]) if rows else ["Nothing is muted."]
        for line in [json.dumps(vars(mute)) for mute in mutes] if self._as_json else table:
            print(line)

    def _mutes(self) -> list[MuteRecord]:
        return [MuteRecord(**mute) for mute in self._ask("GET", "mutes")["mutes"]]

    def _tell(self, answer: dict[str, Any], *lines: str) -> None:
        print(json.dumps(answer) if self._as_json else "\n".join(map(one_line, lines)))

    def _ask(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        url = self._address.url
        try:
            response = httpx.request(
                method,
                f"{url}api/v1/{path}",
                # An argument that is not UTF-8 has lone surrogates, which JSON cannot carry.
                content=json.dumps(body, ensure_ascii=False).encode(errors="replace") if body else None,
                headers={"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"},
                verify=_trusting(self._address.certificate),
                trust_env=False,  # the daemon is on this host, and no proxy may see the token
                timeout=_TIMEOUT_SECONDS,
            )
        except httpx.HTTPError as error:
            raise FlowminerError(f"the daemon at {url} did not answer: {error}") from None
        if not response.is_success:
            raise (UsageError if response.status_code in (400, 413) else FlowminerError)(response.text.strip())
        return response.json()


def _is_named(mute: MuteRecord, what: str) -> bool:
    """By the start of its id or its alert's, or by its filter with the terms in any order."""
    if what.isalnum():
        return any(name.startswith(what) for name in (mute.id, mute.alert) if name)
    try:
        return mute.match is not None and Filter.parse(mute.match).key == Filter.parse(what).key
    except ValueError as error:
        raise UsageError(str(error)) from None


def _listed(alerts: Sequence[Alert]) -> list[str]:
    return [f"  {alert['id']}  {alert['summary']}" for alert in alerts]
