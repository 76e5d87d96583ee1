/** The filter box. The daemon judges the filter, and its error is shown at the column it gives. */

import { applyFilter } from "./api.js";
import { byId, element, fill } from "./dom.js";

const input = /** @type {HTMLInputElement} */ (byId("filter-text"));
const button = /** @type {HTMLButtonElement} */ (byId("filter-apply"));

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
 * @param {import("./api.js").Navigate} navigate
 * @returns {(view: import("./api.js").View) => void}
 */
export function filterPanel(navigate) {
  const hint = input.placeholder;
  let applied = "";

  /** Apply lights up while the box differs from the filter in force. */
  function edited() {
    button.disabled = input.value === applied;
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
    const refusal = await applyFilter(input.value).catch(({ message }) => ({ message, column: 0 }));
    showRefusal(refusal);
    if (!refusal) navigate({ until: 0, offset: 0, zoom: "" });
  });

  return ({ source }) => {
    if (source.filter !== applied && input.value === applied) input.value = source.filter;
    applied = source.filter;
    input.disabled = source.filter_fixed !== null;
    input.title = input.disabled ? `The filter cannot be changed: ${source.filter_fixed}.` : "";
    input.placeholder = input.title || hint;
    button.disabled = input.disabled || input.value === applied;
  };
}
