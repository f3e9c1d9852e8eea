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


def assert_nothing_is_clipped(page: Page) -> None:
    """An operator's expression is cut short on purpose."""
    script = """(boxes) => boxes
        .filter((box) => box.checkVisibility() && box.scrollWidth > box.clientWidth + 1)
        .map((box) => box.textContent.slice(0, 80))"""
    boxes = "html, section, dd, .name, .note, .chip, .trouble, .place, .operator, button"
    texts = page.locator(boxes).evaluate_all(script)
    script = """(labels) => labels
        .filter((label) => label.getBoundingClientRect().right
            > label.ownerSVGElement.getBoundingClientRect().right)
        .map((label) => label.textContent)"""
    texts += page.locator("svg text").evaluate_all(script)
    assert texts == [], texts
