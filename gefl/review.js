// gefl review's page: the frame around its three views.

import { check } from "./review-check.js";
import { classesView } from "./review-classes.js";
import { button, counted, h, number, own, show } from "./review-dom.js";
import { results } from "./review-results.js";
import { attempt, call, options, readProgress, sampleSize, state, sync } from "./review-state.js";

const VIEWS = new Map([
  ["#classes", classesView],
  ["#check", check],
  ["#results", results],
]);
const part = (selector) => document.querySelector(selector);
const fileName = (path) => path.split(/[\\/]/).findLast(Boolean);

function render() {
  const view = VIEWS.has(location.hash) ? location.hash : "#classes";
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === view ? "step" : "false");
  }
  const isOpen = state.collection && state.versions;
  show(part("#problems"), problems());
  show(part("#work"), isOpen && work());
  show(part("main"), h("div", { "data-key": isOpen ? view : "" }, isOpen ? VIEWS.get(view)() : h("div.empty", work())));
  if (!state.collection) return;
  show(part("#name"), fileName(options().docs));
  show(part("footer"), footer());
}

function problems() {
  const shown = new Set();
  return [...state.problems].map(([name, message]) => {
    if (shown.has(message)) return false;
    shown.add(message);
    const failed = (hasModel) => `The model could not learn. ${hasModel ? "The last good model is shown. " : ""}`;
    const lead = { fit: failed(state.model), "full fit": failed(state.hasResults), write: "Not saved. " }[name];
    const dismiss = () => state.problems.delete(name) && render();
    const action = name === "write" ? button(".quiet", "Dismiss", dismiss) : button(".quiet", "Try again", retry);
    return h("p.problem", h("span", h("b", lead), message), action);
  });
}

function retry() {
  if (state.problems.has("open")) location.reload();
  if ([...state.problems.keys()].some((name) => name !== "write")) state.tries += 1;
  state.problems.clear();
  render();
}

function work() {
  const message = state.progress;
  const doing = state.work[0];
  const progress = h("progress", { max: 100, value: message.match(/(\d+)%/)?.[1], "aria-label": doing });
  return doing && h("p.work", progress, h("span", message ? `${doing}: ${message}` : `${doing}…`));
}

function footer() {
  const { total, documents } = state.collection;
  const { words, checked, is_demo: demo } = options();
  const shown =
    documents.length < total &&
    `This page works on a random sample of ${number(documents.length)}; checked shares and downloads cover all. `;
  const trained =
    sampleSize() && sampleSize() < total && `The model learns from ${number(sampleSize())}, and from your checks. `;
  const saved = demo
    ? "This is the demo, on SciPy's docstrings. Its files are deleted when you stop gefl review."
    : ["Every change is saved, in ", own(fileName(words)), " and ", own(fileName(checked.at(-1))), "."];
  return h("p", `${counted(total, "document")}. `, shown, trained, saved);
}

async function follow() {
  await sync();
  setTimeout(follow, state.work.length ? 500 : 1000);
}

state.render = render;
addEventListener("hashchange", () => {
  retry();
  (part("#find") ?? part("main")).focus({ preventScroll: true });
  scrollTo(0, 0);
});
const open = async () => (state.collection = await call("collection"));
const watch = setInterval(() => readProgress().then(render, () => {}), 500);
const isOpen = await attempt("open", open, "Reading the documents");
clearInterval(watch);
if (isOpen) {
  document.title = `${fileName(options().docs)} · gefl review`;
  await follow();
}
