/** Keeps the query, asks xrayctl for its view every second, and hands that to each panel. */

import { readAddress, writeAddress } from "./address.js";
import { fetchView, TokenError } from "./api.js";
import { bannersPanel } from "./banners.js";
import { callsPanel, runningPanel } from "./calls.js";
import { chosenPanel } from "./chosen.js";
import { comparisonPanel } from "./comparison.js";
import { byId, isInSight, onChoice, showChoice } from "./dom.js";
import { eventsPanel } from "./events.js";
import { filterPanel } from "./filter.js";
import { flamePanel } from "./flame.js";
import { sidePanel } from "./side.js";
import { isReading, showRefusedToken, showSilence, statusPanel } from "./status.js";
import { tablePanel } from "./table.js";
import { timelinePanel } from "./timeline.js";

const REFRESH_MS = 1000;
const READING_REFRESH_MS = 250;
/** Often enough for xrayctl to keep the tab's filter running. */
const HIDDEN_REFRESH_MS = 30000;
const PATIENCE_MS = 2500;

let query = readAddress();
let latestMs = 0;
let answeredMs = Date.now();
let timer = 0;
let fetching = false;
let outdated = false;
let revealing = false;
/** The call that is open only because it is the slowest of a live list. */
let slowest = "";

/** @type {import("./api.js").Navigate} */
function navigate(change, isStep = true) {
  revealing = revealing || "function" in change;
  // The open call is one of a list, which any of these replaces.
  const relists = ["filter", "window", "process", "function", "calls", "moment"];
  if (relists.some((key) => key in change)) query = { ...query, call: "" };
  if ("filter" in change || "process" in change) query = { ...query, fallback: "" };
  query = { ...query, ...change };
  slowest = "";
  writeAddress(query, isStep);
  outdated = true;
  refresh();
}

const panels = [
  statusPanel,
  bannersPanel,
  filterPanel,
  sidePanel,
  timelinePanel,
  tablePanel,
  chosenPanel,
  comparisonPanel,
  flamePanel,
  runningPanel,
  callsPanel,
  eventsPanel,
].map((panel) => panel(navigate));

/**
 * Takes over what xrayctl has chosen, so that it holds still and a link shows the same.
 *
 * @param {import("./api.js").View} view
 */
function settle(view) {
  if (revealing) query = { ...query, offset: view.table.offset, zoom: view.flame.zoom || "" };
  if (view.chosen && !isReading(view)) {
    query = { ...query, fallback: view.chosen.id === query.function ? "" : view.chosen.id };
  }
  slowest = view.open && view.source.timed && !query.call ? view.open.call.id : "";
  revealing = false;
  writeAddress(query, false);
}

/** @param {import("./api.js").View} view */
function render(view) {
  latestMs = view.span.end_ms;
  settle(view);
  document.title = `${view.source.label} · xrayd`;
  byId("time-controls").hidden = !view.source.timed;
  showChoice("window", String(query.window));
  byId("pause").textContent = query.until ? "Resume" : "Pause";
  byId("pause").setAttribute("aria-pressed", String(query.until > 0));
  for (const panel of panels) panel(view, query);
}

/** One request at a time. An answer to a query that has since changed is not shown. */
async function refresh() {
  if (fetching) return;
  clearTimeout(timer);
  fetching = true;
  outdated = false;
  // It may be being read, so a slower one must not replace it.
  if (slowest && isInSight(byId("calls"))) query = { ...query, call: slowest };
  timer = setTimeout(() => showSilence(answeredMs, "It is suspended, or busy."), PATIENCE_MS);
  const answer = await fetchView(query, revealing ? "reveal" : "").catch(
    (/** @type {Error} */ error) => error
  );
  clearTimeout(timer);
  fetching = false;
  const pauseMs = answer instanceof Error || !isReading(answer) ? REFRESH_MS : READING_REFRESH_MS;
  timer = setTimeout(refresh, outdated ? 0 : document.hidden ? HIDDEN_REFRESH_MS : pauseMs);
  if (answer instanceof Error) {
    if (answer instanceof TokenError) showRefusedToken(answeredMs);
    else showSilence(answeredMs, answer.message);
    return;
  }
  answeredMs = Date.now();
  if (!outdated) render(answer);
}

onChoice("window", (seconds) => navigate({ window: Number(seconds), moment: 0 }));
byId("pause").addEventListener("click", () => navigate({ until: query.until ? 0 : latestMs }));
document.addEventListener("visibilitychange", refresh);
addEventListener("popstate", () => {
  query = readAddress();
  navigate({}, false);
});
// What has the focus must not scroll under the bar, whose height varies.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${byId("bar").offsetHeight + 8}px`;
}).observe(byId("bar"));
refresh();
