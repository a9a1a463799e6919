// The second view: one document at a time. Which one is next follows from the checked file alone.

import { addClass } from "./review-classes.js";
import { button, counted, empty, folded, h, number, own, say } from "./review-dom.js";
import {
  addOther,
  answer,
  answerTo,
  canLearn,
  classes,
  hasAnswer,
  isOwn,
  lacksOther,
  learn,
  options,
  RANDOM,
  randomAnswers,
  randomGoal,
  rowsFrom,
  saidIn,
  state,
  whenChanged,
  WIDTHS,
} from "./review-state.js";

const ROUND = 50; // doubtful checks, in each round that follows the random ones
const ROUNDS = 4;
const AHEAD = 20; // random rows before the first round, at which its documents are drawn afresh
const LONG = 10_000; // characters that are shown, until all are asked for
const LISTED = 20; // earlier answers

let doubtful = null; // the last draw
let wanted = sessionStorage.kind; // the kind that the person chose in place of the plan's
let current = null; // the question: a row, and whether it is asked as doubtful or asked again
let pick = {}; // what is typed, pointed at and ticked for that question
let isSaving = false;
const passed = new Set(); // the keys of rows that were skipped on this page
const earlier = { query: "", most: LISTED };

// Twice a round is drawn, so that the questions go on while the model learns.
const redraw = whenChanged("doubtful", "", async () => {
  await learn();
  if (!state.model) return;
  const count = 2 * ROUND + state.answers.filter((row) => !row.labels).length; // skipped ones come again
  const { rows } = await rowsFrom("sample", { isQuick: true, doubtful: true, suggest: true, count }).catch((error) =>
    error.message.includes("is left to draw") ? { rows: [] } : Promise.reject(error),
  );
  const byId = Map.groupBy(state.collection.documents, (row) => row.id);
  const letters = (text) => text.replace(/\\\w+|[^\p{L}\p{N}]/gu, "");
  const held = ({ id, text }) => byId.get(id).find((row) => letters(row.text) === letters(text)) ?? byId.get(id)[0];
  const known = new Set(state.answers.map((row) => row.key));
  const drawn = rows.map((row) => ({ ...held(row), suggested: row.suggested }));
  doubtful = drawn.filter((row) => !known.has(row.key));
});

export function check() {
  if (!classes().length) {
    const start = h("a.button.primary", { href: "#classes" }, "Go to Classes");
    return [
      h("h2", "Check"),
      empty(
        "Name your classes first",
        "Then you will be shown documents here, one at a time, to say which class each is of.",
        start,
      ),
    ];
  }
  const plan = planned();
  const isAnswered = current && !current.again && !hasAnswer(current.row, current.before);
  if (!isSaving && (!current || isAnswered)) pose(next(plan)); // it may be answered in another tab
  return [
    h("div.heading", h("h2", "Check"), kinds(plan)),
    h("div.columns", current ? question() : pause(plan), h("aside", guide(plan))),
    earlierAnswers(),
  ];
}

// Which document is next

function planned() {
  const nRandom = randomAnswers().length;
  const nDoubtful = state.answers.filter((row) => row.doubtful).length;
  const known = new Set(state.answers.map((row) => row.key));
  // A document that was checked as doubtful is asked again in its random turn, or the sample would lack it.
  const isOwed = (had) => !had || had.doubtful;
  const first = {
    random: state.collection.documents.find((row) => !known.has(row.key) || isOwed(answerTo(row))),
    doubtful: doubtful?.find((row) => !known.has(row.key)),
  };
  const kind = wanted || (nRandom < RANDOM && first.random ? "random" : nDoubtful < ROUND * ROUNDS ? "doubtful" : "");
  const round = Math.floor(nDoubtful / ROUND);
  const isSpent = !first.doubtful && doubtful?.length > 0;
  if (canLearn() && (kind === "doubtful" || nRandom < RANDOM || !state.model)) {
    redraw([state.versions[0], kind, round, nRandom > RANDOM - AHEAD, isSpent]);
  }
  return { kind, nRandom, nDoubtful, round, first };
}

