"""Uses the dashboard in Chromium as a person would: python3 -B browser.py SCENE URL."""

import json
import os
import shutil
import sys
import threading
from typing import Any

import files
import live
from page import Page
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1440,1300",
]


def report_starting(started: threading.Event) -> None:
    """On a busy machine, Chromium takes longer to start than a test waits for one line."""
    while not started.wait(5):
        print(json.dumps({"starting": True}), flush=True)


def main(scene: str, url: str) -> None:
    options: Any = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = Service(shutil.which("chromedriver") or "chromedriver")
    started = threading.Event()
    threading.Thread(target=report_starting, args=[started], daemon=True).start()
    with webdriver.Chrome(service=service, options=options) as driver:
        driver.get(url)
        started.set()
        print(json.dumps({"starting": False}), flush=True)
        page = Page(driver)
        {**vars(files), **vars(live)}[scene](page)
        page.check_hygiene(url.split("?")[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
