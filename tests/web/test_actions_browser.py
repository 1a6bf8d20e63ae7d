import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.web.acting import acting

pytestmark = pytest.mark.slow

NOTE = '<img src=x onerror="alert(1)"> & {{ 7*7 }} \N{FIRE}'
PHONE = {"width": 360, "height": 640}
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(selector).evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {selector}")


def enter(page, text):
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def test_from_a_link_to_an_acknowledgement_and_a_mute_by_keyboard_on_a_phone(page, tmp_path):
    page.set_viewport_size(PHONE)
    outcome = page.locator("#outcome p")
    with acting(tmp_path) as site:
        page.goto(f"{site.url}#{site.id}")
        page.wait_for_url(f"**/incidents/{site.id}")
        tab_to(page, "#acknowledge [name=note]")
        enter(page, NOTE)
        expect(page.locator("#token [type=password]")).to_be_focused()
        page.keyboard.press("Escape")
        expect(outcome).to_have_text("Nothing was changed.")
        page.keyboard.press("Enter")
        expect(page.locator("#token [type=password]")).to_be_focused()
        enter(page, "wr\N{GREEK SMALL LETTER OMEGA}ng")
        expect(page.locator("#wrong-token")).to_be_visible()
        assert page.evaluate(OVERFLOW) <= 0 and len(site.live.feed) == 1
        enter(page, site.token)
        expect(outcome).to_have_text("Acknowledged.")
        expect(page.locator(".remark.acknowledged")).to_contain_text(NOTE)

        tab_to(page, "#mute select")
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Tab")
        page.keyboard.insert_text("W" * 300)
        page.clock.run_for(2000)  # a refresh keeps what is half typed
        enter(page, NOTE)
        expect(outcome).to_have_text("Muted until 2026-01-01 08:00 UTC. It covers 1 firing alert.")
        expect(page.locator(".mutes")).to_contain_text("W" * 300 + NOTE)
        assert page.evaluate(OVERFLOW) <= 0

        tab_to(page, "#back a")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).not_to_have_text(re.compile("Firing|incident"))
        assert page.evaluate(OVERFLOW) <= 0 and not page.locator("img").count()
        tab_to(page, "#mutes button")
        page.keyboard.press("Enter")
        expect(page.locator("#mutes")).to_have_count(0)
        assert [line.get("muted") for line in site.live.feed] == [None, None, "W" * 300 + NOTE, None]


def test_a_linked_token_leaves_the_address_and_works_beside_a_password(page, tmp_path):
    (tmp_path / "password").write_text("secret")
    with acting(tmp_path, username="noc", password_file=tmp_path / "password") as site:
        page.goto(f"{site.url.replace('//', '//noc:secret@')}#token={site.token}")
        assert site.token not in page.evaluate("location.href")
        page.get_by_text("Open the incident").click()
        page.fill("#mute [name=match]", "dstPort=https?")
        page.click("#mute button")
        expect(page.locator("#outcome.critical")).to_contain_text("is not a value of dstPort")
        page.click("#acknowledge button")
        expect(page.locator("#acknowledge button")).to_have_text("Replace the note")


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def test_another_site_can_neither_send_nor_frame_the_forms_of_one_who_is_signed_in(browser, tmp_path):
    (tmp_path / "configured").write_text("secret")
    with (
        acting(tmp_path, bearer_token_file=tmp_path / "configured") as site,
        HTTPServer(("127.0.0.1", 0), OtherSite) as other,
        browser.new_context(http_credentials={"username": "noc", "password": "secret"}) as signed_in,
    ):
        Thread(target=other.serve_forever, args=(0.02,), daemon=True).start()
        page, url, body = signed_in.new_page(), f"{site.url}api/v1/acks", f'{{"id": "{site.id}"}}'
        assert page.goto(site.url).ok
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
        send = "([url, options]) => fetch(url, {method: 'POST', credentials: 'include', ...options}).catch(() => {})"
        for options in ({"mode": "no-cors"}, {"headers": {"Content-Type": "application/json"}}):
            page.evaluate(send, [url, {"body": body, **options}])
        page.set_content(
            f'<iframe src="{site.url}incidents/{site.id}"></iframe><form method="post" enctype="text/plain" '
            f"""action="{url}"><button name='{body[:-1]}, "note": "' value='"}}'>Go</button></form>"""
        )
        assert not page.frames[1].locator("#acknowledge").count()
        page.click("button")
        expect(page.locator("body")).to_contain_text("another site may not")
        assert len(site.live.feed) == 1