function next({ kind, first }) {
  // Empty rows at the end of the file are a sample from gefl sample, which waits to be filled in.
  const lastFilled = state.answers.findLastIndex((row) => row.labels);
  const waiting = state.answers.slice(lastFilled + 1).find((row) => isOwn(row) && !passed.has(row.key));
  if (waiting) return { row: waiting, doubtful: waiting.doubtful };
  return first[kind] && { row: first[kind], doubtful: kind === "doubtful" };
}

function pose(question) {
  const before = question && saidIn(answerTo(question.row));
  current = question && { ...question, before };
  pick = { active: -1, ticked: new Set(question?.again ? before?.labels : []), isWhole: false };
  if (question && document.activeElement === document.body) queueMicrotask(focusFind);
}

// Answering

const find = () => document.querySelector("#find");
const focusFind = () => find()?.focus({ preventScroll: true });
const typed = () => find()?.value.trim() ?? "";

/** The next document is shown only once this answer is on disk. */
async function save(labels) {
  if (isSaving || !current) return;
  const { row, doubtful, before } = current;
  const after = { labels, doubtful };
  isSaving = true;
  find().value = "";
  if (await answer(row, before, after)) {
    state.history.push({ row, before, after });
    if (!labels) passed.add(row.key);
    say(labels ? `Saved as ${labels.join(", ") || "none"}` : "Skipped");
    current = null;
  } else if (current.again) current.before = saidIn(answerTo(row));
  isSaving = false;
  state.render();
  focusFind();
}

async function undo() {
  if (isSaving || !state.history.length) return;
  const { row, before, after } = state.history.at(-1);
  isSaving = true;
  const isUndone = await answer(row, after, before);
  if (isUndone || answerTo(row)?.labels?.join() !== after.labels?.join()) state.history.pop();
  if (isUndone) {
    passed.delete(row.key);
    pose({ row, doubtful: after.doubtful, again: Boolean(before?.labels) });
    say("Undone");
  }
  isSaving = false;
  state.render();
  focusFind();
}

function choose(name) {
  if (!options().multi_label) return save([name]);
  if (!pick.ticked.delete(name)) pick.ticked.add(name);
  pick.active = -1;
  find().value = "";
  state.render();
  focusFind();
}

async function newClass() {
  const name = await addClass({ name: typed(), words: "" });
  if (name) choose(name);
  else focusFind();
}

async function noneOfThese() {
  if (await addOther()) choose("other");
}

function skip() {
  if (!current.again) return save(current.before?.labels ?? null); // it keeps any answer that it had as doubtful
  current = null;
  state.render();
}

/** The classes that fit what is typed: the very name first, and then those that start so. */
function choices() {
  const wanted = folded(typed());
  const rank = (name) => (folded(name) === wanted ? 0 : folded(name).startsWith(wanted) ? 1 : 2);
  return classes()
    .filter((name) => folded(name).includes(wanted))
    .sort((a, b) => rank(a) - rank(b));
}

/** The first nine classes have a digit as their key, unless some name starts with that digit. */
const hasKey = (i) => i < 9 && !classes().some((name) => name.startsWith(i + 1));

addEventListener("keydown", (event) => {
  const isElsewhere = event.target !== find() && event.target.closest("input, select, dialog");
  if (location.hash !== "#check" || isElsewhere || event.isComposing || event.ctrlKey || event.metaKey || event.altKey)
    return;
  const action = current ? actionOf(event) : event.key === "ArrowLeft" && undo;
  if (!action) return event.key.length === 1 && event.key !== " " && focusFind();
  event.preventDefault();
  if (!event.repeat || /Up|Down/.test(event.key)) action(); // a held key must not answer unread documents
});

function actionOf({ key, target }) {
  const listed = choices();
  const move = (step) => () => {
    pick.active = Math.min(Math.max(pick.active + step, 0), listed.length - 1);
    state.render();
    document.querySelector(".choice.active")?.scrollIntoView({ block: "nearest" });
  };
  const turnPage = (pages) => () =>
    document.querySelector(".text").scrollBy(0, 0.8 * pages * document.querySelector(".text").clientHeight);
  const enter = () => {
    if (listed[pick.active]) choose(listed[pick.active]);
    else if (typed()) newClass();
    else if (options().multi_label) save([...pick.ticked]);
  };
  const inBox = { ArrowDown: move(1), ArrowUp: move(-1), Enter: enter };
  const whileEmpty = { ArrowRight: skip, ArrowLeft: undo, "+": newClass, Escape: current.again && skip };
  listed.forEach((name, i) => hasKey(i) && (whileEmpty[i + 1] = () => choose(name)));
  return { PageDown: turnPage(1), PageUp: turnPage(-1), ...(target === find() && inBox), ...(!typed() && whileEmpty) }[
    key
  ];
}

