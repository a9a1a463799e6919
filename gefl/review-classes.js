// The first view: classes and their words, with what each word finds and what might be added.

import {
  ask,
  bar,
  button,
  counted,
  empty,
  field,
  folded,
  h,
  number,
  own,
  percent,
  say,
  warnings,
} from "./review-dom.js";
import { COMMAS } from "./review-files.js";
import {
  addOther,
  answersOf,
  attempt,
  call,
  canLearn,
  catchAll,
  classes,
  classNamed,
  edit,
  hasWords,
  isOwn,
  lacksOther,
  learn,
  options,
  replaceClass,
  rowsFrom,
  state,
  whenChanged,
} from "./review-state.js";

const MOST_CHIPS = 40; // of a class's words, until all are asked for
const AROUND = 70; // characters on each side of a match

let matches = new Map(); // for each entry, its word and its number of documents
let advice = null;
let opened = null; // the word whose examples are shown
const unfolded = new Set();

const recount = whenChanged("matches", "Counting", async (entries) => {
  const { words, counts } = await call("matches", { entries, n_examples: 0 });
  matches = new Map(entries.map((entry, k) => [entry, [words[k], counts[k]]]));
});
const refit = whenChanged("refit", "", () => learn());
const readvise = whenChanged("advice", "Looking for more words", async ([version]) => {
  const ask = async (themes) => (await rowsFrom("suggest", { isQuick: true, themes, has_words: hasWords() })).rows;
  advice = { ...advice, words: await ask(false) };
  if (version === state.versions[0]) advice.themes = await ask(true); // or else newer advice is due
});

export function classesView() {
  recount([...state.words.values()].flat());
  if (canLearn()) refit(state.versions);
  else state.problems.delete("fit");
  if (!state.work.includes("Learning")) readvise([state.versions[0]]);

  const names = classes();
  const model = canLearn() && state.model;
  const most = Math.max(...(model ? model.sizes.values() : []));
  return [
    h(
      "div.heading",
      h("h2", "Classes"),
      h(
        "p.row",
        button(".primary", "Add a class", async () => focusCard((await addClass()) ?? "")),
      ),
    ),
    h("p.lead", "Give each class a few words that tell it apart. The model learns the rest from your documents."),
    model && warnings(model.warnings),
    h(
      "div.columns",
      h(
        "div",
        h(
          "div.cards",
          names.map((name) => card(name, model, most)),
        ),
        nextStep(names),
      ),
      h("aside", themes(), otherWords()),
    ),
  ];
}

function nextStep(names) {
  if (!names.length) {
    return empty(
      "No classes yet",
      "Add a class with three or four words, such as billing: invoice, refund, charged twice. Or start from a theme that was found.",
    );
  }
  if (!canLearn()) {
    return empty(
      "Almost there",
      "The model needs some words, and two classes. To find just one thing, add a class for everything else.",
    );
  }
  const link = button(".link", "add a class for everything else", addOther);
  return h(
    "p.next",
    lacksOther() && ["If some documents fit none of these, ", link, ". "],
    "When the sizes look plausible, ",
    h("a", { href: "#check" }, "check some documents"),
    ".",
  );
}

// A class

function card(name, model, most) {
  const entries = state.words.get(name) ?? [];
  const shown = unfolded.has(name) ? entries : entries.slice(0, MOST_CHIPS);
  const size = model && model.sizes.get(name);
  const hasSize = typeof size === "number";
  const unfold = () => unfolded.add(name) && state.render();
  const suggested = suggestionsFor(name).slice(0, 6);
  return h(
    "section.card",
    { "data-key": name, "aria-label": name },
    h("div.heading", h("h3", own(name)), h("p.row", !isFixed(name) && actions(name))),
    h(
      "p.size",
      hasSize && [bar(size, most), h("span", `${counted(size, "document")}, ${percent(size / model.documents)}`)],
    ),
    h(
      "p.chips",
      shown.map((entry) => chip(name, entry)),
      shown.length < entries.length && button(".quiet", `Show all ${number(entries.length)}`, unfold),
    ),
    !entries.length && h("p.note", withoutWords(name)),
    opened?.name === name && entries.includes(opened.entry) && details(opened),
    !isFixed(name) && wordForm(name),
    suggested.length > 0 &&
      h(
        "p.chips",
        h("span.note", "Suggested"),
        suggested.map((word) => offer(word, () => accept(name, [word]))),
      ),
  );
}

/** A --catch-all with no words is the command's own, and can get none. */
const isFixed = (name) => options().catch_all && name === catchAll() && !state.words.get(name)?.length;

function withoutWords(name) {
  return name === catchAll()
    ? "It has no words, so it takes the documents that fit no other class."
    : "It has no words, so only your checks teach it.";
}

