"""The small steps that several scenes take."""

from typing import Any

from playwright.sync_api import Locator, Page


def cue(words: str) -> None:
    print(words, flush=True)


def card(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def status(page: Page) -> dict[str, Any]:
    answer: dict[str, Any] = page.request.get("/api/v1/status").json()
    return answer


def clipped(page: Page) -> list[str]:
    """The text that does not fit its box. An operator's expression is cut short on purpose."""
    script = """(boxes) => boxes
        .filter((box) => box.checkVisibility() && box.scrollWidth > box.clientWidth + 1)
        .map((box) => box.textContent.slice(0, 80))"""
    boxes = "html, section, dd, .name, .note, .chip, .trouble, .place, .operator, button"
    texts: list[str] = page.locator(boxes).evaluate_all(script)
    return texts
