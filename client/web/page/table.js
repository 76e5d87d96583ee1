/** The function table. xrayctl sorts and searches, and sends one page of it. */

import { byId, element, fill, onChoice, scrollWithin, syncList, titled } from "./dom.js";
import {
  formatClock,
  formatCompact,
  formatCount,
  formatDuration,
  formatPercent,
  formatTime,
} from "./format.js";
import { nameLabel } from "./name.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Row} Row */

/** A p99 stands out if it is this many times the median, and long enough to matter. */
const TAIL_RATIO = 10;
const TAIL_MIN_NS = 1e6;

/**
 * @param {Row} row
 * @param {import("./api.js").Span} span
 * @returns {HTMLElement}
 */
function nameCell({ name, full_name: fullName, muted_ms: mutedMs }, span) {
  const badge =
    mutedMs !== null &&
    titled(
      element("span", "badge warn", "muted"),
      `Calls were left out from ${formatTime(mutedMs, span)}`
    );
  return element("td", "", element("div", "name", nameLabel(name, fullName), badge));
}

/**
 * @param {Row} row
 * @param {View} view
 * @returns {HTMLElement[]}
 */
function cells(row, { source, span, table }) {
  const perSecond = source.timed && row.observed_ns > 0;
  const calls = formatCompact(perSecond ? (row.count * 1e9) / row.observed_ns : row.count);
  const [self, total, p50, p99, max] = [row.self, row.total, row.p50, row.p99, row.max].map((ns) =>
    element("td", "", row.count ? formatDuration(ns, span.ticks) : "–")
  );
  if (row.p99 >= TAIL_MIN_NS && row.p99 >= TAIL_RATIO * row.p50) {
    titled(p99, `At least ${TAIL_RATIO} times the median`).className = "tail";
  }
  const share = formatPercent(row.self, table.self);
  titled(self, `${share} of all self time`).className = "share";
  self.style.setProperty("--part", share);
  const within = perSecond ? formatDuration(row.observed_ns, false) : "all";
  const count = titled(element("td", "", calls), `${formatCount(row.count)} in ${within}`);
  return [nameCell(row, span), count, self, total, p50, p99, max];
}

/**
 * @param {View} view
 * @param {Query} query
 * @returns {string} Why the table is empty.
 */
function explainEmpty({ source, span, processes }, { search }) {
  if (search && span.functions > 0) return `No function's name contains “${search}”.`;
  if (!source.timed && source.state === "live") return "Reading the trace…";
  if (source.refusal) return "The filter is not running.";
  const since = source.timed ? `, which began at ${formatClock(source.filter_ms)}` : "";
  if (source.filter) return `No call has matched the filter${since}.`;
  if (processes.count > 0 || source.state === "finished") return "No call has ended in this time.";
  return "No process is connected. Start one built with xrayd-gcc or xrayd-clang.";
}

/** @param {View["table"]} table */
function renderPager({ count, offset, rows }) {
  const end = offset + rows.length;
  const range = `${formatCount(offset + 1)}–${formatCount(end)} of ${formatCount(count)}`;
  fill(byId("page"), count > 0 && range);
  byId("page-back").setAttribute("aria-disabled", String(offset === 0));
  byId("page-on").setAttribute("aria-disabled", String(end >= count));
}

/** @param {string} sort */
function renderColumns(sort) {
  for (const heading of byId("columns").children) {
    if ((heading.firstElementChild || heading).getAttribute("value") === sort) {
      heading.setAttribute("aria-sort", sort === "name" ? "ascending" : "descending");
    } else {
      heading.removeAttribute("aria-sort");
    }
  }
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(row: Row) => HTMLElement}
 */
function rowCreator(navigate) {
  // A run of arrow presses is one step for Back.
  let isArrowing = false;
  addEventListener("popstate", () => (isArrowing = false));

  /** @type {(row: HTMLElement, byArrow: boolean) => void} */
  function choose(row, byArrow) {
    navigate({ function: row.dataset.id, calls: "chosen" }, !(byArrow && isArrowing));
    isArrowing = byArrow;
  }

  return () => {
    const row = element("tr");
    // On the press, since a refresh may reorder the rows before the release.
    row.addEventListener("mousedown", () => choose(row, false));
    row.addEventListener("click", ({ detail }) => detail === 0 && choose(row, false));
    row.addEventListener("keydown", (event) => {
      const targets = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, Enter: row };
      const next = targets[/** @type {keyof targets} */ (event.key)];
      if (event.key === "Tab") isArrowing = false;
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      [row.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
      choose(next, next !== row);
    });
    return row;
  };
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function tablePanel(navigate) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const create = rowCreator(navigate);
  let page = { offset: 0, page_size: 0 };
  let current = "";
  let isTyping = false;

  /** @type {import("./api.js").Navigate} */
  const turn = (change, isStep) => {
    navigate({ offset: 0, ...change }, isStep);
    byId("table-scroll").scrollTop = 0;
  };

  onChoice("columns", (sort) => turn({ sort }));
  search.addEventListener("input", () => {
    turn({ search: search.value }, !isTyping);
    isTyping = true;
  });
  search.addEventListener("blur", () => (isTyping = false));
  addEventListener("popstate", () => (isTyping = false));
  for (const [id, step] of /** @type {const} */ ([["page-back", -1], ["page-on", 1]])) {
    byId(id).addEventListener("click", () => {
      if (byId(id).getAttribute("aria-disabled") === "true") return;
      turn({ offset: Math.max(page.offset + step * page.page_size, 0) });
    });
  }

  return (view, query) => {
    const chosen = view.chosen ? view.chosen.id : "";
    page = view.table;
    if (search.value !== query.search) search.value = query.search;
    // The table is one stop for Tab, and the arrow keys move within it.
    const stop = view.table.rows.find(({ id }) => id === chosen) || view.table.rows[0];
    syncList(byId("rows"), view.table.rows, create, (made, row) => {
      made.tabIndex = row === stop ? 0 : -1;
      made.setAttribute("aria-current", String(row.id === chosen));
      fill(made, ...cells(row, view));
    });
    if (chosen !== current) scrollWithin(byId("table-scroll"), "[aria-current=true]");
    current = chosen;
    fill(byId("rows-empty"), view.table.count === 0 && explainEmpty(view, query));
    fill(byId("count-title"), view.source.timed ? "Calls/s" : "Calls");
    renderColumns(query.sort);
    renderPager(view.table);
  };
}
