// What the page knows, and how it reaches the server. The two files are the truth: the page
// holds a copy, reads them again when they change, and writes only over the version that it saw.

import { folded } from "./review-dom.js";
import { emptyList, meant, Sheet, ways } from "./review-files.js";

const [WORDS, CHECKED] = [0, 1]; // the two files, as the server numbers them
const BOM = "\ufeff";
export const WIDTHS = [0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03]; // of intervals, for the checks that each takes
export const RANDOM = 100; // random checks, in the plan of docs/checking.md

export const state = {
  collection: null, // the documents that the page holds, their total, and the command's options
  versions: null, // of the word list, and then of each checked file
  texts: [], // of the two files
  lines: [], // of the word list, each with its class and entries
  words: new Map(), // each class's entries
  answers: [], // the checked rows
  model: null, // what the last good quick fit said
  hasResults: false,
  history: [], // this page's answers, for undo
  tries: 0, // it rises when failed jobs are to run again
  problems: new Map(), // a message for each job that failed
  work: [], // what the server is doing for this page
  progress: "",
  render() {},
};

// The server

const STOPPED = "gefl review has stopped. Your words and answers are in their files: run it again to go on.";
// The commands warn of doubtful and skipped rows. The page asked for those, and counts them itself.
const EXPECTED = /were chosen as doubtful|rows have no label, and teach nothing/;

