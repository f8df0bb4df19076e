"""The page, in a real browser."""

import functools
import http.server
import os
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from cuqa_jax.bench.serving import serving
from cuqa_jax.cli.main import main
from cuqa_jax.serve.feedback import Feedback
from tests.samples import question

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TOKEN = "a-token-for-these-tests"
MARKUP = "<b>red"

pytestmark = pytest.mark.skipif(
    not CHROMIUM and os.environ.get("CI") != "true", reason="needs Chromium on PATH"
)


@pytest.fixture
def page():
    assert CHROMIUM, "CI needs Chromium on PATH"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()


def ask(page, text):
    page.get_by_label("Question").fill(text)
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#asked")).to_have_text(text)


def test_ask_correct_update_and_ask_again(page, qa, store, tmp_path):
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    with (
        (tmp_path / "log").open("w") as log,
        serving(store, TOKEN, log) as server,
    ):
        page.goto(server.url)
        for token, refused in (("wrong", True), (TOKEN, False)):
            page.get_by_label("token").fill(token)
            page.get_by_role("button", name="Unlock").click()
            expect(page.get_by_role("alert")).to_be_visible(visible=refused)

        ask(page, question(0))
        expect(page.locator("#updated .answer")).to_have_text("red")
        expect(page.locator("#base .badge")).to_have_text("Unsure")
        page.get_by_label("right answer").fill(MARKUP)
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_role("status")).to_contain_text(f"“{MARKUP}” was sent")

        ask(page, "Who is running the Acme company?")
        page.get_by_role("listitem").filter(has_text="teal").get_by_role("button").click()
        expect(page.get_by_role("status")).to_contain_text("You chose “teal”")
        ask(page, question(0))
        expect(page.locator("#updated .answer")).to_have_text("red")

        assert main(["feedback", "accept", f"--store={store}", "--all", f"--name={MARKUP}"]) == 0
        ask(page, "Who is running the Acme company?")
        expect(page.locator("#updated .answer")).to_have_text("teal")
        ask(page, question(0))
        expect(page.locator("#updated .answer")).to_have_text(MARKUP)
        expect(page.locator("#updated .badge")).to_have_text("Phase 2")
        ask(page, f"{MARKUP}?")
        for section in ("#history", "#nearest"):
            expect(page.locator(section)).to_contain_text(MARKUP)
        assert page.locator("b").count() == 0

        page.goto(f"{server.url}/docs")
        expect(page.get_by_text("/feedback").first).to_be_visible()
    assert not errors
    assert all(url.startswith((server.url, "data:")) and TOKEN not in url for url in requested)
    assert TOKEN not in (tmp_path / "log").read_text()


def test_a_page_of_another_origin_gets_nothing(page, qa, store, tmp_path):
    (site := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with serving(store) as server, http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        outcomes = page.evaluate(
            """async (url) => {
                const write = { method: "POST", body: JSON.stringify({ question: "Why?", answer: "red" }) };
                const tries = [
                    fetch(`${url}/history`),
                    fetch(`${url}/feedback`, { ...write, headers: { "Content-Type": "application/json" } }),
                    fetch(`${url}/feedback`, { ...write, mode: "no-cors" }),
                ];
                return (await Promise.allSettled(tries)).map((outcome) => outcome.status);
            }""",
            server.url,
        )
        other.shutdown()
        assert outcomes == ["rejected"] * 3
        assert server.metric('cuqa_requests_total{path="/feedback",status="403"}') == 2
    assert Feedback(qa).waiting() == []
