/**
 * What xrayctl serves. Moments are in milliseconds, and durations in nanoseconds.
 * Ids are strings that stay the same for as long as xrayctl runs.
 *
 * @typedef {object} Query What the user is looking at.
 * @property {string?} filter Null for that of the command line.
 * @property {number} window The seconds to cover, or 0 for all.
 * @property {number} until The moment at which it is paused, or 0.
 * @property {string} process An id, or "" for all.
 * @property {string} function The id of the function that the reader chose, or "".
 * @property {string} fallback That of the one which was shown in its place, or "".
 * @property {string} sort
 * @property {string} search
 * @property {number} offset The table's first row.
 * @property {string} zoom The id of the flame graph's widest frame, or "".
 * @property {string} calls Whose slowest calls to show: "all" or "chosen".
 * @property {number} moment If not 0, calls and events are those of the chart's point at this time.
 * @property {string} call The open call's id, "none", or "" for the slowest.
 * @property {string} compare The id of the function whose calls are compared, or "".
 * @property {number} over Its calls that take longer are the slow ones.
 *
 * @typedef {(change: Partial<Query>, isStep?: boolean) => void} Navigate Back undoes a step.
 *
 * @typedef {object} Source
 * @property {string} label
 * @property {"live" | "finished" | "disconnected" | "stalled" | "refused"} state
 * @property {number} [since_ms] When it was disconnected, or stalled.
 * @property {Refusal} [refusal]
 * @property {string} [progress] How much of a file has been read.
 * @property {string} peer What it is connected to, as the subject of a sentence.
 * @property {boolean} timed Whether its statistics come interval by interval.
 * @property {boolean} store
 * @property {boolean} compares Whether it has the usual calls too.
 * @property {string?} unread The traces that could not be read.
 * @property {string} filter
 * @property {number} filter_ms When it began to count.
 * @property {string} first_filter That of the command line.
 * @property {string?} filter_fixed Why no new filter can be started.
 * @property {number} budget_percent
 *
 * @typedef {object} Span The time that the figures cover.
 * @property {number} start_ms
 * @property {number} end_ms
 * @property {number} observed_ns How much of it was observed.
 * @property {boolean} unix_time Otherwise moments count from no known time.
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
 * @property {number} ppid Or 0.
 * @property {string?} unit Of systemd.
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
 * @property {number} observed_ns For how long its program was observed.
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
 * @typedef {Row & {series: Point[], histogram: Bucket[]}} Chosen
 * @typedef {{start_ms: number, end_ms: number}} Stretch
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
 * @property {string} time As xrayctl spells it, for when `time_ms` is null.
 * @property {number?} time_ms Null unless it is on the clock of the span.
 * @property {string?} type
 * @property {string} text
 * @property {number} omitted_bytes
 *
 * @typedef {LoggedEvent & {id: string, origin: string}} TailEvent
 * @typedef {LoggedEvent & {offset: number, callee: number?, callees_before: number}} CallEvent
 *     It was logged by that callee, once that many of the call's callees had been entered.
 *
 * @typedef {{blocked: number, preempted: number, unsplit: number}} Waits The rest was running.
 *
 * @typedef {object} Callee The calls of one function under one parent.
 * @property {number?} parent An earlier callee's index, or null for the call itself.
 * @property {string} name
 * @property {boolean} muted
 * @property {boolean} at_least
 * @property {string} [values] What the slowest of them captured.
 * @property {number} count
 * @property {number} total
 * @property {number} self
 * @property {Waits?} waits
 *
 * @typedef {object} Cause What a callee, or with null the call itself, waited for.
 * @property {number?} callee
 * @property {number} total
 * @property {string} text
 * @property {string} others Lines on who ended it, and on what was captured there.
 *
 * @typedef {object} Sample A function that samples found within a callee's self time.
 * @property {number?} callee
 * @property {number?} parent An earlier sample's index.
 * @property {string} name
 * @property {string} library Or "".
 * @property {number} total An estimate.
 *
 * @typedef {object} Call
 * @property {string} id
 * @property {string} name
 * @property {string} origin
 * @property {string} time
 * @property {number?} time_ms
 * @property {boolean} ticks Its durations are in ticks.
 * @property {number} duration
 * @property {Waits?} waits
 * @property {number} self
 * @property {string} end
 * @property {boolean} at_least It may have lasted longer than could be seen.
 * @property {string[]} args In decimal, since they have 64 bits.
 * @property {string[]} stack
 * @property {number} callers_omitted
 * @property {string[]} captured Each as `name = value`.
 * @property {"whole" | "partial" | "absent"} tree
 * @property {Callee[]} callees
 * @property {Cause[]} causes
 * @property {Sample[]} sampled
 * @property {{name: string, age: number}[]} inside What a running call is in, outermost first.
 * @property {CallEvent[]} events
 * @property {number} events_omitted
 *
 * @typedef {object} Hang A running call, or else a process that has been stopped.
 * @property {string} process
 * @property {string} program
 * @property {number} pid
 * @property {number} age
 * @property {string} [call]
 * @property {string} [name] The function that the call is in.
 *
 * @typedef {{count: number, sample: number, mean: number}} Side
 * @typedef {{name: string, slow: number, usual: number}} Means For each call of the two sides.
 * @typedef {Means & {id: string, parent: string, slow_calls: number, usual_calls: number}} Path
 *
 * @typedef {object} Comparison
 * @property {string} name
 * @property {string?} refusal
 * @property {number} since_ms
 * @property {boolean} finished
 * @property {boolean} partial
 * @property {Side} slow
 * @property {Side} usual
 * @property {(Means & {state: string?})[]} differences In self time.
 * @property {boolean} has_values
 * @property {{text: string, slow: number, usual: number}[]} values With the shares that have each.
 * @property {Path[]} paths The parent of a root is "0".
 *
 * @typedef {object} Open The open call, and the ids of the kept calls that it links to.
 * @property {Call} call
 * @property {boolean} was_running When it was first opened.
 * @property {Array<string?>} callers For each function of its stack.
 * @property {Array<string?>} holders For each cause: the call that the other thread was in.
 *
 * @typedef {object} View
 * @property {Source} source
 * @property {Span} span
 * @property {{id: string, text: string}[]} notices
 * @property {{count: number, rows: Process[]}} processes
 * @property {Loss[]} losses
 * @property {Stretch[]} gaps When something was lost.
 * @property {Stretch[]} unwatched When nobody was filling the store.
 * @property {(Stretch & {count: number})[]} timeline A store's calls.
 * @property {Stretch[]} moment That of the query, or none.
 * @property {{count: number, names: string[], times_ms: number[]}} muted
 * @property {{count: number, offset: number, page_size: number, self: number, rows: Row[]}} table
 * @property {Chosen?} chosen
 * @property {{trail: {id: string, name: string}[], zoom?: string, value: number,
 *             frames: Frame[]}} flame
 * @property {Call[]} running
 * @property {Hang[]} hangs
 * @property {Call[]} calls
 * @property {Open?} open
 * @property {Comparison?} comparison
 * @property {TailEvent[]} events
 *
 * @typedef {{message: string, column: number}} Refusal
 */

const token = new URLSearchParams(location.search).get("token") || "";

/** What answers is another run of xrayctl, or the link has lost its token. */
export class TokenError extends Error {}

/**
 * @param {Partial<Query>} query
 * @returns {URLSearchParams}
 */
function encode(query) {
  const given = Object.entries({ token, ...query }).filter(([, value]) => value !== null);
  return new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
}

/**
 * @param {Query} query
 * @param {string} call
 * @returns {string}
 */
export function savedCallUrl({ filter, until }, call) {
  return `api/call?${encode({ filter, until, call })}`;
}

/**
 * @param {Query} query
 * @param {"" | "reveal" | "retry"} wish To turn the page and the zoom to the chosen function, or
 *     to start a filter again that was refused.
 * @returns {Promise<View>} Rejects with a sentence for the user.
 */
export async function fetchView(query, wish) {
  const response = await fetch(`api/view?${encode(query)}${wish && `&${wish}=1`}`).catch(() => {
    throw new Error("If it was restarted, open its new URL.");
  });
  if (response.status === 403) throw new TokenError(await response.text());
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
