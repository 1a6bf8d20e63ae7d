from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.web.views import (
    BUSY,
    DROP,
    FLOOD,
    LEARNING,
    QUIET,
    SLOW,
    TROUBLED,
    UNWELL,
    VOLUME,
    WELL,
    pattern,
    report_of,
    resolved,
    serving,
)

pytestmark = pytest.mark.slow

OPEN_ALL = "document.querySelectorAll('details').forEach((details) => { details.open = true; })"


def change(page, site, view):
    """Lets the page's own timer fetch `view`, and waits until it shows."""
    site.view = replace(view, flows=site.view.flows + 1)
    page.clock.run_for(2000)
    expect(page.locator("#input dd").first).to_have_text(f"{site.view.flows:,}")


def test_a_refresh_keeps_the_filter_focus_scroll_and_open_evidence(page):
    with serving(BUSY) as site:
        page.goto(site.url)
        page.locator(f"[data-alert='{SLOW['id']}'] summary").click()
        page.fill("#filter", "dstport=80")
        rows = page.locator("#patterns tbody tr:visible")
        expect(rows).to_have_count(1)
        place = page.locator("#filter").bounding_box()["y"]
        assert page.evaluate("scrollY") > 0

        patterns = [pattern({"dstIP": "10.2.7.7", "dstPort": "80"}, 0.6), *BUSY.patterns[::-1]]
        change(page, site, replace(BUSY, patterns=patterns, firing=[SLOW, DROP]))
        expect(page).to_have_title("2 incidents · flowminer")
        expect(rows).to_contain_text(["10.2.7.7", "10.1.0.0/24"])
        expect(page.locator("details[open]")).to_have_count(1)
        assert page.locator("#filter").bounding_box()["y"] == pytest.approx(place, abs=1)
        page.keyboard.type("80")
        expect(rows).to_have_text(["srcIP=10.1.0.0/16 dstPort=8080 18% 3,025"])
        page.fill("#filter", "shop 443")
        expect(rows).to_contain_text(["10.2.1.17"])
        page.keyboard.press("Backspace")
        expect(page.locator("#no-match a")).to_have_attribute("href", "explore?where=shop+44")
        page.reload()
        expect(page.locator("#filter")).to_have_value("shop 44")


def test_a_selection_survives_changes_and_the_page_says_that_it_is_held(page):
    with serving() as site:
        page.goto(site.url)
        page.locator("#patterns .pattern").first.select_text()
        wanted = "dstIP=10.2.1.17 dstPort=443 rtt=2-5"
        for patterns, held in [(QUIET.patterns[::-1], False), (QUIET.patterns[1:], True)]:
            change(page, site, replace(QUIET, patterns=patterns))
            assert page.evaluate("getSelection().toString()") == wanted
            expect(page.locator("#held")).to_be_visible(visible=held)
        page.evaluate("getSelection().removeAllRanges()")
        change(page, site, site.view)
        expect(page.locator("#patterns tbody .share")).to_have_text(["18%", "14%", "11%"])


def test_a_refreshed_page_equals_a_fresh_one(page):
    outline = "[...document.querySelectorAll('#page *')].map((node) => [node.tagName, node.id, node.getAttribute('d')])"
    with serving() as site:
        page.goto(site.url)
        for view in (BUSY, TROUBLED, LEARNING, BUSY):
            change(page, site, view)
        refreshed = page.evaluate(outline)
        page.reload()
        assert refreshed == page.evaluate(outline)


def test_an_old_link_leads_to_the_incidents_page_which_stays_when_it_ends(page):
    with serving(BUSY) as site:
        page.goto(f"{site.url}#{FLOOD['id']}")
        expect(page).to_have_url(f"{site.url}incidents/{FLOOD['id']}")
        expect(page.locator("h1")).to_have_text("Firing")
        culprit = page.get_by_role("link", name="203.0.113.6")
        culprit.focus()
        place = culprit.bounding_box()["y"]
        site.view = replace(QUIET, history=[resolved(FLOOD, summary="is back to normal " * 30)])
        page.clock.run_for(2000)
        expect(page.locator("h1")).to_have_text("Ended")
        expect(culprit).to_be_focused()
        assert culprit.bounding_box()["y"] == pytest.approx(place, abs=1)