/** Calls a method of review.py's `Review`. The reply has its result, and the lines that it `said`. */
async function request(name, values = {}) {
  const response = await fetch(name, { method: "POST", body: JSON.stringify(values) }).catch(() => null);
  if (!response) throw new Error(STOPPED);
  if (response.status === 413)
    throw new Error("The file would be too large. Run gefl review with one more --checked file, for new answers.");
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
  const values = { command, name, is_quick: isQuick, is_held: isHeld, flags: { ...usual, ...flags } };
  const { result, said } = await request("run", values);
  const warnings = said
    .filter((line) => line.startsWith("warning: ") && !EXPECTED.test(line))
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
    const key = JSON.stringify([input, state.tries]);
    if (key === done || isRunning) return;
    [done, isRunning] = [key, true];
    await null; // this is called while the page is drawn
    await attempt(name, () => job(JSON.parse(key)[0]), doing);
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

/** Notes how far the server's work has come, and gives the files' versions. */
export async function readProgress() {
  const { versions, progress } = await call("status");
  if (!state.work.length) lastSaid = progress;
  state.progress = progress === lastSaid ? "" : progress.replace("... ", "");
  return versions;
}

async function readIfChanged() {
  const versions = await readProgress();
  const hasChanged = String(versions) !== String(state.versions);
  if (hasChanged) await readFiles(versions);
  return hasChanged;
}

/** The `versions` are from before the reading, so that no later change passes for one that was seen. */
async function readFiles(versions) {
  const { texts, lines, words, rows } = await call("read");
  Object.assign(state, {
    versions,
    texts,
    lines,
    words: new Map(words),
    answers: rows.filter((row) => row.text.trim()).map(withCheckers),
  });
}

/** A row that only a further checker has labelled is checked too. */
function withCheckers(row) {
  const others = checkersOf(row).filter(([name]) => folded(name) !== folded(labelColumn()));
  const labels = others
    .map(([, label]) => label.trim())
    .filter(Boolean)
    .slice(0, 1);
  return { ...row, hasOthers: others.length > 0, labels: row.labels ?? (labels.length ? labels : null) };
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
  const isForExcel = which === CHECKED && !state.texts[which] && options().checked_encoding === "utf-8";
  const whole = (isForExcel || state.texts[which].startsWith(BOM) ? BOM : "") + text;
  const version = await call("write", { which, text: whole, seen: state.versions[at] }).catch((error) => {
    if (!error.message.includes("codec can't encode")) throw error;
    throw new Error(
      "The file's encoding lacks one of these characters. Save it as UTF-8, and run gefl review with no option for its encoding.",
    );
  });
  state.texts[which] = whole;
  state.versions = state.versions.with(at, version);
}

/** Puts `replacement` in place of a class's word. "" is no word, and null the class's name. */
export const edit = (name, word, replacement) => changing(() => editList(name, word, replacement));

async function editList(name, word, replacement) {
  const meaning = (words) => JSON.stringify(words.map(([y, entries]) => [folded(y), entries.toSorted()]).sort());
  const text = textOf(WORDS) || emptyList(options().words);
  // The server also refuses here a format that cannot be changed.
  const longer = await call("with_word", { text, word: word === "" ? replacement : "", name });
  const listed = [...state.words.keys()].find((y) => folded(y) === folded(name)) ?? name;
  const change = { name: listed, word, replacement };
  const own = state.lines.filter(([, y]) => folded(y) === folded(name));
  const wanted = meant(state.words, change);
  let fault;
  for (const trial of new Set(ways(text, own, change, wanted, longer))) {
    if (trial === text) continue;
    const read = await call("words", { trial }).catch((error) => void (fault ??= error));
    if (!read || meaning(read.words) !== meaning(wanted)) continue;
    await write(WORDS, trial);
    return Object.assign(state, { lines: read.lines, words: new Map(read.words) });
  }
  const ofWord = word !== null && fault?.message.match(/(cannot read the word|in ').*/)?.[0];
  const ofName = /[:"#]/.test(word === null ? replacement : name) && "A class's name cannot hold : \" or #.";
  throw new Error(ofName || ofWord || "That change does not fit the list's format. Make it in an editor.");
}

const labelColumn = () => options().checked_label_column[0] ?? "label";

/** The columns of a checked row that have a checker's label, as checking.py finds them. */
function checkersOf({ columns }) {
  const named = options().checked_label_column.map(folded);
  const isLabel = (name) => (named.length ? named.includes(name) : /^label(\W*\d+|\W+[a-z])?$/.test(name));
  return columns.filter(([name]) => isLabel(folded(name)));
}

/** Whether the page may change this row. It only reads earlier files, and those of several checkers. */
export const isOwn = (row) => row.path === options().checked.at(-1) && !row.hasOthers;

function sheet() {
  const path = options().checked.at(-1);
  const first = state.answers.find((row) => row.path === path);
  if (first?.hasOthers) {
    throw new Error(
      `${path} has several checkers' columns, so it is only read. Run gefl review with --checked answers.csv after it.`,
    );
  }
  const start = ["id", "text", labelColumn()].join(/\.tsv$/i.test(path) ? "\t" : ",");
  return new Sheet(
    textOf(CHECKED).trim() ? textOf(CHECKED) : `${start}\n`,
    labelColumn(),
    first?.columns.map(([name]) => name),
  );
}

/** A doubtful row of an earlier file is no answer here, since its document may yet be drawn at random. */
export function answerTo({ key, id }) {
  const isSame = (row) => row.key === key && (row.id === id || !row.id || !id);
  return state.answers.findLast((row) => isSame(row) && (isOwn(row) || !row.doubtful));
}
export const saidIn = (answer) => answer && { labels: answer.labels, doubtful: answer.doubtful };
export const hasAnswer = (document, said) => JSON.stringify(saidIn(answerTo(document))) === JSON.stringify(said);

/** Changes a document's answer from `before` to `after`. Either is undefined if it has no row. */
export function answer(document, before, after) {
  return changing(async () => {
    const had = answerTo(document);
    if (!hasAnswer(document, before)) throw new Error("That document was answered elsewhere, and that answer is kept.");
    if (had && !isOwn(had)) throw new Error("That answer is in an earlier checked file, which this page only reads.");
    const table = sheet();
    const row = had ? table.find(had.columns) : table.add(document);
    const columns = after ? table.fill(row, after) : table.remove(row);
    await write(CHECKED, String(table));
    if (!after) state.answers.splice(state.answers.indexOf(had), 1);
    else if (had) Object.assign(had, after, { columns });
    else state.answers.push({ ...document, ...after, columns, path: options().checked.at(-1) });
  });
}

/**
 * Gives a class's answers to `other`, and its words too if `withWords`. With no other class, an
 * answer that is left without any is emptied, and goes to the end, where it is asked again.
 */
export function replaceClass(name, other, withWords) {
  const replaced = (labels) => {
    const kept = new Set(labels.map((label) => (label === name ? other : label)).filter(Boolean));
    return kept.size || options().multi_label ? [...kept] : null;
  };
  return changing(async () => {
    const moved = answersOf(name).filter(isOwn);
    const table = moved.length > 0 && sheet();
    for (const { columns, labels, doubtful } of moved) {
      const row = table.find(columns);
      table.fill(row, { labels: replaced(labels), doubtful });
      if (!replaced(labels)) table.moveToEnd(row);
    }
    const list = textOf(WORDS);
    if (state.words.has(name)) await editList(name, null, withWords ? other : "");
    try {
      if (table) await write(CHECKED, String(table));
    } catch (error) {
      await write(WORDS, list); // both files change, or neither
      throw error;
    } finally {
      await readFiles(state.versions);
    }
    const saids = state.history.flatMap(({ before, after }) => [before, after]);
    for (const said of saids) if (said?.labels) said.labels = replaced(said.labels);
  });
}

// What follows from the files

export const options = () => state.collection.options;
export const answersOf = (name) => state.answers.filter((row) => row.labels?.includes(name));
export const randomAnswers = () => state.answers.filter((row) => row.labels && !row.doubtful);
export const randomGoal = () => Math.min(RANDOM, state.collection.total);

/** The checked files that have some checker's label. The commands refuse one that has none. */
export function filledFiles() {
  return options().checked.filter((path) => state.answers.some((row) => row.path === path && row.labels));
}

/** Where the page holds only a sample, the results' model learns from as many documents. */
export function sampleSize() {
  const { documents, total } = state.collection;
  return options().sample ?? (documents.length < total ? documents.length : null);
}

/** The list's classes, any --catch-all, and then those that only the answers name. */
export function classes() {
  const names = new Set([...state.words.keys(), options().catch_all, ...state.answers.flatMap((row) => row.labels)]);
  const spelling = new Map();
  for (const name of names) if (name && !spelling.has(folded(name))) spelling.set(folded(name), name);
  return [...spelling.values()];
}

export const classNamed = (typed) => classes().find((name) => folded(name) === folded(typed));

/** The class that takes the documents which fit no other, if there is one. */
export function catchAll() {
  const name = options().catch_all ?? [...state.words].find(([, entries]) => !entries.length)?.[0];
  return name && !options().multi_label ? classNamed(name) : undefined;
}

export const lacksOther = () => !options().multi_label && !catchAll() && !classNamed("other");
export const addOther = () => edit("other", "", "");

export const hasWords = () => [...state.words.values()].some((entries) => entries.length);

export function canLearn() {
  return hasWords() && classes().length >= (options().multi_label ? 1 : 2);
}

/** Trains as gefl train does, and gives what the model says of itself. */
export async function trained(isQuick) {
  const of = String(state.versions);
  const flags = isQuick ? { folds: 0, sample: options().sample } : { folds: options().folds, sample: sampleSize() };
  const { file, warnings } = await run("train", "model.npz", { isQuick, ...flags });
  const summary = await call("summary", { is_quick: isQuick, widths: WIDTHS });
  const [sizes, forms] = [summary.sizes, summary.forms].map((object) => new Map(Object.entries(object)));
  return { ...summary, sizes, forms, file, warnings, of };
}

let fitting = Promise.resolve();

/** Brings the quick model up to date. A failure leaves the last one. */
export function learn() {
  const fit = async () =>
    (state.model = state.model?.of === String(state.versions) ? state.model : await trained(true));
  return (fitting = fitting.then(() => attempt("fit", fit, "Learning")));
}
