/** The filter box. xrayctl judges the filter, and its error is shown at the column it gives. */

import { readAddress } from "./address.js";
import { fetchView, TokenError } from "./api.js";
import { byId, element, fill } from "./dom.js";

const input = /** @type {HTMLInputElement} */ (byId("filter-text"));
const button = /** @type {HTMLButtonElement} */ (byId("filter-apply"));

/** As the filter language has it. A far longer one would not fit in a URL. */
const FILTER_MAX_BYTES = 4096;

/**
 * @param {string} filter
 * @param {number} column From 1, in characters.
 * @returns {HTMLElement}
 */
function markColumn(filter, column) {
  const before = [...filter].slice(0, column - 1).join("");
  const rest = filter.slice(before.length);
  const [culprit] = /^(?:[\w.-]+|"[^"]*"|.)/u.exec(rest) || [""];
  input.setSelectionRange(before.length, before.length);
  const mark = element("mark", "", culprit || " ");
  return element("p", "code", before, mark, rest.slice(culprit.length));
}

/** @param {import("./api.js").Refusal?} refusal */
function showRefusal(refusal) {
  const box = byId("filter-error");
  box.hidden = !refusal;
  input.setAttribute("aria-invalid", String(refusal !== null));
  if (!refusal) return;
  input.focus();
  fill(box, refusal.column > 0 && markColumn(input.value, refusal.column), refusal.message);
}

/**
 * @param {import("./api.js").Query} query
 * @returns {Promise<import("./api.js").Refusal?>}
 */
async function startFilter(query) {
  if (new Blob([query.filter || ""]).size > FILTER_MAX_BYTES) {
    return { message: `a filter may have ${FILTER_MAX_BYTES} bytes at most`, column: 0 };
  }
  return fetchView(query, "retry").then(
    (view) => view.source.refusal || null,
    (error) => {
      const lead = error instanceof TokenError ? "" : "xrayctl web does not answer. ";
      return { message: lead + error.message, column: 0 };
    }
  );
}

/**
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: import("./api.js").View) => void}
 */
export function filterPanel(navigate) {
  const hint = input.placeholder;
  let applied = "";
  let refused = "";

  /** Apply lights up while the box differs from the filter in force. */
  function edited() {
    button.classList.toggle("primary", input.value !== applied);
    showRefusal(null);
  }

  input.addEventListener("input", edited);
  input.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    input.value = applied;
    edited();
  });
  byId("filter").addEventListener("submit", async (event) => {
    event.preventDefault();
    const filter = (input.value = input.value.trim());
    const change = { filter, until: 0, offset: 0, zoom: "", moment: 0 };
    const refusal = await startFilter({ ...readAddress(), ...change });
    showRefusal(refusal);
    if (refusal) return;
    refused = "";
    navigate(change);
  });
  addEventListener("popstate", () => {
    input.value = applied;
    edited();
  });

  return ({ source }) => {
    if (source.filter !== applied && input.value === applied) input.value = source.filter;
    applied = source.filter;
    // A filter may be refused long after it was taken, when it meets a costly payload.
    const message = source.refusal && applied ? source.refusal.message : "";
    if (message !== refused && input.value === applied) showRefusal(source.refusal || null);
    refused = message;
    input.disabled = source.filter_fixed !== null && applied === source.first_filter;
    input.title = input.disabled ? `The filter cannot be changed: ${source.filter_fixed}.` : "";
    input.placeholder = input.title || hint;
    button.disabled = input.disabled;
    button.classList.toggle("primary", input.value !== applied);
  };
}
