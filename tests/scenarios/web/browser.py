"""Uses the dashboard in Chromium as a person would: browser.py SCENE URL."""

import json
import os
import shutil
import sys
import time
from typing import Any, Callable

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.keys import Keys

TIMEOUT_S = 25
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1440,1300",
]
MARKUP = "<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, driver: Any) -> None:
        self.driver = driver

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return list(self.driver.execute_script(script, selector))

    def until(self, what: str, condition: Callable[[], object]) -> None:
        """A refresh may replace an element at any moment, so errors mean: try again."""
        print(json.dumps({"awaiting": what}), flush=True)
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except WebDriverException:
                pass
            time.sleep(0.05)
        shown = self.driver.find_element("css selector", ":root").text
        sys.exit(f"timed out waiting for {what}:\n{shown[:3000]}\n{self.driver.get_log('browser')}")

    def expect(self, selector: str, part: str = "") -> None:
        self.until(f"{part!r} in {selector}", lambda: any(part in t for t in self.texts(selector)))

    def expect_all(self, selector: str, texts: list[str]) -> None:
        self.until(f"{texts} as {selector}", lambda: sorted(self.texts(selector)) == sorted(texts))

    def click(self, selector: str, text: str = "") -> None:
        def attempt() -> bool:
            for element in self.driver.find_elements("css selector", selector):
                if text in element.text:
                    element.click()
                    return True
            return False
        self.until(f"a click on {text!r} in {selector}", attempt)

    def type(self, selector: str, text: str) -> None:
        box = self.driver.find_element("css selector", selector)
        box.send_keys(Keys.CONTROL, "a")
        box.send_keys(Keys.BACKSPACE, text)

    def check_hygiene(self, origin: str) -> None:
        errors = [e for e in self.driver.get_log("browser") if "status of 422" not in e["message"]]
        assert not errors, errors
        script = "return performance.getEntriesByType('resource').map((entry) => entry.name)"
        loaded = self.driver.execute_script(script)
        assert loaded or origin.startswith("file:")
        assert all(url.startswith(origin) for url in loaded), loaded


def slow_path(page: Page) -> None:
    page.expect("#processes", "slow_path")
    page.expect("#rows tr:first-child", "read_disk")
    page.click("#rows .code", "read_disk")
    page.expect("#calls details[open] .stack", "mainhandlelook_upread_disk")
    page.click("#rows .code", "handle")
    page.expect("#chosen-name", "handle")
    page.expect("#latency path.p99[d*=L]")
    page.expect("#histogram .bin")
    page.expect("#events", "request-")

    page.type("#filter-text", "pid > 1 && duraton > 5ms\n")
    page.expect_all("#filter-error mark", ["duraton"])
    page.expect("#filter-error:not([hidden])", "did you mean 'duration'?")
    page.type("#filter-text", 'duration > 25ms && data ~ "request-*7"\n')
    page.expect_all("#rows .code", ["handle"])
    page.expect("#filter-error[hidden]")
    page.expect("#calls details[open] .event", "request-")
    page.expect("#calls details[open] dt", "Argument")

    page.type("#filter-text", "\n")
    page.click("#flame button", "look_up")
    page.expect_all("#flame .trail", ["all", "handle"])
    page.expect_all("#flame .frame", ["look_up", "read_disk"])
    page.click("#flame-reset")
    page.expect("#flame .frame", "handle")

    page.click("#pause")
    page.expect("#status", "Paused")
    totals = page.texts("#totals")
    page.click("#pause")
    page.until("new totals", lambda: page.texts("#totals") != totals)


def many_functions(page: Page) -> None:
    page.expect("#page", "1–100 of 10,000")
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
    page.until("both of its calls", lambda: len(page.texts("#calls details")) == 2)
    page.expect("#calls .event", MARKUP + r"\xff")
    page.expect("#events", MARKUP)
    assert not page.texts("main img")

    page.type("#search", "F4242")
    page.expect_all("#rows .code", ["f4242"])
    page.type("#search", "")
    page.type("#filter-text", "duration >= 9999us\n")
    page.expect_all("#rows .code", ["f10000", "f9999"])


def from_a_pipe(page: Page) -> None:
    page.expect("#status", "Finished")
    page.expect("#filter-text:disabled[placeholder*='a pipe cannot be read again']")
    page.expect("#latency-empty", "a pipe cannot be read again")
    page.expect("#histogram .bin")


def muted_and_lost(page: Page) -> None:
    page.expect("#banners", "within 2% of CPU time")
    page.expect("#rows tr", "tinymuted")
    page.expect("#processes", "1 muted")
    page.expect("#status", "Reconnecting")
    page.expect("#banners", "the connection was down")
    page.click("#rows .code", "batch")
    page.expect("#latency .loss")
    page.expect("#latency .muting")
    page.expect("#processes", "All processes (1)")


def flame_file(page: Page) -> None:
    def width(name: str) -> float:
        box = page.driver.find_element("css selector", f"g[data-label='{name}'] rect")
        return float(box.rect["width"])

    whole = width("main")
    page.driver.find_element("css selector", "g[data-label=walk] rect").click()
    page.expect_all("g:not(.outside) text", ["all", "main", "walk", "walk", "leaf"])
    assert abs(width("walk") - whole) < 1 and abs(width("main") - whole) < 1
    keyboard: Any = webdriver.ActionChains
    keyboard(page.driver).send_keys(Keys.ESCAPE).perform()
    page.expect("g:not(.outside) text", 'a<b>&"c')
    assert abs(width("walk") - whole / 2) < 1


def main(scene: str, url: str) -> None:
    options: Any = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = Service(shutil.which("chromedriver") or "chromedriver")
    with webdriver.Chrome(service=service, options=options) as driver:
        driver.get(url)
        page = Page(driver)
        globals()[scene](page)
        page.check_hygiene(url.split("?")[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
