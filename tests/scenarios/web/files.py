"""Scenes on traces that the test has written, whose figures are exact."""

import os

from page import Page
from selenium.webdriver.common.keys import Keys

MARKUP = "<img src=x onerror=alert(1)>"

# What holds a value and is too small for it, or runs into its neighbour.
CRAMPED = """
    const boxes = [...document.querySelectorAll('#chosen-facts dd')].map((dd) => {
        const range = document.createRange();
        range.selectNodeContents(dd);
        return range.getBoundingClientRect();
    });
    const touching = boxes.filter((box, at) =>
        at > 0 && box.top === boxes[at - 1].top && box.left < boxes[at - 1].right + 6);
    const cut = [...document.querySelectorAll(
        'html, #bar, .card, .card > header, #chosen-facts, figcaption, summary, .node, td')]
        .filter((element) => element.scrollWidth > element.clientWidth + 1);
    return [...touching.map(() => 'facts'), ...cut.map((box) => box.outerHTML.slice(0, 80))];
"""

# The least contrast of the slow tail's figure, on a plain and on a chosen row.
CONTRAST = """
    const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
        .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
        .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
    const ink = light(getComputedStyle(document.querySelector('td.tail')).color);
    return Math.min(...[...document.querySelectorAll('#rows tr')]
        .map((row) => light(getComputedStyle(row).backgroundColor))
        .map((paper) => Math.max(paper / ink, ink / paper)));
"""


def many_functions(page: Page) -> None:
    page.expect("#page", "1–100 of 10,000")
    page.expect("#status", "Finished")
    page.expect("#rows tr:first-child", "f10000")
    page.expect("#banners", "part of the trace is damaged")
    page.expect("#flame .rest")
    page.click("#page-on")
    page.expect("#rows tr:first-child", "f9900")
    page.click("#columns button", "Function")
    page.expect("#rows tr:first-child", MARKUP + r"\x1b")
    page.click("#rows .code", MARKUP)
    page.expect("#chosen-name", MARKUP)
    page.expect("#latency .dot")
    page.until("both of its calls", lambda: len(page.texts("#calls .call")) == 2)
    page.expect("#calls .event", MARKUP + r"\xff")
    page.expect("#events", MARKUP)
    assert not page.texts("main img")

    page.type("#search", "acme::")
    page.expect_all("#rows .own", ["own_2", "own_3"])
    assert page.run("""const own = document.querySelector('#rows .own');
                       const right = (box) => box.getBoundingClientRect().right;
                       return own.scrollWidth === own.clientWidth
                           && right(own) <= right(own.closest('td'))""")

    page.type("#search", "F4242")
    page.expect_all("#rows .code", ["f4242"])
    page.type("#search", "")
    page.click("#columns button", "Self")
    page.click("#page-on")
    page.click("#rows .code", "f9850")
    page.expect("#flame [aria-current=true][title^=f9850]")
    assert len(page.texts("#rows [tabindex='0']")) == 1
    steps = page.run("return history.length")
    page.press(Keys.ARROW_DOWN, Keys.ARROW_DOWN, Keys.ARROW_UP, Keys.ARROW_DOWN)
    page.expect("#chosen-name", "f9848")
    assert page.run("return history.length") == steps + 1
    page.driver.back()
    page.expect("#chosen-name", "f9850")
    page.click("#page-back")
    page.expect("#page", "1–100")
    page.run("document.querySelector('#flame [aria-current=true]').click()")
    page.expect("#page", "101–200")
    page.expect_all("#flame .frame", ["f9850"])
    page.click("#rows .code", "f9849")
    page.expect("#flame [aria-current=true][title^=f9849]")
    page.type("#filter-text", "duration >= 9999us\n")
    page.expect_all("#rows .code", ["f10000", "f9999"])


def from_a_pipe(page: Page) -> None:
    page.expect("#status", "Finished")
    page.expect("#filter-text:disabled[placeholder*='a pipe cannot be read again']")
    page.expect("#latency .dot")
    page.expect("#histogram .bin")


