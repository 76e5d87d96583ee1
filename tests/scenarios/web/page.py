"""What a person can do with the dashboard's page. Each step is retried until a deadline."""

import json
import sys
import time
from typing import Any, Callable

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.keys import Keys

TIMEOUT_S = 50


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

    def click_beside(self, line: str, pixels: int) -> None:
        """Clicks so far to the right of the highest point of a line in a chart."""
        script = """const line = document.querySelector(arguments[0]);
                    line.closest('svg').scrollIntoView({block: 'center'});
                    const box = line.closest('svg').getBoundingClientRect();
                    const points = line.getAttribute('d').split(/[ML]/).slice(1)
                        .map((point) => point.split(',').map(Number));
                    return [box.left + points.sort((a, b) => a[1] - b[1])[0][0], box.top + 50]"""
        x, y = self.run(script, line)
        for kind in ["mousePressed", "mouseReleased"]:
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
                "type": kind, "x": x + pixels, "y": y, "button": "left", "clickCount": 1})

    def type(self, selector: str, text: str) -> None:
        box = self.driver.find_element("css selector", selector)
        box.send_keys(Keys.CONTROL, "a")
        box.send_keys(Keys.BACKSPACE, text)

    def press(self, *keys: str) -> None:
        keyboard: Any = webdriver.ActionChains
        keyboard(self.driver).send_keys(*keys).perform()

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def focus(self, selector: str) -> None:
        self.run("document.querySelector(arguments[0]).focus()", selector)

    def expect_in_sight(self, selector: str) -> None:
        """Nothing covers its middle, and it has not scrolled away."""
        script = """const target = document.querySelector(arguments[0]);
                    const box = target.getBoundingClientRect();
                    return target.contains(document.elementFromPoint(
                        box.left + box.width / 2, box.top + box.height / 2));"""
        self.until(f"{selector} in sight", lambda: self.run(script, selector))

    def await_refreshes(self, count: int) -> None:
        self.run("performance.clearResourceTimings()")
        script = "return performance.getEntriesByType('resource').length"
        self.until(f"{count} refreshes", lambda: self.run(script) >= count)

    def resize(self, width: int, height: int) -> None:
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def check_hygiene(self, origin: str) -> None:
        errors = self.driver.get_log("browser")
        assert not errors, errors
        script = "return performance.getEntriesByType('resource').map((entry) => entry.name)"
        loaded = self.driver.execute_script(script)
        assert loaded or not self.driver.current_url.startswith("http")
        assert all(url.startswith(origin) for url in loaded), loaded
