/** A page of explained calls that stands alone. xrayctl puts their data in the page itself. */

import { fillEntry } from "./call.js";
import { byId, element, fill } from "./dom.js";
import { formatCounted } from "./format.js";

/**
 * @param {string} kind
 * @returns {any[]}
 */
function savedData(kind) {
  return [...document.querySelectorAll(`.saved-${kind}`)].map((data) =>
    JSON.parse(data.textContent || "")
  );
}

/**
 * @param {import("./api.js").Call} call
 * @param {number} index
 * @returns {HTMLElement}
 */
function savedEntry(call, index) {
  const entry = element("details", "call", element("summary"), element("div", "explanation"));
  // A reader may be in another zone, and read it on another day.
  const time =
    call.time_ms === null
      ? call.time
      : new Date(call.time_ms).toISOString().replace("T", " ").replace("Z", " UTC");
  const draw = () => fillEntry(entry, call, { time });
  entry.open = index === 0;
  entry.addEventListener("toggle", draw);
  draw();
  return entry;
}

const savedCalls = savedData("call").sort((a, b) => b.duration - a.duration);
document.title = savedData("title")[0];
fill(byId("title"), document.title);
fill(byId("hint"), `${formatCounted(savedCalls.length, "call")}, the slowest first`);
fill(byId("notes"), savedData("note").join("\n"));
savedCalls.forEach((call, index) => byId("calls").append(savedEntry(call, index)));
