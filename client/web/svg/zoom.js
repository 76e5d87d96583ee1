// Goes at the end of each flame graph that `xrayctl flame` draws, inside a CDATA section.
// The picture is whole without it. The measures are those of profile/svg.c.

const PADDING = 4;
const CHARACTER_WIDTH = 7.25;

/**
 * @typedef {object} Frame
 * @property {SVGGElement} group
 * @property {SVGRectElement} box
 * @property {SVGTextElement} text
 * @property {string[]} label Its characters.
 * @property {number} start In nanoseconds, as is `width`.
 * @property {number} width
 * @property {number} y
 */

/** @type {Frame[]} "all" comes first. */
const boxes = [...document.querySelectorAll("g")].map((group) => {
  const box = /** @type {SVGRectElement} */ (group.querySelector("rect"));
  return {
    group,
    box,
    text: /** @type {SVGTextElement} */ (group.querySelector("text")),
    label: [...(group.dataset.label ?? "")],
    start: Number(group.dataset.start),
    width: Number(group.dataset.width),
    y: box.y.baseVal.value,
  };
});
const margin = boxes[0].box.x.baseVal.value;
const fullWidth = Number(document.documentElement.getAttribute("width")) - 2 * margin;

/**
 * @param {Frame} frame
 * @param {number} x
 * @param {number} width
 */
function place({ box, text, label }, x, width) {
  const room = Math.floor((width - 2 * PADDING) / CHARACTER_WIDTH);
  box.setAttribute("x", String(x));
  box.setAttribute("width", String(width > 2 ? width - 0.75 : width));
  text.setAttribute("x", String(x + PADDING));
  if (room < 3) text.textContent = "";
  else if (label.length <= room) text.textContent = label.join("");
  else text.textContent = `${label.slice(0, room - 1).join("")}…`;
}

/**
 * Gives a frame the whole width. Its callers stay, to lead back out.
 * @param {Frame} chosen
 */
function zoom(chosen) {
  const scale = fullWidth / chosen.width;
  for (const frame of boxes) {
    const start = Math.max(frame.start, chosen.start);
    const end = Math.min(frame.start + frame.width, chosen.start + chosen.width);
    frame.group.classList.toggle("outside", end <= start);
    frame.group.classList.toggle("caller", frame.y > chosen.y);
    if (end > start) place(frame, margin + (start - chosen.start) * scale, (end - start) * scale);
  }
}

if (boxes[0].width > 0) {
  for (const frame of boxes) frame.group.addEventListener("click", () => zoom(frame));
  document.addEventListener("keydown", (event) => event.key === "Escape" && zoom(boxes[0]));
  document.documentElement.classList.add("zooms");
}
