"""A page in headless Chromium that fails on anything it should not have done."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright

# Only bounds a test that has gone wrong.
PATIENCE_MS = 25_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
]


class Watched:
    """Notes console errors, exceptions, and requests to another origin."""

    def __init__(self, page: Page, url: str) -> None:
        self.page = page
        self.faults: list[str] = []
        page.on("console", self._on_console)
        page.on("pageerror", lambda error: self.faults.append(f"exception: {error}"))
        page.on("request", lambda request: self._on_request(request.url, url))

    def _on_console(self, message: ConsoleMessage) -> None:
        if message.type in ("error", "warning"):
            self.faults.append(f"console: {message.text}")

    def _on_request(self, asked: str, own: str) -> None:
        if not asked.startswith(f"{own}/"):
            self.faults.append(f"request: {asked}")

    @contextmanager
    def failing_requests(self, cause: str) -> Iterator[None]:
        """Chromium itself logs each request that fails, so a step that provokes some says why."""
        assert not self.faults, self.faults
        yield
        excused = re.compile(f"console: Failed to load resource: .*{cause}")
        assert self.faults, f"no request failed with {cause}"
        self.faults = [fault for fault in self.faults if not excused.match(fault)]

    @contextmanager
    def beside(self, url: str) -> Iterator["Watched"]:
        """Another cloud's page, in the same browser."""
        browser = self.page.context.browser
        assert browser
        with _open(browser, url) as other:
            other.page.goto("/")
            yield other

    def await_refresh(self) -> None:
        """Returns once an answer that was asked for after this call has been drawn."""
        for _ in range(2):
            with self.page.expect_request("**/api/v1/status"):
                pass
        self.page.evaluate("() => new Promise(requestAnimationFrame)")


@contextmanager
def _open(browser: Browser, url: str) -> Iterator[Watched]:
    page = browser.new_page(base_url=url, viewport={"width": 1280, "height": 900})
    page.set_default_timeout(PATIENCE_MS)
    watched = Watched(page, url)
    try:
        yield watched
    except Exception as error:
        error.add_note(f"the page's faults: {watched.faults}")
        raise
    page.close()
    assert not watched.faults, watched.faults


@contextmanager
def watch(url: str) -> Iterator[Watched]:
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        with _open(browser, url) as watched:
            yield watched