function actions(name) {
  return [
    button(".quiet", "Rename", () => renameClass(name), { "aria-label": `Rename ${name}` }),
    button(".quiet", "Remove", () => removeClass(name), { "aria-label": `Remove ${name}` }),
  ];
}

function wordForm(name) {
  const onsubmit = async (event) => {
    event.preventDefault();
    const input = event.target.elements.word;
    const typed = input.value;
    input.value = "";
    if (!(await addWords(name, entriesOf(typed)))) input.value ||= typed;
  };
  const about = {
    name: "word",
    dir: "auto",
    autocomplete: "off",
    placeholder: "Add a word or phrase",
    "aria-label": `Add a word to ${name}`,
  };
  return h("form.row", { onsubmit }, h("input", about), h("button", "Add"));
}

/** Several may be typed at once, with the commas of any script between them. */
const entriesOf = (typed) =>
  (typed.match(new RegExp(`("[^"]*"|[^${COMMAS}])+`, "g")) ?? []).map((entry) => entry.trim()).filter(Boolean);

async function addWords(name, entries) {
  for (const entry of entries) {
    if (!state.words.get(name)?.includes(entry) && !(await edit(name, "", entry))) return false;
  }
  say(`Added ${entries.join(", ")} to ${name}`);
  return true;
}

const focusCard = (name) =>
  document.querySelector(`[data-key="${CSS.escape(name)}"] input`)?.focus({ preventScroll: true });

/** Takes a suggestion. Its button then goes, so the focus moves to the class. */
async function accept(name, entries) {
  if (await addWords(name, entries)) focusCard(name);
}

/** Asks for a class's name and words, and adds them. It returns the name, if that went well. */
export async function addClass(typed = { name: "", words: "" }, refusal = "") {
  const canCatch = !catchAll() && !options().multi_label;
  const given = await ask(
    "Add a class",
    "Add",
    field("Name", "name", typed.name),
    field("Words, with commas between them. With none, its name is its word", "words", typed.words, false),
    canCatch &&
      h("label", h("input", { type: "checkbox", name: "isRest" }), " It is for everything else, and has no words"),
    refusal && h("p.caution", { role: "alert" }, refusal),
  );
  const name = given && (classNamed(given.name) ?? given.name.trim());
  if (!name) return null;
  const entries = entriesOf(given.words);
  if (!entries.length && classNamed(name)) return name;
  const isRest = given.isRest || (!entries.length && /^(others?|none|rest)$/i.test(name));
  const isSaved = isRest ? await edit(name, "", "") : await addWords(name, entries.length ? entries : entriesOf(name));
  if (isSaved) return name;
  const cause = state.problems.get("write");
  state.problems.delete("write");
  return addClass(given, cause);
}

function leftBehind(name) {
  const count = answersOf(name).filter((row) => !isOwn(row)).length;
  return count ? `Earlier checked files are only read, so this class keeps ${counted(count, "answer")} there. ` : "";
}

/** The command's --proportions would name a class that is gone. */
function isStated(name) {
  const stated = Object.keys(options().proportions ?? {}).some((y) => folded(y) === folded(name));
  if (stated)
    state.problems.set("write", `--proportions names ${name}. To change that class, run gefl review without it.`);
  state.render();
  return stated;
}

async function renameClass(name) {
  if (isStated(name)) return;
  const answers = counted(answersOf(name).filter(isOwn).length, "answer");
  const note = h(
    "p.note",
    `Its ${answers} will follow. ${leftBehind(name)}Give another class's name to merge the two.`,
  );
  const typed = (await ask(["Rename ", own(name)], "Rename", field("Name", "name", name), note))?.name.trim();
  if (!typed || typed === name) return;
  const other = classNamed(typed) !== name && classNamed(typed);
  const withWords = !other || other !== catchAll(); // or it would be a catch-all no more
  if (other) {
    const effect = withWords
      ? `Its words and ${answers} will move there.`
      : `Its ${answers} will move there, and its words will be removed.`;
    if (
      !(await ask(
        ["Merge ", own(name), " into ", own(other), "?"],
        "Merge",
        h("p", `${effect} This cannot be undone.`),
      ))
    )
      return;
  }
  if (await replaceClass(name, other || typed, withWords)) focusCard(other || typed);
}

async function removeClass(name) {
  if (isStated(name)) return;
  const count = answersOf(name).filter(isOwn).length;
  const others = classes().filter((other) => other !== name);
  const first = h("option", { value: "" }, options().multi_label ? "Just lose this class" : "Be checked again");
  const fate = h(
    "select",
    { name: "other" },
    first,
    others.map((other) => h("option", { value: other }, `Move to ${other}`)),
  );
  const words = counted(state.words.get(name)?.length ?? 0, "word");
  const effect = h("p", `It has ${words}, which will be removed too. ${leftBehind(name)}`);
  const given = await ask(
    ["Remove ", own(name), "?"],
    "Remove",
    effect,
    count > 0 && h("label.field", `Its ${counted(count, "answer")} will`, fate),
  );
  if (given && (await replaceClass(name, given.other ?? "", false)))
    document.querySelector("main").focus({ preventScroll: true });
}