// What is shown

function question() {
  const { row, doubtful, again, before } = current;
  const isCut = row.text.length > LONG && !pick.isWhole;
  const showAll = () => (pick.isWhole = true) && state.render();
  const guess = doubtful && !again && row.suggested && ["The model's guess is ", own(row.suggested), "."];
  const said = before?.labels && [
    "You said ",
    own(before.labels.join(", ") || "none"),
    again ? "." : " when it was shown as doubtful.",
  ];
  const hint = said || guess;
  // The box has one height for the whole collection, so that the classes stay under the pointer.
  const isLong = state.collection.documents.slice(0, 30).some(({ text }) => text.length > 400);
  const text = h(
    isLong ? "div.text.long" : "div.text",
    { "data-key": row.key, tabindex: 0, role: "region", "aria-label": "Document", dir: "auto" },
    isCut ? `${row.text.slice(0, LONG)}…` : row.text,
  );
  return h(
    "section.card.question",
    h(
      "p.note",
      h("span.kind", again ? "An earlier answer" : doubtful ? "A doubtful document" : "A random document"),
      row.id && [" id ", own(row.id), ". "],
      hint,
    ),
    h("div", { "aria-live": "polite" }, text),
    isCut && button(".quiet", `Show all ${number(row.text.length)} characters`, showAll),
    picker(),
  );
}

function picker() {
  const listed = choices();
  const several = options().multi_label;
  const oninput = () => {
    pick.active = typed() ? 0 : -1;
    state.render();
  };
  const box = {
    id: "find",
    role: "combobox",
    dir: "auto",
    autocomplete: "off",
    oninput,
    placeholder: "Press a key, or type part of a name",
    "aria-label": "Its class",
    "aria-controls": "choices",
    "aria-expanded": true,
    "aria-activedescendant": listed[pick.active] ? `choice-${pick.active}` : null,
  };
  const choice = (name, i) => {
    const about = {
      id: `choice-${i}`,
      role: "option",
      "aria-selected": several ? pick.ticked.has(name) : i === pick.active,
      onclick: (event) => event.detail < 2 && choose(name), // a double click is one answer
    };
    return h(
      i === pick.active ? "li.choice.active" : "li.choice",
      about,
      !typed() && hasKey(i) && h("kbd", i + 1),
      " ",
      own(name),
    );
  };
  const key = (name) => h("kbd", { "aria-hidden": true }, name);
  const ticked = [...pick.ticked];
  return [
    h("input", box),
    h(
      "ul.choices",
      { id: "choices", role: "listbox", "aria-label": "Classes", "aria-multiselectable": several },
      listed.map(choice),
    ),
    typed() && !listed.length && h("p.note", "No class has that name. Enter makes it a new one."),
    h(
      "p.row",
      several &&
        button(".primary", [key("Enter"), " Save as ", own(ticked.join(", ") || "none of these")], () => save(ticked)),
      button("", [key("←"), " Undo"], undo, { disabled: !state.history.length, "aria-keyshortcuts": "ArrowLeft" }),
      button("", [key("→"), current.again || current.before?.labels ? " Keep it" : " Skip"], skip, {
        "aria-keyshortcuts": "ArrowRight",
      }),
      lacksOther() && button("", "None of these", noneOfThese),
      button("", [key("+"), " New class"], newClass, { "aria-keyshortcuts": "Plus" }),
    ),
  ];
}

