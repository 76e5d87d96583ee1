/** A store's whole span: when its calls ended, when nobody watched, and when some were lost. */

import { bottomAxis, incidents, upright } from "./axes.js";
import { chart, nearest, NOTHING } from "./chart.js";
import { byId, element, shape } from "./dom.js";
import { formatCompact, formatCounted, formatStretch } from "./format.js";
import { timeScale } from "./scale.js";

/** @typedef {import("./api.js").View} View */

const BAR_MIN_PIXELS = 2;

/**
 * @param {(momentMs: number) => void} pick
 * @returns {import("./chart.js").Draw}
 */
function timelineDrawer(pick) {
  return (view, area, pointerX) => {
    const { gaps, span, timeline, unwatched } = view;
    if (!span.end_ms) return NOTHING;
    const x = timeScale(span, [area.left, area.right]);
    const heights = timeline.map(({ count }) => count);
    const most = Math.max(1, ...heights);
    const bars = timeline.map(({ start_ms: startMs, end_ms: endMs, count }) => {
      const height = Math.max(((area.bottom - area.top) * count) / most, BAR_MIN_PIXELS);
      const width = Math.max(x.at(endMs) - x.at(startMs) - 1, BAR_MIN_PIXELS);
      const box = { x: x.at(startMs), y: area.bottom - height, width, height };
      return shape("rect", { class: "bin p50", ...box });
    });
    const middles = timeline.map((bar) => (bar.start_ms + bar.end_ms) / 2);
    const stops = middles.map(x.at);
    const at = nearest(stops, pointerX);
    const pointed = timeline[at];
    const reading =
      pointed && `${formatCounted(pointed.count, "call")}, ${formatStretch(pointed, span)}`;
    const peak = { x: area.left - 6, y: area.top + 7, "text-anchor": "end" };
    return {
      shapes: [
        ...bottomAxis(x, area),
        shape("text", peak, formatCompact(most)),
        ...incidents(view, x, area),
        ...bars,
        pointed ? upright("cursor", stops[at], area, null) : null,
      ],
      legend: [
        element("span", "", reading || "Click for a moment’s calls"),
        ...(unwatched.length > 0 ? [element("span", "key unwatched", "nobody was watching")] : []),
        ...(gaps.length > 0 ? [element("span", "key loss", "calls may be lost")] : []),
      ],
      stops,
      heights,
      pick: pointed && (() => pick(middles[at])),
    };
  };
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: View) => void}
 */
export function timelinePanel(navigate) {
  const draw = timelineDrawer((moment) => {
    navigate({ moment, calls: "all" });
    byId("calls-card").scrollIntoView({ block: "nearest" });
  });
  const render = chart("timeline", draw);
  return (view) => {
    byId("timeline-card").hidden = !view.source.store;
    if (view.source.store) render(view);
  };
}
