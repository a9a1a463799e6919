// Editing the texts of the two files, as a careful person would: what is not changed stays as it is.

const newlineOf = (text) => (/^[^\n]*\r\n/.test(text) ? "\r\n" : "\n");
const withLine = (text, line) => text + (/(^|[\r\n])$/.test(text) ? "" : newlineOf(text)) + line + newlineOf(text);
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// The word list. A change is {name, word, replacement}. The word is null for the class's own name,
// and "" to add one. An empty replacement removes. gefl's reader judges each way to make a change.

export const COMMAS = ",;\t、，；،؛";
const isHeaded = (line) => /^[^,;"]*:/.test(line); // by a class's name, as in "hockey: puck"

/** What a new list starts as, so that it suits its file's name. */
export function emptyList(path) {
  return { json: "{}", csv: "word,class\n", tsv: "word\tclass\n" }[path.toLowerCase().split(".").at(-1)] ?? "";
}

/** The list that a change is meant to give, as pairs of a class and its entries. */
export function meant(words, { name, word, replacement }) {
  const found = new Map();
  const add = (y, entries) => found.set(y, [...(found.get(y) ?? []), ...entries]);
  const added = replacement ? [replacement] : [];
  for (const [y, entries] of words) {
    if (y === name && word === null) added.forEach((renamed) => add(renamed, entries));
    else if (y === name && entries.includes(word)) add(y, entries.toSpliced(entries.lastIndexOf(word), 1, ...added));
    else add(y, entries);
  }
  if (word === "") add(name, added);
  return [...found];
}

/**
 * Texts that may make the change, the tidiest first. `own` has the class's lines, as the reader
 * gives them: a number, the name as spelt there, and entries. `longer` has the word on a new line.
 */
export function* ways(text, own, change, wanted, longer) {
  const { name, word, replacement } = change;
  if (/^\s*(```.*\s*)?\{/.test(text)) {
    const pairs = wanted.map(([y, entries]) => ` ${JSON.stringify(y)}: ${JSON.stringify(entries)}`);
    return yield `{\n${pairs.join(",\n")}\n}\n`;
  }
  const targets = word === null ? own : own.filter(([, , entries]) => !word || entries.includes(word)).slice(-1);
  const edited = (edit) => withLines(text, targets, (line, spelt) => edit(line, word || spelt.trim()));
  if (word === "") {
    const extended = (line) => `${line.replace(/[ ,]+$/, "")}${line.trimEnd().endsWith(":") ? "" : ","} ${replacement}`;
    const headed = withLine(text, `${name}: ${replacement}`.trim());
    yield edited((line) => (isHeaded(line) ? extended(line) : line));
    yield* text.split("\n").every((line) => isHeaded(line) || /^\s*(#|$)/.test(line))
      ? [headed, longer]
      : [longer, headed];
    return;
  }
  if (!replacement) yield edited(() => "");
  // The old word stands between commas or else spaces, and a class may have its own name as a word.
  for (const marks of [`${COMMAS}:"`, "\\s:"]) {
    for (const before of [".*?", ".*"]) {
      yield edited((line, old) => {
        const isListed = !replacement && isHeaded(line); // then its comma goes with it
        const alone = `^(${before}(?:^|[${marks}])\\s*)${escaped(old)}(?=\\s*(?:[${marks}]|$))${isListed ? ` *[${COMMAS}]? *` : ""}`;
        const changed = line.replace(new RegExp(alone), (_, start) => start + replacement);
        return isListed ? changed.replace(/[ ,]+$/, "") : changed;
      });
    }
  }
}

/** Edits some lines, less their comments. One that is left empty goes. */
function withLines(text, targets, edit) {
  const lines = text.split(/(?<=\n|\r(?!\n))/);
  for (const [number, spelt] of targets) {
    const [, said, rest] = lines[number - 1].match(
      /^((?:"[^"]*"|[,;:]\s*#[\p{L}\p{N}_]|[^\r\n])*?)((?:(?:^|[ \t]+)#.*)?[\r\n]*)$/u,
    );
    const line = edit(said.replace(/[“”]/g, '"').replace("：", ":"), spelt) + rest;
    lines[number - 1] = line.trim() ? line : "";
  }
  return lines.join("");
}

// The checked file, in CSV

const MARK = "as doubtful";
const keyOf = (name) => name.trim().replace(/\s+/g, " ").toLowerCase();
const valueOf = (cell = "") =>
  cell
    .trim()
    .replace(/^"(.*)"$/s, (_, inside) => inside.replaceAll('""', '"'))
    .trim();

/** An apostrophe keeps a spreadsheet from running a cell, as in files.py. */
const guarded = (value) => (/^(?![-+][\d.,]+$)([\s\x85]*[-+=@＋－＝＠]|\t)/.test(value) ? `'${value}` : value);

/** Rows, each with its cells as they are written and its line's end. */
function rowsOf(text, separator) {
  const cell = new RegExp(`((?: *"[^"]*(?:""[^"]*)*")?[^${separator}\r\n]*)([${separator}]|\r\n?|\n|$)`, "y");
  const rows = [];
  for (let cells = []; cell.lastIndex < text.length || cells.length;) {
    const [, written, end] = cell.exec(text);
    cells.push(written);
    if (end === separator) continue;
    rows.push({ cells, end });
    cells = [];
  }
  return rows;
}

export class Sheet {
  /** `names` are the columns as gefl's reader found them, if the file has any rows. */
  constructor(text, labelColumn, names = ["text"]) {
    const isHeader = ({ cells }) =>
      cells.length > 1 && names.every((name) => !name || cells.some((cell) => keyOf(valueOf(cell)) === keyOf(name)));
    this.separator = [...",;\t|"].find((mark) => rowsOf(text.slice(0, 50_000), mark).slice(0, 50).some(isHeader));
    if (!this.separator) throw new Error("The checked file needs a line of column names, such as id,text,label.");
    this.rows = rowsOf(text, this.separator);
    this.header = this.rows.find(isHeader);
    this.newline = this.header.end || "\n";
    this.labelColumn = labelColumn;
  }

  /** The row that has these values, which gefl's reader gave. Rows that are alike are as good as one another. */
  find(columns) {
    const has = ({ cells }) => columns.every(([name, value], at) => !name || valueOf(cells[at]) === value.trim());
    const row = this.rows.findLast(has);
    if (!row) throw new Error("That row of the checked file cannot be changed from here: change it in a spreadsheet.");
    return row;
  }

  add({ id, text }) {
    this.rows.at(-1).end ||= this.newline;
    const row = { cells: this.header.cells.map(() => ""), end: this.newline };
    this.rows.push(row);
    this.#put(row, "id", id);
    this.#put(row, "text", text);
    return row;
  }

  moveToEnd(row) {
    this.rows.at(-1).end ||= this.newline;
    this.remove(row);
    this.rows.push(row);
  }

  remove(row) {
    this.rows.splice(this.rows.indexOf(row), 1);
  }

  /** Writes an answer, and gives the row's columns. Labels of null leave it empty, which is a skip. */
  fill(row, { labels, doubtful }) {
    this.#put(row, this.labelColumn, labels === null ? "" : labels.join("; ") || "none");
    const marked = row.cells.findIndex((cell) => keyOf(valueOf(cell)) === MARK);
    if (doubtful && marked < 0) this.#put(row, "chosen", MARK);
    if (!doubtful && marked >= 0) row.cells[marked] = "";
    return this.header.cells.map((name, at) => [valueOf(name), valueOf(row.cells[at])]);
  }

  #put(row, name, value) {
    let at = this.header.cells.findIndex((cell) => keyOf(valueOf(cell)) === keyOf(name));
    if (at < 0) {
      const table = this.rows.slice(this.rows.indexOf(this.header)).filter(({ cells }) => cells.length > 1);
      at = table.reduce((most, { cells }) => Math.max(most, cells.length), 0); // to the right of any notes
      // gefl reads a space after each separator as no part of a cell only if all the names have one.
      const space = this.header.cells.slice(1).every((cell) => cell.startsWith(" ")) ? " " : "";
      for (const { cells } of table) while (cells.length <= at) cells.push(space);
      this.header.cells[at] = space + name;
    }
    while (row.cells.length <= at) row.cells.push("");
    const cell = guarded(value);
    row.cells[at] = /[",;\t|\r\n]|^ /.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
  }

  toString() {
    return this.rows.map(({ cells, end }) => cells.join(this.separator) + end).join("");
  }
}
