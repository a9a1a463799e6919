// What the page knows, and how it reaches the server. The two files are the truth: the page
// holds a copy, reads them again when they change, and writes only over the version that it saw.

import { folded } from "./review-dom.js";
import { meant, Sheet, ways } from "./review-files.js";

const [WORDS, CHECKED] = [0, 1]; // the two files, as the server numbers them
const BOM = "\ufeff";
export const WIDTHS = [0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03]; // of intervals, for the checks that each takes

export const state = {
  collection: null, // the documents that the page holds, their total, and the command's options
  versions: null, // of the word list, and then of each checked file
  texts: [], // of the two files
  lines: [], // of the word list, each with its class and entries
  words: new Map(), // each class's entries
  answers: [], // the checked rows
  model: null, // what the last good quick fit said
  hasLearnt: false, // by either kind of fit
  problems: new Map(), // a message for each job that failed
  work: [], // what the server is doing for this page
  progress: "",
  render() {},
};

// The server

const STOPPED =
  "gefl review has stopped. Your words and answers are in their files: run it again to go on.";

/** Calls a method of review.py's `Review`. The reply has its result, and the lines that it `said`. */
async function request(name, values = {}) {
  const response = await fetch(name, { method: "POST", body: JSON.stringify(values) }).catch(
    () => null,
  );
  if (!response) throw new Error(STOPPED);
  if (response.status === 413)
    throw new Error(
      "The file would be too large. Run gefl review with one more --checked file, for new answers.",
    );
  if (!response.ok) throw new Error(`The server refused that (${response.status}).`);
  const reply = await response.json();
  if ("error" in reply) throw new Error(reply.error);
  return reply;
}

export const call = async (name, values) => (await request(name, values)).result;

/**
 * Runs one of gefl's commands, for an output of the same kind as `name`. A quick command has the
 * model without folds, and a held one has only the page's documents.
 */
export async function run(command, name, { isQuick = false, isHeld = isQuick, ...flags } = {}) {
  const usual = { checked: filledFiles(), min_confidence: 0, verbatim: false };
  const values = {
    command,
    name,
    is_quick: isQuick,
    is_held: isHeld,
    flags: { ...usual, ...flags },
  };
  const { result, said } = await request("run", values);
  const warnings = said
    .filter((line) => line.startsWith("warning: "))
    .map((line) => line.slice("warning: ".length));
  return {
    file: result,
    warnings: [...new Set(warnings)],
    notes: said.filter((line) => !/^(warning:|\.\.\.| )/.test(line)),
  };
}

/** The same, with the rows of the table that the command wrote. */
export async function rowsFrom(command, flags) {
  const done = await run(command, "rows.jsonl", flags);
  const lines = (await (await fetch(done.file)).text()).split("\n");
  return { ...done, rows: lines.filter(Boolean).map((line) => JSON.parse(line)) };
}

/** Runs a job, and shows `doing` meanwhile. It is true if the job ended well, or else shows why. */
export async function attempt(name, job, doing) {
  if (doing) {
    state.work.push(doing);
    state.render();
  }
  try {
    await job();
    state.problems.delete(name);
    return true;
  } catch (error) {
    state.problems.set(name, error.message);
    return false;
  } finally {
    if (doing) state.work.splice(state.work.indexOf(doing), 1);
    state.render();
  }
}

/** A job that runs when its input has changed, and never twice at once. */
export function whenChanged(name, doing, job) {
  let done, isRunning;
  return async (input) => {
    const key = JSON.stringify(input);
    if (key === done || isRunning) return;
    [done, isRunning] = [key, true];
    await null; // this is called while the page is drawn
    await attempt(name, () => job(JSON.parse(key)), doing);
    isRunning = false;
    state.render(); // the input may have changed again
  };
}

// The two files

let turn = Promise.resolve();
let lastSaid;

/** Reading and writing take turns, so that the page's copy is always of one moment. */
function inTurn(name, job) {
  return (turn = turn.then(() => attempt(name, job)));
}

async function readIfChanged() {
  const { versions, progress } = await call("status");
  if (!state.work.length) lastSaid = progress;
  state.progress = progress !== lastSaid && progress.startsWith("... ") ? progress.slice(4) : "";
  if (String(versions) === String(state.versions)) return false;
  const { texts, lines, words, rows } = await call("read");
  Object.assign(state, {
    versions,
    texts,
    lines,
    words: new Map(words),
    answers: rows.filter((row) => row.text.trim()),
  });
  return true;
}

export const sync = () => inTurn("sync", readIfChanged);

/** A change that meets a file which has changed is made once more, from its new contents. */
function changing(change) {
  return inTurn("write", () =>
    change().catch(async (error) => ((await readIfChanged()) ? change() : Promise.reject(error))),
  );
}

const textOf = (which) => state.texts[which].replace(/^\ufeff/, "");

async function write(which, text) {
  const at = which === WORDS ? 0 : state.versions.length - 1;
  const isForExcel =
    which === CHECKED && !state.texts[which] && options().checked_encoding === "utf-8";
  const whole = (isForExcel || state.texts[which].startsWith(BOM) ? BOM : "") + text;
  const version = await call("write", { which, text: whole, seen: state.versions[at] });
  state.texts[which] = whole;
  state.versions = state.versions.with(at, version);
}

