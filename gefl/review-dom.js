// Building the page. A string becomes a text node and never markup, so users' text stays text.

const SVG = ["svg", "rect", "line", "polygon", "polyline", "circle"];
const EVENTS = ["onclick", "onsubmit", "oninput", "onchange"];

/** An element, from "tag.class.class", any attributes, and its children. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name)) node[name] = value;
    else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  // What is left out keeps a place, so that `show` finds its neighbours where they were.
  node.append(...children.flat(3).map((child) => (child === 0 ? "0" : child || "")));
  return node;
}

/** Gives `parent` these children. Nodes change in place, so focus and typed text survive. */
export function show(parent, ...children) {
  patch(parent, h("div", children));
}

function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, i) => {
    const present = old.childNodes[i];
    if (!present) old.append(node);
    else if (present.nodeName !== node.nodeName || present.dataset?.key !== node.dataset?.key)
      present.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) present.data === node.data || (present.data = node.data);
    else patchElement(present, node);
  });
}

function patchElement(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // the reader opens <details>
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of EVENTS) old[name] = fresh[name];
  const chosen = fresh.value;
  patch(old, fresh);
  if (old.nodeName === "SELECT") old.value = chosen;
}

export const number = (value) => Math.round(value).toLocaleString("en");
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const folded = (name) =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_]+/g, " ")
    .trim();

/** Users' text inside a sentence, which its direction must not reorder. */
export const own = (text) => h("bdi", text);

export function button(selector, label, onclick, attributes = {}) {
  return h(`button${selector}`, { type: "button", onclick, ...attributes }, label);
}

/** A list to choose from. `choices` has a value and its label for each. */
export function select(label, choices, chosen, onchoose) {
  const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label.field", label, h("select", { onchange: (event) => onchoose(event.target.value) }, options));
}

/** What a view says while it has nothing to show: the next thing to do. */
export function empty(title, advice, ...actions) {
  return h("div.empty", h("h3", title), h("p", advice), h("p.row", actions));
}

export function warnings(messages) {
  const items = messages.map((message) => h("li", message));
  return items.length > 0 && h("ul.warnings", { "aria-label": "Warnings" }, items);
}

/** A share as a bar, with a line for any interval. `most` is the share that fills the width. */
export function bar(share, most, low = share, high = share) {
  const box = { viewBox: `0 0 ${most || 1} 1`, preserveAspectRatio: "none", "aria-hidden": true };
  const interval = high > low && h("line", { x1: low, x2: high, y1: 0.5, y2: 0.5 });
  return h("svg.bar", box, h("rect", { width: share, height: 1 }), interval);
}

/** Tells a screen reader what has just happened. */
export function say(message) {
  document.querySelector("#said").textContent = message;
}

/** Asks in a dialog. The answer has each field's value by its name, or is null on Cancel. */
export function ask(question, action, ...fields) {
  const dialog = document.querySelector("dialog");
  const cancel = button("", "Cancel", () => dialog.close());
  const buttons = h("p.row", h("button.primary", { value: "yes" }, action), cancel);
  const form = h("form", { method: "dialog" }, h("h2", { id: "question" }, question), fields, buttons);
  dialog.replaceChildren(form);
  dialog.returnValue = "";
  dialog.showModal();
  form.querySelector("input")?.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
  });
}

export function field(label, name, value = "", required = true) {
  return h("label.field", label, h("input", { name, value, required, dir: "auto", autocomplete: "off" }));
}