// A word

function chip(name, entry) {
  const count = matches.get(entry)?.[1];
  const isOpen = opened?.name === name && opened.entry === entry;
  const toggle = () => {
    opened = isOpen ? null : { name, entry };
    if (opened) findExamples(opened);
    state.render();
  };
  const label = [
    own(entry),
    " ",
    h("small", count === undefined ? "…" : number(count), h("span.unseen", " documents")),
  ];
  return button(count === 0 ? ".chip.idle" : ".chip", label, toggle, { "aria-expanded": isOpen });
}

function findExamples(word) {
  const find = async () => (word.examples = (await call("matches", { entries: [word.entry], n_examples: 4 })).examples);
  return attempt("examples", find);
}

function details({ name, entry, examples }) {
  const [word, count] = matches.get(entry) ?? [];
  const forms = state.model?.forms.get(word) ?? [];
  const remove = async () => (await edit(name, entry, "")) && focusCard(name);
  const rename = async () => {
    const given = await ask(["Change ", own(entry)], "Change", field("Word", "word", entry));
    if (given?.word.trim() && given.word.trim() !== entry) await edit(name, entry, given.word.trim());
  };
  return h(
    "div.details",
    h(
      "p",
      h("b", own(entry)),
      ` is in ${counted(count ?? 0, "document")}.`,
      forms.length > 0 && [" Other forms: ", own(forms.slice(0, 12).join(", ")), "."],
    ),
    count === 0 && h("p.note", "Check its spelling, or end it with * to match any ending."),
    h("ul.examples", examples?.map(excerpt)),
    h("p.row", button("", "Change this word", rename), button("", "Remove this word", remove)),
  );
}

/** A text in pieces, cut around its longest run of marked ones, which is the whole of any phrase. */
function excerpt(pieces) {
  let [start, end] = [0, 0];
  for (let i = 0, from = null; i < pieces.length; i++) {
    if (pieces[i][1]) from ??= i;
    else if (/[\p{L}\p{N}]/u.test(pieces[i][0])) from = null;
    if (pieces[i][1] && i + 1 - from > end - start) [start, end] = [from, i + 1];
  }
  const joined = (first, last) =>
    pieces
      .slice(first, last)
      .map(([piece]) => piece)
      .join("");
  const [before, after] = [joined(0, start), joined(end)];
  const lead = before.length > AROUND ? `…${before.slice(-AROUND).replace(/^\S{0,20}\s/, "")}` : before;
  const tail = after.length > AROUND ? `${after.slice(0, AROUND).replace(/\s\S{0,20}$/, "")}…` : after;
  return h("li", { dir: "auto" }, lead, h("mark", joined(start, end)), tail);
}

// What might be added

const isListed = (word) => [...state.words.values()].some((entries) => entries.includes(word));
const suggestionsFor = (name) =>
  (advice?.words ?? []).filter((row) => row.class === name && !isListed(row.word)).map((row) => row.word);
const offer = (word, accept) =>
  button(".chip.offer", own(word), accept, { "aria-label": `Add ${word}`, "data-key": word });

function themes() {
  const found = (advice?.themes ?? []).map((row) => ({ ...row, words: row.words.split(", ") }));
  const fresh = found.filter(({ words }) => !isListed(words[0]));
  const theme = ({ documents, words, example }) => {
    const add = () => accept(classNamed(words[0]) ?? words[0], words);
    return h(
      "li",
      { "data-key": words[0] },
      h("p", h("b", own(words.join(", ")))),
      h("p.note.clamped", { dir: "auto" }, example),
      h(
        "p.row",
        button("", "Make it a class", add, { "aria-label": `Make it a class: ${words[0]}` }),
        h("span.note", counted(Number(documents), "document")),
      ),
    );
  };
  const note = fresh.length
    ? "Groups of like documents that have none of your words."
    : advice?.themes
      ? "No group of like documents is missed."
      : "Looking…";
  return h("section", h("h3", "Missed themes"), h("p.note", note), h("ul.themes", fresh.map(theme)));
}

function otherWords() {
  const place = async (word) => {
    if (!classes().length) return accept(word, [word]);
    const choices = h(
      "select",
      { name: "name" },
      classes().map((name) => h("option", { value: name }, name)),
    );
    const given = await ask(["Add ", own(word)], "Add", h("label.field", "To the class", choices));
    if (given) await accept(given.name, [word]);
  };
  const offers = suggestionsFor("")
    .slice(0, 24)
    .map((word) => offer(word, () => place(word)));
  return (
    offers.length > 0 &&
    h(
      "section",
      h("h3", "Words worth a look"),
      h("p.note", "Common words whose class is not clear."),
      h("p.chips", offers),
    )
  );
}