/** Puts `replacement` in place of a class's word. "" is no word, and null the class's name. */
export function edit(name, word, replacement) {
  const meaning = (words) =>
    JSON.stringify(words.map(([y, entries]) => [folded(y), entries.toSorted()]).sort());
  return changing(async () => {
    const change = {
      name: [...state.words.keys()].find((y) => folded(y) === folded(name)) ?? name,
      word,
      replacement,
    };
    const text = textOf(WORDS);
    const longer = await call("with_word", { text, word: word === "" ? replacement : "", name }); // or the format is refused
    const own = state.lines.filter(([, y]) => folded(y) === folded(name));
    const wanted = meant(state.words, change);
    let fault;
    for (const trial of new Set(ways(text, own, change, wanted, longer))) {
      const read =
        trial !== text && (await call("words", { trial }).catch((error) => void (fault ??= error)));
      if (!read || meaning(read.words) !== meaning(wanted)) continue;
      await write(WORDS, trial);
      return Object.assign(state, { lines: read.lines, words: new Map(read.words) });
    }
    const cause = replacement && fault?.message.match(/cannot read the word.*|in '.*/)?.[0];
    throw new Error(
      cause ||
        `That change does not fit the list's format. A name cannot hold : " or #. Make any other change in an editor.`,
    );
  });
}

function sheet() {
  const first = state.answers.find(isOwn);
  return new Sheet(
    textOf(CHECKED),
    options().checked_label_column[0] ?? "label",
    first?.columns.map(([name]) => name),
  );
}

export const isOwn = (row) => row.path === options().checked.at(-1); // the page only reads earlier files
export const answerTo = (row) =>
  state.answers.findLast(({ key, id }) => key === row.key && (id === row.id || !id || !row.id));
export const saidIn = (answer) => answer && { labels: answer.labels, doubtful: answer.doubtful };

/** Changes a document's answer from `before` to `after`. Either is undefined if it has no row. */
export function answer(document, before, after) {
  return changing(async () => {
    const had = answerTo(document);
    if (JSON.stringify(saidIn(had)) !== JSON.stringify(before))
      throw new Error("That document was answered elsewhere, and that answer is kept.");
    if (had && !isOwn(had))
      throw new Error("That answer is in an earlier checked file, which this page only reads.");
    const table = sheet();
    const row = had ? table.find(had.columns) : table.add(document);
    const columns = after ? table.fill(row, after) : table.remove(row);
    await write(CHECKED, String(table));
    if (!after) state.answers.splice(state.answers.indexOf(had), 1);
    else if (had) Object.assign(had, after, { columns });
    else state.answers.push({ ...document, ...after, columns, path: options().checked.at(-1) });
  });
}

/** Moves a class's answers to another class. With no other, those left without a class are emptied. */
export function relabel(name, other) {
  return changing(async () => {
    const moved = answersOf(name).filter(isOwn);
    if (!moved.length) return;
    const table = sheet();
    const changes = moved.map((row) => {
      const kept = new Set(
        row.labels.map((label) => (label === name ? other : label)).filter(Boolean),
      );
      const labels = kept.size || options().multi_label ? [...kept] : null;
      return {
        labels,
        columns: table.fill(table.find(row.columns), { labels, doubtful: row.doubtful }),
      };
    });
    await write(CHECKED, String(table));
    moved.forEach((row, i) => Object.assign(row, changes[i]));
  });
}

// What follows from the files

export const options = () => state.collection.options;
export const answersOf = (name) => state.answers.filter((row) => row.labels?.includes(name));
export const randomAnswers = () => state.answers.filter((row) => row.labels && !row.doubtful);

/** The checked files that have some checker's label. The commands refuse one that has none. */
export function filledFiles() {
  const isFilled = (row) =>
    row.labels || row.columns.some(([name, value]) => /^label./i.test(name) && value.trim());
  return options().checked.filter((path) =>
    state.answers.some((row) => row.path === path && isFilled(row)),
  );
}

/** Where the page holds only a sample, the results' model learns from as many documents. */
export function sampleSize() {
  const { documents, total } = state.collection;
  return options().sample ?? (documents.length < total ? documents.length : null);
}

/** The list's classes, any --catch-all, and then those that only the answers name. */
export function classes() {
  const names = new Set([
    ...state.words.keys(),
    options().catch_all,
    ...state.answers.flatMap((row) => row.labels),
  ]);
  const spelling = new Map();
  for (const name of names)
    if (name && !spelling.has(folded(name))) spelling.set(folded(name), name);
  return [...spelling.values()];
}

export const classNamed = (typed) => classes().find((name) => folded(name) === folded(typed));

export function canLearn() {
  const hasWords = [...state.words.values()].some((entries) => entries.length);
  return hasWords && classes().length >= (options().multi_label ? 1 : 2);
}

/** Trains as gefl train does, and gives what the model says of itself. */
export async function trained(isQuick) {
  const of = String(state.versions);
  const flags = isQuick
    ? { folds: 0, sample: options().sample }
    : { folds: options().folds, sample: sampleSize() };
  const { file, warnings } = await run("train", "model.npz", { isQuick, ...flags });
  const summary = await call("summary", { is_quick: isQuick, widths: WIDTHS });
  const [sizes, forms] = [summary.sizes, summary.forms].map(
    (object) => new Map(Object.entries(object)),
  );
  state.hasLearnt = true;
  return { ...summary, sizes, forms, file, warnings, of };
}

let fitting = Promise.resolve();

/** Brings the quick model up to date. A failure leaves the last one. */
export function learn() {
  const fit = async () =>
    (state.model = state.model?.of === String(state.versions) ? state.model : await trained(true));
  return (fitting = fitting.then(() => attempt("fit", fit, "Learning")));
}
