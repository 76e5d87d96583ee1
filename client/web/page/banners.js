/** What the reader must know before trusting the figures: losses, muting and warnings. */

import { byId, element, fill, syncList } from "./dom.js";
import { formatClock, formatCount, formatCounted } from "./format.js";

/** @typedef {import("./api.js").View} View */
/** @typedef {{id: string, tone: string, title: string, text: string, closes?: boolean}} Banner */

/** @type {Record<string, [noun: string, reason: string]>} */
const CAUSES = {
  "producer-overflow": ["record", "a process could not record them"],
  "subscriber-overflow": ["call", "xrayctl did not keep up"],
  damaged: ["record", "part of the trace is damaged"],
  limit: ["record", "a limit of the daemon was reached"],
  disconnected: ["call", "the connection was down"],
};

/**
 * @param {import("./api.js").Loss[]} losses Of one cause.
 * @returns {string}
 */
function describeLosses(losses) {
  const [noun, reason] = CAUSES[losses[0].cause] || ["record", losses[0].cause];
  const records = losses.reduce((sum, loss) => sum + loss.lost_records, 0);
  const calls = losses.reduce((sum, loss) => sum + loss.lost_calls, 0);
  const amounts = [
    records && formatCounted(records, "record"),
    calls && formatCounted(calls, "call"),
  ];
  const lost = amounts.filter(Boolean).join(" and ");
  if (!losses.some((loss) => loss.uncounted)) return `${lost || `0 ${noun}s`}: ${reason}`;
  return `${lost ? `Over ${lost}` : `An unknown number of ${noun}s`}: ${reason}`;
}

/**
 * @param {View} view
 * @returns {Banner[]}
 */
function lossBanners({ gaps, losses, source }) {
  if (losses.length === 0 && gaps.length > 0) {
    const endMs = Math.max(...gaps.map((gap) => gap.end_ms));
    const who = source.compares ? source.peer : `${source.peer}, or a host,`;
    const text = source.timed
      ? `${who} was away until ${formatClock(endMs)}.`
      : "Tracing had gaps, in which calls may have been lost. They are marked in red.";
    return [{ id: "away", tone: "bad", title: "Lost", text }];
  }
  return [...new Set(losses.map((loss) => loss.cause))].map((cause) => {
    const own = losses.filter((loss) => loss.cause === cause);
    const when = source.timed ? `, last at ${formatClock(own[own.length - 1].end_ms)}` : "";
    const text = `${describeLosses(own)}${when}. The figures leave those calls out.`;
    return { id: cause, tone: "bad", title: "Lost", text };
  });
}

/**
 * @param {View} view
 * @returns {Banner[]}
 */
function unreadBanners({ source: { unread } }) {
  const text = `${unread} could not be read, so the figures lack it. xrayctl's terminal says why.`;
  return unread ? [{ id: "unread", tone: "bad", title: "Unread", text }] : [];
}

/**
 * @param {View} view
 * @returns {Banner[]}
 */
function mutingBanners({ muted, source }) {
  if (muted.count === 0) return [];
  const more = muted.count - muted.names.length;
  const names = muted.names.join(", ") + (more > 0 ? ` and ${formatCount(more)} more` : "");
  const percent = source.timed && source.budget_percent;
  const budget = percent ? `${percent}% of CPU time` : "the budget that it was made with";
  const text =
    `${names}, to keep the trace within ${budget}. ` +
    "A muted function's calls are missing, and its time counts as its caller's." +
    (percent ? " --budget off keeps them all." : "");
  return [{ id: "muted", tone: "warn", title: "Muted", text }];
}

/**
 * @param {View} view
 * @returns {Banner[]}
 */
function noticeBanners({ notices, span }) {
  const trimmed = { id: "trimmed", text: "The oldest figures were dropped to stay within memory." };
  return [...notices, ...(span.trimmed ? [trimmed] : [])].map(({ id, text }) => ({
    id: `notice-${id}`,
    tone: "",
    title: "Note",
    text,
    closes: true,
  }));
}

/** @returns {(view: View) => void} */
export function bannersPanel() {
  const closed = new Set();

  /**
   * @param {Banner} banner
   * @returns {HTMLElement}
   */
  function create({ id, tone, title, closes }) {
    const close = element("button", "", "×");
    const made = element("p", `banner ${tone}`, element("b", "", title), element("span"));
    close.setAttribute("aria-label", "Dismiss");
    close.addEventListener("click", () => {
      closed.add(id);
      made.remove();
    });
    if (closes) made.append(close);
    return made;
  }

  return (view) => {
    const kinds = [unreadBanners, lossBanners, mutingBanners, noticeBanners];
    const open = kinds.flatMap((kind) => kind(view)).filter(({ id }) => !closed.has(id));
    syncList(byId("banners"), open, create, (made, { text }) => fill(made.children[1], text));
  };
}
