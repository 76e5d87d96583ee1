/** Numbers and times as people read them. */

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {[size: number, name: string][]} */
const UNITS = [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"]];

/**
 * @param {number} value
 * @returns {string} Such as "1,234,567".
 */
export function formatCount(value) {
  return whole.format(value);
}

/**
 * @param {number} value
 * @returns {string} Such as "1.23M".
 */
export function formatCompact(value) {
  return compact.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string} Such as "1 call" or "2 calls".
 */
export function formatCounted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} ns
 * @param {boolean} ticks
 * @returns {string} Three digits and a unit, such as "1.50 ms".
 */
export function formatDuration(ns, ticks) {
  if (ticks) return `${formatCompact(ns)} ticks`;
  const unit = UNITS.find(([size]) => ns >= size * 0.9995);
  if (!unit) return `${Math.round(ns)} ns`;
  const value = ns / unit[0];
  return `${value.toFixed(Number(value < 99.95) + Number(value < 9.995))} ${unit[1]}`;
}

/**
 * @param {number} ms
 * @returns {string} Such as "1 min 7 s".
 */
export function formatSpan(ms) {
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)} days ${hours % 24} h`;
  if (minutes >= 60) return `${hours} h ${minutes % 60} min`;
  if (minutes > 0) return `${minutes} min ${seconds % 60} s`;
  return ms >= 1000 ? `${seconds} s` : formatDuration(ms * 1e6, false);
}

/**
 * @param {number} unixMs
 * @param {number} [digits] Of the second's fraction.
 * @returns {string} The time of day in the browser's zone.
 */
export function formatClock(unixMs, digits = 0) {
  const micros = String(Math.min(Math.round((unixMs % 1000) * 1000), 999999)).padStart(6, "0");
  const fraction = digits > 0 ? `.${micros.slice(0, digits)}` : "";
  return new Date(unixMs).toTimeString().slice(0, 8) + fraction;
}

/**
 * @param {number} unixMs
 * @returns {number} How far the browser's zone is ahead of UTC then.
 */
export function zoneMs(unixMs) {
  return new Date(unixMs).getTimezoneOffset() * -60e3;
}

/**
 * @param {number} unixMs
 * @returns {string} Such as "2026-03-01", in the browser's zone.
 */
export function formatDate(unixMs) {
  return new Date(unixMs + zoneMs(unixMs)).toISOString().slice(0, 10);
}

/**
 * @param {import("./api.js").Span} span
 * @returns {boolean} Whether its times need their dates.
 */
export function spansDays({ unix_time: isUnix, start_ms: startMs, end_ms: endMs }) {
  return isUnix && formatDate(startMs) !== formatDate(endMs);
}

/**
 * Every time on the page comes from here, so that it has one clock.
 *
 * @param {number} ms
 * @param {import("./api.js").Span} span
 * @param {number} [digits] Of the second's fraction.
 * @returns {string} The time of day, or in a trace that has none, the time since its start.
 */
export function formatTime(ms, span, digits = 0) {
  if (spansDays(span)) return `${formatDate(ms)} ${formatClock(ms, digits)}`;
  if (span.unix_time) return formatClock(ms, digits);
  const ns = (ms - span.start_ms) * 1e6;
  const sign = ns < 0 ? "−" : "+";
  if (span.ticks) return `${sign}${formatCount(Math.round(Math.abs(ns)))} ticks`;
  return `${sign}${(Math.abs(ns) / 1e9).toFixed(digits)} s`;
}

/**
 * @param {number} stepMs
 * @returns {number} The digits of a second that tell times apart which are this far apart.
 */
export function digitsFor(stepMs) {
  return Math.min(Math.max(Math.ceil(-Math.log10(stepMs / 900)), 0), 6);
}

/**
 * @param {import("./api.js").Stretch} stretch
 * @param {import("./api.js").Span} span
 * @returns {string}
 */
export function formatStretch({ start_ms: startMs, end_ms: endMs }, span) {
  const digits = digitsFor(endMs - startMs);
  return `${formatTime(startMs, span, digits)} to ${formatTime(endMs, span, digits)}`;
}

/**
 * @param {number} part
 * @param {number} total
 * @returns {string}
 */
export function formatPercent(part, total) {
  return `${(total > 0 ? (100 * part) / total : 0).toFixed(1)}%`;
}
