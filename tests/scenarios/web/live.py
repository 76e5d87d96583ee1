"""Scenes on running programs. The test acts when a scene prints what it is awaiting."""

import re

from page import Page


def slow_path(page: Page) -> None:
    page.expect("#processes", "slow_path")
    page.expect("#rows tr:first-child", "read_disk")
    page.click("#rows .code", "read_disk")
    page.expect("#calls details[open] .stack", "main > handle > look_up > read_disk")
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
    page.expect_all("#flame .trail", ["all", "main", "handle"])
    page.expect_all("#flame .frame", ["look_up", "read_disk"])
    page.click("#flame-reset")
    page.expect("#flame .frame", "handle")

    page.click("#pause")
    page.expect("#status", "Paused")
    totals = page.texts("#totals")
    page.click("#pause")
    page.until("new totals", lambda: page.texts("#totals") != totals)


def tabs_and_links(page: Page) -> None:
    """On the example server."""
    driver = page.driver
    page.resize(1400, 1200)
    page.click("#rows .code", "handle_request")
    page.click("#columns button", "Total")
    page.click("#window button", "15 min")
    page.click("#processes button", "pid ")
    page.type("#search", "e_r")
    page.expect_all("#rows .code", ["handle_request"])
    page.click("#flame button", "handle_request")
    page.type("#search", "_")
    page.expect("#events .event")
    page.click("#pause")
    page.expect("#status", "Paused at")
    panels = "#status, #totals, #processes, #rows, #chosen, #flame, #calls, #events, [aria-sort]"
    paused, link, first_tab = page.texts(panels), driver.current_url, driver.current_window_handle

    driver.switch_to.new_window("window")
    page.resize(1400, 1200)
    driver.get(link)
    page.until("the same page from its link", lambda: page.texts(panels) == paused)
    page.expect("#window [aria-pressed=true]", "15 min")
    page.expect("#flame-reset:not([hidden])")
    page.type("#filter-text", r'data =~ "(\w+\s*)+table"' + "\n")
    page.expect("#filter-error:not([hidden])", "work")
    page.type("#filter-text", "data.user == 42\n")
    page.expect("#status", "Live")
    page.expect("#events", '"user":42')
    assert set(re.findall(r'"user":(\d+)', page.texts("#events")[0])) == {"42"}
    driver.refresh()
    page.expect("#events-hint", "matching calls")
    driver.close()

    driver.switch_to.window(first_tab)
    panels = panels.replace("#calls, ", "")
    paused = page.texts(panels)
    page.click("#processes button", "All processes")
    page.expect("#processes [aria-pressed=true]", "All processes")
    page.await_refreshes(2)
    assert page.texts(panels) == paused
    driver.back()
    page.expect("#processes [aria-pressed=true]", "pid ")
    driver.back()
    page.expect("#status", "Live")


def running_call(page: Page) -> None:
    page.expect("#calls [open] .title", "serve")
    page.await_refreshes(2)
    first = page.texts("#calls [open] > summary")
    page.expect("#hang:not([hidden])", "has been in await_reply for ")
    page.expect("#status.bad", "Hanging")
    page.expect("#processes .badge", "hanging")
    page.type("#filter-text", "duration > 1h\n")
    page.expect("#running-hint", "whatever the filter")
    page.click("#hang-show")
    page.expect("#running [open] .title", "serve")
    page.expect("#running [open] .event", "asking")
    page.focus("#running summary")
    page.expect("#running [open] .badge", "ended")
    page.expect("#running [open] summary:focus")
    page.expect("#status.good", "Live")
    page.driver.refresh()
    page.expect("#running [open] .legend .blocked, #running [open] .legend .unknown", " s")
    page.driver.back()
    page.driver.back()
    page.expect_all("#calls [open] > summary", first)
    page.click("#rows .code", "serve")
    page.expect("#calls [open] .legend .blocked", " s")
    order = page.texts("#calls [open] .tree > :not(.sampled) .code")
    assert order == ["serve", "asking", "await_reply", "parse"], order
    share = page.run("""const part = document.querySelector('#calls [open] .meter .blocked');
                        return part.offsetWidth / part.parentNode.offsetWidth""")
    assert share > 0.5, share


def own_service(page: Page) -> None:
    page.expect("#processes .service", "3 processes")
    page.expect_all("#processes b", ["All processes (3)", "family"])
    page.click("#processes .service")
    page.click("#processes .member:last-child")
    page.expect("#processes .member[aria-pressed=true]")
    page.expect("#chosen-name", "work")

    # The list goes on below the call that is being read, and says what it holds back.
    page.run("document.querySelector('#calls-card').scrollIntoView()")
    page.until("a call in the link", lambda: "call=" in page.driver.current_url)
    read = page.texts("#calls [open] > summary")
    page.await_refreshes(2)
    assert page.texts("#calls > :first-child > summary") == read

    page.driver.get(re.sub("call=[^&]*", "call=1", page.driver.current_url))
    page.expect("#calls-gone:not([hidden])")
    page.expect("#alarm", "Link expired")
    page.driver.get("about:blank")
    page.driver.get_log("browser")


def muted_and_lost(page: Page) -> None:
    page.expect("#banners", "within 2% of CPU time")
    page.expect("#rows tr", "tinymuted")
    page.expect("#processes", "1 muted")
    page.expect("#status", "Reconnecting")
    page.expect("#alarm", "The daemon has been away since ")
    # A slow daemon may also have lost a known number of records before.
    page.until("a loss of unknown size",
               lambda: bool(re.search(r"Lost(unknown|[\d,]+\+)", page.texts("#totals")[0])))
    page.expect("#banners", "the connection was down")
    page.expect("#alarm:empty")
    page.click("#rows .code", "batch")
    page.expect("#latency .loss")
    page.expect("#latency .muting")
    page.expect("#processes", "All processes (1)")


def suspended(page: Page) -> None:
    page.resize(400, 600)
    page.expect("#rows", "handle")
    page.run("scrollTo(0, document.body.scrollHeight)")
    for warning in ["The daemon has sent nothing since", "xrayctl web has not answered since"]:
        page.expect("#alarm", warning)
        page.expect_in_sight("#alarm")
        page.expect("#status.bad")
        page.expect("#status.good", "Live")


def fleet(page: Page) -> None:
    page.expect("#processes", "All processes (2)")
    page.expect_all("#rows .code", ["step", "work"])
    page.type("#filter-text", "duration > 5ms\n")
    page.expect("#filter-error:not([hidden])", "--stats-filter")
    page.type("#filter-text", 'function == "step"\n')
    page.expect("#rows-empty", "No call has matched")
    page.expect("#processes", "All processes (2)")
    page.expect_all("#rows .code", ["step"])
    page.expect("#events-empty", "No events of matching calls")
    page.expect("#alarm", "The NATS server has been away since")
