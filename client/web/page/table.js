/** The function table. xrayctl sorts and searches, and sends one page of it. */

import { byId, element, fill, onChoice, syncList, titled } from "./dom.js";
import {
  formatClock,
  formatCompact,
  formatCount,
  formatDuration,
  formatPercent,
} from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */
/** @typedef {import("./api.js").Row} Row */

/** A p99 stands out if it is this many times the median, and long enough to matter. */
const TAIL_RATIO = 10;
const TAIL_MIN_NS = 1e6;

/**
 * @param {Row} row
 * @returns {HTMLElement}
 */
function nameCell({ name, full_name: fullName, muted_ms: mutedMs }) {
  const badge =
    mutedMs !== null &&
    titled(element("span", "badge warn", "muted"), `Calls were left out from ${formatClock(mutedMs)}`);
  const label = titled(element("span", "code clip", name), fullName);
  return element("td", "", element("div", "name", label, badge));
}

/**
 * @param {Row} row
 * @param {View} view
 * @returns {HTMLElement[]}
 */
function cells(row, { source, span, table }) {
  const perSecond = source.timed && span.observed_ns > 0;
  const calls = formatCompact(perSecond ? (row.count * 1e9) / span.observed_ns : row.count);
  const [self, total, p50, p99, max] = [row.self, row.total, row.p50, row.p99, row.max].map((ns) =>
    element("td", "", row.count ? formatDuration(ns, span.ticks) : "–")
  );
  if (row.p99 >= TAIL_MIN_NS && row.p99 >= TAIL_RATIO * row.p50) {
    titled(p99, `At least ${TAIL_RATIO} times the median`).className = "tail";
  }
  const share = formatPercent(row.self, table.self);
  titled(self, `${share} of all self time`).className = "share";
  self.style.setProperty("--part", share);
  const count = titled(element("td", "", calls), `${formatCount(row.count)} in all`);
  return [nameCell(row), count, self, total, p50, p99, max];
}

/**
 * @param {View} view
 * @param {Query} query
 * @returns {string} Why the table is empty.
 */
function explainEmpty({ source, span, processes }, { search }) {
  if (search && span.functions > 0) return `No function's name contains “${search}”.`;
  if (!source.timed && source.state === "live") return "Reading the trace…";
  if (source.filter) return "No call has matched the filter.";
  if (processes.count > 0 || source.state === "finished") return "No call has ended in this time.";
  return "No process is connected. Start one built with xrayd-gcc or xrayd-clang.";
}

/** @param {View["table"]} table */
function renderPager({ count, offset, rows }) {
  const end = offset + rows.length;
  const range = `${formatCount(offset + 1)}–${formatCount(end)} of ${formatCount(count)}`;
  fill(byId("page"), count > 0 && range);
  byId("page-back").toggleAttribute("disabled", offset === 0);
  byId("page-on").toggleAttribute("disabled", end >= count);
}

/** @param {string} sort */
function renderColumns(sort) {
  for (const heading of byId("columns").children) {
    if (heading.querySelector(`[value="${sort}"]`)) {
      heading.setAttribute("aria-sort", sort === "name" ? "ascending" : "descending");
    } else {
      heading.removeAttribute("aria-sort");
    }
  }
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @param {Row} row
 * @returns {HTMLElement}
 */
function createRow(navigate, { id }) {
  const row = element("tr");
  const choose = () => navigate({ function: id, calls: "chosen" });
  row.tabIndex = 0;
  // On the press, since a refresh may reorder the rows before the release.
  row.addEventListener("mousedown", choose);
  row.addEventListener("click", choose);
  row.addEventListener("keydown", (event) => {
    const targets = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, Enter: row };
    const next = targets[/** @type {keyof targets} */ (event.key)];
    if (!(next instanceof HTMLElement)) return;
    event.preventDefault();
    next.focus();
    next.click();
  });
  return row;
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: Query) => void}
 */
export function tablePanel(navigate) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  let page = { offset: 0, page_size: 0 };

  /** @param {Partial<Query>} change */
  function turn(change) {
    navigate({ offset: 0, ...change });
    for (const list of byId("functions").querySelectorAll(".scroll")) list.scrollTop = 0;
  }

  onChoice("columns", (sort) => turn({ sort }));
  search.addEventListener("input", () => turn({ search: search.value }));
  byId("page-back").addEventListener("click", () => turn({ offset: page.offset - page.page_size }));
  byId("page-on").addEventListener("click", () => turn({ offset: page.offset + page.page_size }));

  return (view, query) => {
    page = view.table;
    syncList(byId("rows"), view.table.rows, createRow.bind(null, navigate), (made, row) => {
      made.setAttribute("aria-current", String(row.id === query.function));
      fill(made, ...cells(row, view));
    });
    fill(byId("rows-empty"), view.table.count === 0 && explainEmpty(view, query));
    fill(byId("count-title"), view.source.timed ? "Calls/s" : "Calls");
    renderColumns(query.sort);
    renderPager(view.table);
  };
}
