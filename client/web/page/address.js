/** The query, as it stands in the page's URL. What has its default is left out. */

/** @typedef {import("./api.js").Query} Query */

/** @type {Query} */
const DEFAULTS = {
  filter: null,
  window: 60,
  until: 0,
  process: "",
  function: "",
  fallback: "",
  sort: "self",
  search: "",
  offset: 0,
  zoom: "",
  calls: "all",
  moment: 0,
  call: "",
  compare: "",
  over: 0,
};

/** @type {Record<string, string[]>} */
const CHOICES = {
  sort: ["name", "count", "self", "total", "p50", "p99", "max"],
  calls: ["all", "chosen"],
};

/** @returns {Query} */
export function readAddress() {
  const parameters = new URLSearchParams(location.search);
  const entries = Object.entries(DEFAULTS).map(([key, usual]) => {
    const given = parameters.get(key);
    if (given === null || (CHOICES[key] && !CHOICES[key].includes(given))) return [key, usual];
    if (typeof usual !== "number") return [key, given];
    return [key, Number(given) >= 0 && Number(given) < Infinity ? Number(given) : usual];
  });
  return Object.fromEntries(entries);
}

/**
 * @param {Query} query
 * @param {boolean} isStep Whether Back should undo it.
 */
export function writeAddress(query, isStep) {
  const parameters = new URLSearchParams(location.search);
  for (const [key, value] of Object.entries(query)) {
    if (value === DEFAULTS[/** @type {keyof Query} */ (key)]) parameters.delete(key);
    else parameters.set(key, String(value));
  }
  if (`?${parameters}` === location.search) return;
  history[isStep ? "pushState" : "replaceState"](null, "", `?${parameters}`);
}