@pytest.mark.parametrize("width", [1280, 390])
def test_evidence_stays_in_place_with_its_focus_while_incidents_come_and_go(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    with serving(replace(QUIET, firing=[FLOOD, SLOW])) as site:
        page.goto(site.url)
        card = page.locator(f"article[data-alert='{SLOW['id']}']")
        card.locator("summary").press("Enter")
        page.keyboard.press("Tab")
        culprit = card.locator("a:focus")
        place = culprit.bounding_box()["y"]
        for firing, ended in [([VOLUME | {"severity": "critical"}, SLOW], [FLOOD]), ([], [SLOW, FLOOD])]:
            change(page, site, replace(QUIET, firing=firing, history=list(map(resolved, ended))))
            assert culprit.bounding_box()["y"] == pytest.approx(place, abs=1)
        expect(card.locator(".tags")).to_contain_text("recovered")
        card.locator("summary").press("Enter")
        page.locator("nav a").first.focus()
        change(page, site, site.view)
        expect(page.locator("article")).to_have_count(0)


def test_a_command_is_copied_by_keyboard_and_a_selection_holds_no_status_back(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with serving(replace(QUIET, firing=[FLOOD])) as site:
        page.goto(site.url)
        page.locator("article summary").press("Enter")
        page.locator("pre").first.focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#copied")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == FLOOD["evidence"]["command"]
        page.evaluate("getSelection().selectAllChildren(document.querySelector('article'))")
        change(page, site, replace(QUIET, history=[resolved(FLOOD)]))
        expect(page.locator("h1")).to_have_text("All quiet")
        expect(page.locator("article .tags")).to_have_text("surge critical 02:58:00 to 03:00:00 · 2 min recovered")


def test_the_page_says_when_the_daemon_is_gone_and_recovers(page):
    with serving() as site:
        page.goto(site.url)
        expect(page.get_by_role("alert")).to_be_hidden()
    page.clock.run_for(2000)
    expect(page.get_by_role("alert")).to_contain_text("flowminer is not answering")
    expect(page).to_have_title("Not answering · flowminer")
    with serving(listen="{}:{}".format(*site.server.address)) as site:
        change(page, site, BUSY)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_the_page_refreshes_behind_a_token(page, tmp_path):
    (tmp_path / "token").write_text("secret")
    with serving(bearer_token_file=tmp_path / "token") as site:
        page.goto(site.url.replace("//", "//wall:secret@"))
        change(page, site, BUSY)


def test_outside_text_stays_text_and_everything_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    with serving() as site:
        for site.view, site.health in [(LEARNING, WELL), (BUSY, WELL), (TROUBLED, UNWELL)]:
            page.goto(site.url)
            page.evaluate(OPEN_ALL)
            assert page.evaluate("document.documentElement.scrollWidth") == 390
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator("#patterns .pattern")).to_contain_text(
            r'onerror="document.title=1">{{7*7}}\ \n\x1b[2J\u202e'
        )


def test_a_report_needs_no_other_file(page, tmp_path):
    report = tmp_path / "report.html"
    report.write_text(report_of(QUIET, [FLOOD, *TROUBLED.firing, resolved(FLOOD)], ["<b>.csv"]), "utf-8")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report.as_uri())
    page.clock.run_for(10_000)
    expect(page.locator("article")).to_have_count(6)
    expect(page.locator("h1")).to_have_css("font-weight", "700")
    expect(page.locator("#sources code")).to_have_text("<b>.csv")
    page.goto(f"{report.as_uri()}#{FLOOD['id']}")
    expect(page.locator("details[open]")).to_have_count(1)
    assert asked == [report.as_uri()]
