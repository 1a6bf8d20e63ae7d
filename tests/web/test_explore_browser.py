import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import flowminer
from tests.daemon.process import HEADER, RATE, VICTIM, Daemon, flows
from tests.web.test_actions_browser import OVERFLOW, PHONE, enter, tab_to

pytestmark = pytest.mark.slow
CULPRIT = "203.0.113.66"
FLOOD = range(600, 800)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """A quarter of the flood is from one host."""
    rows = flows(0, 800, FLOOD).splitlines(keepends=True)
    for number in [number for number, row in enumerate(rows) if VICTIM in row][::4]:
        rows[number] = re.sub(r",[\d.]+,", f",{CULPRIT},", rows[number], count=1)
    with Daemon(tmp_path_factory.mktemp("daemon"), names={VICTIM: "web <1>"}) as daemon:
        daemon.write(HEADER + "".join(rows))
        daemon.start()
        daemon.until(lambda: daemon.get("/api/v1/query?by=dstIP").json().get("total") == len(rows))
        yield daemon


def asked(page):
    return {name: value for name, (value,) in parse_qs(urlsplit(page.url).query).items()}


def follow(page, selector):
    tab_to(page, selector)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.evaluate(OVERFLOW) <= 0


def test_a_search_a_drag_and_a_click_narrow_the_address(page, daemon):
    page.goto(f"http://{daemon.address}/explore")
    page.fill("[name=where]", "web <1>")
    page.keyboard.press("Enter")
    expect(page.locator("#total")).to_have_text(f"{len(FLOOD) * RATE:,} flows")
    assert asked(page) == {"where": "web <1>"}

    box = page.locator("#level-flows .chart > svg").bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 20, steps=2)
    with page.expect_navigation():
        page.mouse.up()
    assert "2026-01-01T00:10:30" < asked(page)["since"] < asked(page)["until"] < "2026-01-01T00:12:10"
    expect(page.locator("#level-flows .reading")).to_contain_text(f"this time {RATE}")

    times = asked(page)
    page.locator("[data-field=srcIP] a.value").first.click()
    expect(page.locator("[name=where]")).to_have_value(f'"web <1>" srcIP={CULPRIT}')
    assert (asked(page)["since"], asked(page)["until"]) == (times["since"], times["until"])
    expect(page.locator("#level-flows .reading")).to_contain_text(f"this time {RATE // 4}")


def test_from_a_page_to_the_culprit_an_acknowledgement_and_a_mute_by_keyboard_on_a_phone(page, daemon):
    page.set_viewport_size(PHONE)
    (alert,) = daemon.feed(kind="surge")
    page.goto(f"http://{daemon.address}/incidents/{alert['id']}")
    follow(page, f"h2 a.value:text-is('{VICTIM}')")
    expect(page.locator("[data-field=srcIP] tr").first).to_have_text(re.compile(rf"{CULPRIT}\s+25%"))
    follow(page, f"[data-field=srcIP] a:text-is('{CULPRIT}')")
    expect(page.locator("#total")).to_have_text(f"{len(FLOOD) * RATE // 4:,} flows")

    follow(page, "#during a[href*=incidents]")
    tab_to(page, "#acknowledge [name=note]")
    enter(page, f"blocking {CULPRIT}")
    expect(page.locator("#token [type=password]")).to_be_focused()
    enter(page, (daemon.state / "token").read_text().strip())
    expect(page.locator("#outcome p")).to_have_text("Acknowledged.")
    tab_to(page, "#mute select")
    page.keyboard.press("Tab")
    enter(page, "known")
    expect(page.locator("#outcome p")).to_contain_text("Muted until")
    last = daemon.until(lambda: daemon.feed(muted="known", kind="surge"))[-1]
    assert last["acknowledged"]["note"] == f"blocking {CULPRIT}"
    assert flowminer.explain(flowminer.History(daemon.state), "00:11", where=f"srcIP={CULPRIT}").paged
