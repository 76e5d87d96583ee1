/**
 * What xrayctl serves. Moments are in milliseconds of Unix time, and durations in nanoseconds.
 * Ids are strings that stay the same for as long as xrayctl runs.
 *
 * @typedef {object} Query What the user is looking at.
 * @property {number} window The seconds to cover, or 0 for all.
 * @property {number} until The moment at which it is paused, or 0.
 * @property {string} process An id, or "" for all.
 * @property {string} function The chosen function's id, or "" to get the table's first.
 * @property {string} sort
 * @property {string} search
 * @property {number} offset The table's first row.
 * @property {string} zoom The id of the flame graph's widest frame, or "".
 * @property {string} calls Whose slowest calls to show: "all" or "chosen".
 *
 * @typedef {(change: Partial<Query>) => void} Navigate
 *
 * @typedef {object} Source
 * @property {string} label
 * @property {"live" | "finished" | "disconnected"} state
 * @property {boolean} timed Whether its statistics come interval by interval.
 * @property {string} filter
 * @property {string?} filter_fixed Why the filter cannot be changed.
 * @property {number} budget_percent
 *
 * @typedef {object} Span The time that the figures cover.
 * @property {number} start_ms
 * @property {number} end_ms
 * @property {number} observed_ns How much of it was observed.
 * @property {boolean} trimmed Older figures were dropped to stay within memory.
 * @property {boolean} ticks Durations are in ticks of an unknown rate.
 * @property {number} calls
 * @property {number} functions
 * @property {number} events
 *
 * @typedef {object} Process
 * @property {string} id
 * @property {string} name
 * @property {string?} host
 * @property {number} pid
 * @property {string} state
 * @property {boolean} replayed
 * @property {number} calls
 * @property {number} lost_records
 * @property {number} lost_calls
 * @property {number} gaps
 * @property {number} muted
 *
 * @typedef {object} Loss
 * @property {number} start_ms
 * @property {number} end_ms
 * @property {string} cause
 * @property {number} lost_records
 * @property {number} lost_calls
 * @property {boolean} uncounted More was lost than could be counted.
 *
 * @typedef {object} Row
 * @property {string} id
 * @property {string} name Shortened, if it is a long C++ name.
 * @property {string} full_name
 * @property {number?} muted_ms
 * @property {number} count
 * @property {number} self
 * @property {number} total
 * @property {number} min
 * @property {number} p50
 * @property {number} p90
 * @property {number} p99
 * @property {number} max
 *
 * @typedef {{start_ms: number, end_ms: number, count: number, p50: number, p99: number,
 *            max: number}} Point
 * @typedef {[low: number, high: number, count: number]} Bucket
 * @typedef {Row & {series: Point[], series_refused: string, histogram: Bucket[]}} Chosen
 *     In a file, the series' times count from the function's first call.
 *
 * @typedef {object} Frame
 * @property {string} id
 * @property {string?} parent
 * @property {string} function
 * @property {string} name
 * @property {boolean} muted
 * @property {number} count
 * @property {number} self
 * @property {number} value Its self time and that of all beneath it.
 *
 * @typedef {object} LoggedEvent
 * @property {string} time
 * @property {string?} type
 * @property {string} text
 * @property {number} omitted_bytes
 *
 * @typedef {LoggedEvent & {id: string, origin: string}} TailEvent
 *
 * @typedef {object} Call
 * @property {string} id
 * @property {string} name
 * @property {string} origin
 * @property {string} time
 * @property {number} duration
 * @property {number} self
 * @property {string} end
 * @property {string[]} args In decimal, since they have 64 bits.
 * @property {string[]} stack
 * @property {number} callers_omitted
 * @property {string[]} captured Each as `name = value`.
 * @property {LoggedEvent[]} events
 * @property {number} events_omitted
 *
 * @typedef {object} View
 * @property {Source} source
 * @property {Span} span
 * @property {{id: string, text: string}[]} notices
 * @property {{count: number, rows: Process[]}} processes
 * @property {Loss[]} losses
 * @property {{count: number, names: string[], times_ms: number[]}} muted
 * @property {{count: number, offset: number, page_size: number, self: number, rows: Row[]}} table
 * @property {Chosen?} chosen
 * @property {{trail: {id: string, name: string}[], value: number, frames: Frame[]}} flame
 * @property {Call[]} calls
 * @property {TailEvent[]} events
 *
 * @typedef {{message: string, column: number}} Refusal
 */

const token = new URLSearchParams(location.search).get("token") || "";

/**
 * @param {string} path
 * @param {Partial<Query>} query
 * @param {RequestInit} [options]
 * @returns {Promise<Response>} Rejects with a sentence for the user.
 */
async function request(path, query, options) {
  const parameters = new URLSearchParams({ token });
  for (const [key, value] of Object.entries(query)) parameters.set(key, String(value));
  const response = await fetch(`api/${path}?${parameters}`, options).catch(() => {
    throw new Error("xrayctl web does not answer. If it was restarted, open its new URL.");
  });
  if (!response.ok && response.status !== 422) throw new Error(await response.text());
  return response;
}

/**
 * @param {Query} query
 * @returns {Promise<View>}
 */
export async function fetchView(query) {
  return (await request("view", query)).json();
}

/**
 * @param {string} filter
 * @returns {Promise<Refusal?>}
 */
export async function applyFilter(filter) {
  const response = await request("filter", {}, { method: "POST", body: filter });
  return response.ok ? null : response.json();
}
