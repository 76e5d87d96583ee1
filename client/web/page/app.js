/** Keeps the query, asks xrayctl for its view every second, and hands that to each panel. */

import { fetchView } from "./api.js";
import { bannersPanel } from "./banners.js";
import { callsPanel, eventsPanel } from "./calls.js";
import { chosenPanel } from "./chosen.js";
import { byId, onChoice, showChoice } from "./dom.js";
import { filterPanel } from "./filter.js";
import { flamePanel } from "./flame.js";
import { showStatus, sidePanel } from "./side.js";
import { tablePanel } from "./table.js";

const REFRESH_MS = 1000;
const LOADING_REFRESH_MS = 150;

/** @type {import("./api.js").Query} */
const query = {
  window: 60,
  until: 0,
  process: "",
  function: "",
  sort: "self",
  search: "",
  offset: 0,
  zoom: "",
  calls: "all",
};

let latestMs = 0;
let timer = 0;
let fetching = false;
let outdated = false;

/** @type {import("./api.js").Navigate} */
function navigate(change) {
  Object.assign(query, change);
  outdated = true;
  refresh();
}

const banners = bannersPanel();
const panels = [
  banners.render,
  ...[filterPanel, sidePanel, tablePanel, chosenPanel, flamePanel, callsPanel, eventsPanel].map(
    (panel) => panel(navigate)
  ),
];

/** @param {import("./api.js").View} view */
function render(view) {
  latestMs = view.span.end_ms;
  query.offset = view.table.offset;
  query.function = view.chosen ? view.chosen.id : "";
  if (!view.processes.rows.some(({ id }) => id === query.process)) query.process = "";
  document.title = `${view.source.label} · xrayd`;
  byId("time-controls").hidden = !view.source.timed;
  showChoice("window", String(query.window));
  byId("pause").textContent = query.until ? "Resume" : "Pause";
  byId("pause").setAttribute("aria-pressed", String(query.until > 0));
  for (const panel of panels) panel(view, query);
}

/**
 * @param {import("./api.js").View} view
 * @returns {boolean} Whether a file is being read for it.
 */
function isLoading({ source, chosen }) {
  if (source.timed) return false;
  if (source.state === "live") return true;
  return chosen !== null && chosen.count > 0 && !chosen.series.length && !chosen.series_refused;
}

/** One request at a time. An answer to a query that has since changed is not shown. */
async function refresh() {
  if (fetching) return;
  clearTimeout(timer);
  fetching = true;
  outdated = false;
  const answer = await fetchView(query).catch((/** @type {Error} */ error) => error);
  fetching = false;
  const pauseMs = answer instanceof Error || !isLoading(answer) ? REFRESH_MS : LOADING_REFRESH_MS;
  if (outdated || !document.hidden) timer = setTimeout(refresh, outdated ? 0 : pauseMs);
  if (answer instanceof Error) {
    showStatus("Not connected", "bad");
    banners.fail(answer.message);
  } else if (!outdated) {
    render(answer);
  }
}

onChoice("window", (seconds) => navigate({ window: Number(seconds) }));
byId("pause").addEventListener("click", () => navigate({ until: query.until ? 0 : latestMs }));
document.addEventListener("visibilitychange", refresh);
refresh();
