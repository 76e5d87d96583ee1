/** A function's name where room is short. Its parameters give way first, and then its scope. */

import { element, titled } from "./dom.js";

/**
 * @param {string} name Such as `acme::Log<a::b>::append(c::d)`.
 * @returns {[scope: string, own: string, rest: string]} `acme::Log<a::b>::`, `append`, `(c::d)`.
 */
export function splitName(name) {
  const parts = /\(anon\)|\(anonymous namespace\)|operator\s*(?:\(\)|[^\w\s(]+)|::|[<>(){}]/g;
  let [own, rest, depth] = [0, name.length, 0];
  for (const { 0: part, index = 0 } of name.matchAll(parts)) {
    if (depth === 0 && part === "::") [own, rest] = [index + part.length, name.length];
    // `init (a.c)` and `@(41caa0)` have no parameters.
    const opensParameters = part === "(" && !" @".includes(name[index - 1]);
    if (depth === 0 && opensParameters) rest = Math.min(rest, index);
    if (part.length === 1) depth += "<({".includes(part) ? 1 : -1;
  }
  return [name.slice(0, own), name.slice(own, rest), name.slice(rest)];
}

/**
 * @param {string} name
 * @param {string} [title]
 * @returns {HTMLElement}
 */
export function nameLabel(name, title = name) {
  const [scope, own, rest] = splitName(name);
  const label = element(
    "span",
    "function code",
    scope && element("span", "scope clip", element("bdi", "", scope)),
    element("span", "own clip", own),
    rest && element("span", "parameters clip", rest)
  );
  return title ? titled(label, title) : label;
}