function pause({ kind }) {
  const results = h("a.button.primary", { href: "#results" }, "See the results");
  const back = state.history.length > 0 && button("", "Undo", undo);
  if (!kind)
    return empty("That is the whole plan", "Read the results, or choose a kind above to check more.", results, back);
  if (kind === "doubtful" && (!canLearn() || (state.problems.has("fit") && !state.model))) {
    return empty(
      "Doubtful documents need a model",
      "Give your classes some words first.",
      h("a.button.primary", { href: "#classes" }, "Go to Classes"),
      back,
    );
  }
  const isDone = kind === "random" || doubtful?.length === 0;
  return isDone
    ? empty("No document is left", "You have been shown them all.", results, back)
    : empty("One moment", "The next documents are being chosen.");
}

function kinds({ kind }) {
  const want = (name) => () => {
    sessionStorage.kind = wanted = name === wanted ? "" : name;
    current = null;
    state.render();
    focusFind();
  };
  const option = (name, label) => button("", label, want(name), { "aria-pressed": name === kind });
  return h(
    "p.row.switch",
    { role: "group", "aria-label": "The kind of document" },
    option("random", "Random"),
    option("doubtful", "Doubtful"),
  );
}

function guide({ kind, nRandom, nDoubtful, round }) {
  const needed = (state.model?.needed ?? []).map((count, i) => [WIDTHS[i], count]);
  const goal = randomGoal();
  const points = (width) => `±${+(50 * width).toFixed(1)} points`;
  const further = needed.filter(([, count]) => count > 1.2 * nRandom).slice(0, 3);
  const step = (isNow, title, done, total, ...notes) =>
    h(
      isNow ? "section.step.now" : "section.step",
      h("h3", title),
      h("progress", { value: done, max: total, "aria-label": title }),
      notes,
    );
  return [
    step(
      kind === "random",
      nRandom > goal ? `Random: ${number(nRandom)} checked` : `Random: ${nRandom} of ${goal}`,
      nRandom,
      goal,
      h(
        "p",
        "These give each share its interval, and the model its score. The model's label is hidden, so that it cannot sway you. A skipped document can bias the shares.",
      ),
      h(
        "ul.note",
        further.map(([width, count]) =>
          h("li", `${number(count - nRandom)} more: every share within about ${points(width)}`),
        ),
      ),
    ),
    step(
      kind === "doubtful",
      round < ROUNDS
        ? `Doubtful: round ${round + 1} of ${ROUNDS}, ${nDoubtful % ROUND} of ${ROUND}`
        : `Doubtful: ${number(nDoubtful)} checked`,
      nDoubtful,
      ROUND * ROUNDS,
      h(
        "p",
        `These are the documents that will teach the model most, and it learns after every ${ROUND}. More of them improve its labels, above all in small classes. They do not narrow the intervals.`,
      ),
    ),
  ];
}

function earlierAnswers() {
  const said = (row) => (row.labels ? row.labels.join(", ") || "none" : "skipped");
  const query = earlier.query.toLowerCase();
  const rows = query
    ? state.answers.filter((row) => `${row.id} ${said(row)} ${row.text}`.toLowerCase().includes(query))
    : state.answers;
  const update = (changes) => Object.assign(earlier, changes) && state.render();
  const change = (row) => () => {
    pose({ row, doubtful: row.doubtful, again: true });
    state.render();
    find().focus();
    scrollTo(0, 0);
  };
  const item = (row) =>
    h(
      "li",
      h("span.label", own(said(row))),
      h("span.clamped", { dir: "auto" }, row.text.slice(0, 300)),
      h("span.note", row.doubtful ? "doubtful" : "random"),
      button(".quiet", "Change", change(row), {
        disabled: !isOwn(row),
        "aria-label": `Change the answer for ${row.text.slice(0, 60)}`,
      }),
    );
  const search = {
    type: "search",
    dir: "auto",
    value: earlier.query,
    placeholder: "Text, class or id",
    "aria-label": "Search earlier answers",
  };
  return h(
    "section",
    h(
      "div.heading",
      h("h3", `Earlier answers (${number(rows.length)})`),
      h("input", { ...search, oninput: (event) => update({ query: event.target.value, most: LISTED }) }),
    ),
    !state.answers.length && h("p.note", "Your answers will be listed here, where you can change them."),
    h("ul.rows", { "aria-label": "Earlier answers" }, rows.slice(-earlier.most).reverse().map(item)),
    rows.length > earlier.most && button("", "Show more", () => update({ most: 3 * earlier.most })),
  );
}
