/** The list of events. */

import { eventLine } from "./call.js";
import { listedTime, timeOf } from "./calls.js";
import { byId, element, fill, syncList, titled } from "./dom.js";
import { formatCount, formatStretch } from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {import("./api.js").Query} Query */

/**
 * @param {View} view
 * @param {Query} query
 * @returns {string}
 */
function explainNoEvents(view, query) {
  const time = listedTime(view, query);
  if (view.source.filter) return `No events of matching calls ${time}.`;
  return `No events ${time}.${view.span.events ? "" : " A program logs them with xrayd_event()."}`;
}

/** @returns {(view: View, query: Query) => void} */
export function eventsPanel() {
  return (view, query) => {
    const { events, moment, source, span } = view;
    syncList(byId("events"), events, () => element("div"), (row, event) => {
      fill(titled(row, event.origin), eventLine(event, timeOf(event, span)));
    });
    let hint = span.events > events.length ? `A sample of ${formatCount(span.events)}` : "All";
    if (source.filter) hint = "A sample from matching calls";
    if (moment.length > 0) hint = `A sample from ${formatStretch(moment[0], span)}`;
    fill(byId("events-hint"), events.length > 0 && `${hint}, newest first`);
    fill(byId("events-empty"), events.length === 0 && explainNoEvents(view, query));
  };
}
