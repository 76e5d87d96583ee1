/** Builds and updates elements. Text only ever enters the page as text nodes. */

/** @typedef {Node | string | false | null} Child What is false or null is left out. */

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`The page has no #${id}`);
  return found;
}

/**
 * @param {Child[]} children
 * @returns {(Node | string)[]}
 */
function present(children) {
  return children.flatMap((child) => (child ? [child] : []));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} [className]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...present(children));
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 * @returns {SVGElement}
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...present(children));
  return made;
}

/**
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {string} title
 * @returns {Target}
 */
export function titled(target, title) {
  target.title = title;
  return target;
}

/**
 * Sets the children, but keeps those that are the same, so that a refresh disturbs no selection.
 *
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const wanted = present(children).map((child) =>
    typeof child === "string" ? new Text(child) : child
  );
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  for (const extra of [...parent.childNodes].slice(wanted.length)) extra.remove();
}

/**
 * Gives `parent` one child for each item, in order. An item keeps its element from one refresh to
 * the next, and with it any click in progress, focus or open state.
 *
 * @template {{id: string | number}} Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} create
 * @param {(child: HTMLElement, item: Item) => void} [update]
 */
export function syncList(parent, items, create, update) {
  const focused = document.activeElement;
  const wanted = new Set(items.map((item) => String(item.id)));
  const kept = new Map();
  for (const child of [...parent.children]) {
    const id = child.getAttribute("data-id") || "";
    if (wanted.has(id)) kept.set(id, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const item of items) {
    const child = kept.get(String(item.id)) || create(item);
    child.dataset.id = item.id;
    if (update) update(child, item);
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {HTMLElement} target
 * @returns {boolean} Whether some of it is on the screen.
 */
export function isInSight(target) {
  const { top, bottom } = target.getBoundingClientRect();
  return !document.hidden && top < innerHeight && bottom > 0;
}

/**
 * Brings the first match into sight in a box that scrolls, and leaves the page where it is.
 *
 * @param {HTMLElement} box
 * @param {string} selector
 */
export function scrollWithin(box, selector) {
  const target = box.querySelector(selector);
  if (!target) return;
  const { top, bottom } = target.getBoundingClientRect();
  const edges = box.getBoundingClientRect();
  const padding = parseFloat(getComputedStyle(box).scrollPaddingTop) || 0;
  if (top < edges.top + padding || bottom > edges.bottom) {
    box.scrollTop += top - (edges.top + edges.bottom) / 2;
  }
}

/**
 * @param {string} id A group of buttons.
 * @param {(value: string) => void} choose
 */
export function onChoice(id, choose) {
  for (const button of byId(id).querySelectorAll("button")) {
    button.addEventListener("click", () => choose(button.value));
  }
}

/**
 * @param {string} id A group of buttons.
 * @param {string} value
 */
export function showChoice(id, value) {
  for (const button of byId(id).querySelectorAll("button")) {
    button.setAttribute("aria-pressed", String(button.value === value));
  }
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} [className]
 * @returns {HTMLElement} One entry of a description list.
 */
export function fact(name, value, className) {
  return element("div", className, element("dt", "", name), element("dd", "", value));
}
