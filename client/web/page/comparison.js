/** How a function's slow calls differ from its usual ones. */

import { byId, element, fill } from "./dom.js";
import {
  formatClock,
  formatCount,
  formatCounted,
  formatDuration,
  formatPercent,
} from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Comparison} Comparison */
/** @typedef {import("./dom.js").Child} Child */

const INDENTED_LEVELS = 12;

/**
 * The slow calls are those beyond the widest empty stretch of the histogram's upper half. If there
 * is no stretch in which durations double, they are those beyond the p99.
 *
 * @param {import("./api.js").Chosen} chosen
 * @returns {number}
 */
function suggestThreshold({ histogram, p50, p99 }) {
  let [threshold, widest] = [p99, 2];
  histogram.slice(1).forEach(([low], before) => {
    const from = histogram[before][1];
    if (low > p50 && low / from > widest) [threshold, widest] = [Math.sqrt(low * from), low / from];
  });
  return Math.round(Number(threshold.toPrecision(2)));
}

/**
 * @param {Child[]} label
 * @param {string} slow
 * @param {string} usual
 * @returns {HTMLElement}
 */
function pair(label, slow, usual) {
  const figures = [element("b", "", slow), element("span", "", usual)];
  return element("div", "pair", element("span", "", ...label), ...figures);
}

/**
 * @param {string} title
 * @param {Child[]} rows
 * @returns {HTMLElement}
 */
function column(title, rows) {
  const names = ["slow", "usual"].map((name) => element("span", "faint", name));
  const heading = element("div", "pair", element("h3", "", title), ...names);
  return element("section", "", heading, ...rows);
}

/**
 * @param {Comparison} comparison
 * @param {(ns: number) => string} time
 * @returns {HTMLElement[]}
 */
function columns({ differences, has_values: hasValues, paths, values }, time) {
  /** @type {(parent: string, level: number) => HTMLElement[]} */
  const branches = (parent, level) =>
    paths
      .filter((path) => path.parent === parent)
      .flatMap(({ id, name, slow, usual, slow_calls: many, usual_calls: usually }) => {
        const [a, b] = [many, usually].map((calls) => formatCount(Number(calls.toPrecision(2))));
        const counts = a !== b && element("span", "faint", ` ×${a}, usually ×${b}`);
        const row = pair([element("span", "code", name), counts], time(slow), time(usual));
        row.style.setProperty("--level", String(Math.min(level, INDENTED_LEVELS)));
        return [row, ...branches(id, level + 1)];
      });
  const extras = differences.map(({ name, state, slow, usual }) => {
    const label = [element("span", "code", name), state && element("span", "faint", ` ${state}`)];
    return pair(label, time(slow), time(usual));
  });
  const shared = values.map(({ text, slow, usual }) =>
    pair([element("span", "code", text)], formatPercent(slow, 1), formatPercent(usual, 1))
  );
  const none = hasValues
    ? "No value, beyond what chance would give."
    : "They have no captured or logged values. --capture adds some.";
  return [
    column("Where the extra time went", extras),
    column("What the slow calls share", shared.length > 0 ? shared : [element("p", "faint", none)]),
    column("The mean call", branches("0", 0)),
  ];
}

/**
 * @param {Comparison} comparison
 * @param {View} view
 * @param {(ns: number) => string} time
 * @returns {string}
 */
function summarize({ finished, partial, refusal, since_ms: sinceMs, slow, usual }, view, time) {
  if (refusal) return `They cannot be compared: ${refusal}.`;
  const whose = view.processes.count > 1 ? ", in all processes" : "";
  const when = view.source.timed ? `Since ${formatClock(sinceMs)}` : "In this trace";
  const lead = `${when}${whose}${view.source.timed || finished ? "" : ", so far"}`;
  const slowCalls = formatCounted(slow.count, "slow call");
  if (slow.sample === 0 || usual.sample === 0) {
    const end = finished ? "There is nothing to compare." : "Waiting for both kinds.";
    return `${lead}: ${slowCalls}, and ${formatCount(usual.count)} others. ${end}`;
  }
  const sample = usual.sample < usual.count ? `, by a sample of ${formatCount(usual.sample)}` : "";
  return (
    `${lead}: ${slowCalls} took ${time(slow.mean)} on average, and the other ` +
    `${formatCount(usual.count)} took ${time(usual.mean)}${sample}.` +
    (partial ? " Some callees or values are left out." : "")
  );
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View, query: import("./api.js").Query) => void}
 */
export function comparisonPanel(navigate) {
  const input = /** @type {HTMLInputElement} */ (byId("comparison-over"));
  /** @type {import("./api.js").Chosen?} */
  let chosen = null;
  let over = NaN;
  byId("compare").addEventListener("click", () => {
    if (chosen) navigate({ compare: chosen.id, over: suggestThreshold(chosen) });
    byId("comparison-card").hidden = false;
    byId("comparison-card").scrollIntoView({ block: "center" });
  });
  byId("comparison-form").addEventListener("submit", (event) => {
    event.preventDefault();
    navigate({ over: Math.round(input.valueAsNumber * 1e6) });
  });
  byId("comparison-close").addEventListener("click", () => {
    byId("compare").focus({ preventScroll: true });
    navigate({ compare: "", over: 0 });
  });

  return (view, query) => {
    const { comparison, source, span } = view;
    chosen = view.chosen;
    byId("compare").hidden = !source.compares || !chosen || chosen.count < 2;
    byId("comparison-card").hidden = !comparison;
    if (query.over !== over) input.valueAsNumber = (over = query.over) / 1e6;
    if (!comparison) return;
    const time = (/** @type {number} */ ns) => (ns > 0 ? formatDuration(ns, span.ticks) : "–");
    const hasBoth = comparison.slow.sample > 0 && comparison.usual.sample > 0;
    fill(byId("comparison-title"), `Slow and usual calls of ${comparison.name}`);
    fill(byId("comparison-summary"), summarize(comparison, view, time));
    fill(byId("comparison"), ...(hasBoth ? columns(comparison, time) : []));
  };
}