def recording(page: Page) -> None:
    """The minute from 12:00:00 UTC on, as it looks five and a half hours to the east."""
    page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    page.driver.get(page.driver.current_url + "&sort=%22%5D&calls=%22")
    page.expect("#status", "Finished")
    page.expect("[aria-sort]", "Self")
    page.expect("#totals", "Date2023-11-15")
    page.click("#rows .code", "handle")
    page.expect("#chosen-name", "handle")
    page.expect("#latency text", "17:30:")
    page.expect("#calls [open] summary", "17:30:45.000")
    page.expect("#calls [open] .tree", "look_up")
    times = page.texts("#events time")
    assert times == sorted(times, reverse=True), times
    assert times[0] >= "17:30:59" and times[-1] < "17:30:01", times

    page.expect("#banners", "400 records")
    page.expect("#rows tr", "tinymuted")
    page.expect("#latency .muting")
    lost = page.texts("#latency .loss title")
    assert "17:30:19" in lost[0] and "17:30:30" in lost[-1], lost

    page.focus("#latency")
    page.press(Keys.HOME, Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    page.expect("#latency-legend", "max 1.00 ms")
    page.press(Keys.ENTER)
    page.expect("#moment:not([hidden])", "17:30:0")
    page.expect("#latency .moment")
    times = page.texts("#calls summary time, #events time")
    assert times and all("17:30:00.5" < time < "17:30:02" for time in times), times
    page.driver.back()
    page.expect("#calls [open] summary", "17:30:45.000")

    for pixels in [-3, 3]:
        page.click_beside("#latency .max", pixels)
        page.expect("#moment:not([hidden])", "17:30:4")
        page.expect("#calls [open] summary", "99.0 ms")
        page.click("#moment")

    page.click("#compare")
    page.expect("#comparison-summary", "22 slow calls took 14.0 ms on average")
    page.expect("#comparison .pair", "look_up14.0 ms996 µs")
    page.expect("#comparison .pair", "data.user = 42100.0%0.0%")
    page.click("#comparison-close")

    page.click("#rows .code", "look_up")
    page.click("#calls [open] .stack button", "handle")
    page.expect("#calls [open] summary", "99.0 mshandle")
    page.expect("#calls [open] a[download='handle.html'][href^='api/call?']")
    page.type("#filter-text", "data.user == 42" + Keys.TAB + Keys.ENTER)
    page.expect_all("#rows .code", ["handle", "tiny"])
    page.expect("#totals", "Covering1 min")
    page.expect("#status", "Finished")
    page.expect("#filter-apply:focus")
    assert all('"user":42' in text for text in page.texts("#events .event"))
    page.expect("#flame .frame[title^='handle · 309 ms']")
    page.expect("#rows td", "309 ms")

    os.rename("minute.xray", "renamed.xray")
    page.type("#filter-text", "depth < 1\n")
    page.expect("#filter-error:not([hidden])", "changed or moved since it was opened")
    page.type("#filter-text", "\n")
    open("minute.xray", "w").close()
    page.click("#rows .code", "look_up")
    page.expect("#calls [open] .title", "look_up")
    page.expect("#filter-text:disabled[placeholder*='changed or moved']")


def store(page: Page) -> None:
    page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "UTC"})
    page.driver.refresh()
    page.expect("#status", "Finished")
    page.expect("#timeline text", "03-04")
    page.expect_all("#timeline .unwatched title",
                    ["Nobody was watching: 2026-03-03 00:00:00 to 2026-03-05 00:00:00"])
    page.expect_all("#timeline .loss title",
                    ["Calls were lost: 2026-03-06 00:00:00 to 2026-03-06 00:01:00"])
    page.expect("#totals", "Unwatched2 days 0 h")
    page.focus("#timeline")
    page.press(Keys.HOME, Keys.ENTER)
    page.expect_all("#calls summary time", ["2026-03-01 12:00:45.000"])


def small_screens_and_keys(page: Page) -> None:
    page.expect("#status", "Finished")
    page.click("#rows .code", "handle")
    page.expect("#calls [open] .tree", "look_up")
    for scheme, width in [("light", 1200), ("dark", 400)]:
        page.resize(width, 700)
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        page.until(f"room for all at {width} px", lambda: not page.run(CRAMPED))
        assert page.run(CONTRAST) >= 4.5
    page.run("""const table = document.querySelector('#table-scroll');
                table.scrollLeft = table.scrollWidth;
                table.scrollIntoView()""")
    page.expect_in_sight("#rows .code")

    page.focus("#histogram")
    page.press(Keys.END)
    page.expect("#histogram-legend", "1 call of 9")
    page.press(Keys.TAB, Keys.TAB)
    page.expect("#flame-hint", "handle · ")
    page.expect("#flame [aria-current=true]:focus-visible")
    assert page.run("""const style = getComputedStyle(document.activeElement);
                       return style.outlineColor !== style.backgroundColor""")
    page.run("scrollBy(0, document.querySelector('#flame').getBoundingClientRect().top - 5)")
    page.focus("#flame button")
    page.expect_in_sight("#flame button")


def flame_file(page: Page) -> None:
    def width(name: str) -> float:
        box = page.driver.find_element("css selector", f"g[data-label='{name}'] rect")
        return float(box.rect["width"])

    whole = width("main")
    page.driver.find_element("css selector", "g[data-label=walk] rect").click()
    page.expect_all("g:not(.outside) text", ["all", "main", "walk", "walk", "leaf"])
    assert abs(width("walk") - whole) < 1 and abs(width("main") - whole) < 1
    page.press(Keys.ESCAPE)
    page.expect("g:not(.outside) text", 'a<b>&"c')
    assert abs(width("walk") - whole / 2) < 1


def saved_page(page: Page) -> None:
    page.expect("#hint", "2 calls")
    page.expect("#calls .tree", "wait_for_lock")
    page.click("#calls > details:not([open]) > summary")
    page.expect("#calls .tree .event", "</script><img src=x onerror=alert(1)>")
    assert not page.texts("img")
