// The third view: the figures of gefl shares, each class's documents, and the files to keep.

import { bar, button, counted, empty, h, number, own, percent, select, warnings } from "./review-dom.js";
import {
  attempt,
  canLearn,
  catchAll,
  filledFiles,
  options,
  randomAnswers,
  randomGoal,
  rowsFrom,
  run,
  sampleSize,
  state,
  trained,
  whenChanged,
} from "./review-state.js";

const UNITS = ["year", "quarter", "month", "week", "day"];
const DOWNLOADS = {
  "labels.csv": "Labelled table",
  "labels.xlsx": "As a workbook",
  "report.html": "Report",
  "model.npz": "Model",
};
const LISTED = 50; // documents on a page

let estimate = null; // the last good model, with its shares and the held documents' labels
let by = null; // the columns of the groups, as in --by
let grouped = null; // the rows of gefl shares --by, and the columns that they are by
let charted = null; // the class whose groups are shown
const browsing = { name: "", query: "", start: 0 };

const hasFailed = () => state.problems.has("full fit") || state.problems.has("results");
const isOfClass = ({ label }, name) => label === name || (options().multi_label && label.split("; ").includes(name));

const recompute = whenChanged("results", "Working out the results", async () => {
  const isChecked = randomAnswers().length > 0;
  let model;
  if (!(await attempt("full fit", async () => (model = await trained(false))))) return;
  const { rows: labels } = await rowsFrom("predict", { isHeld: true });
  const inOrder = state.collection.documents.toSorted((a, b) => a.number - b.number);
  const documents = inOrder.map((row, i) => ({ ...row, ...labels[i], small: row.text.toLowerCase() }));
  const predicted = (name) => ({
    class: name,
    share: labels.filter((row) => isOfClass(row, name)).length / labels.length,
  });
  const shares = isChecked
    ? await rowsFrom("shares")
    : { rows: [...model.sizes.keys()].map(predicted), warnings: [], notes: [] };
  estimate = {
    model,
    isChecked,
    ranked: shares.rows.toSorted((a, b) => b.share - a.share),
    notes: shares.notes,
    warnings: [...new Set([...model.warnings, ...shares.warnings])],
    documents: documents.sort((a, b) => b.confidence - a.confidence),
  };
  state.hasResults = true;
});

const regroup = whenChanged("groups", "Working out the groups", async ([, columns]) => {
  grouped = null;
  if (!columns.length || !estimate.isChecked) return;
  const { rows, warnings, notes } = await rowsFrom("shares", { by: columns });
  const isNew = (line) => !estimate.warnings.includes(line) && !estimate.notes.includes(line);
  grouped = { by: columns, rows, warnings: warnings.filter(isNew), notes: notes.filter(isNew) };
});

export function results() {
  if (!canLearn()) {
    const start = h("a.button.primary", { href: "#classes" }, "Go to Classes");
    return [
      h("h2", "Results"),
      empty("Nothing to show yet", "Give your classes some words, and their shares will be here.", start),
    ];
  }
  by ??= options().by;
  recompute(state.versions);
  if (!estimate) {
    const failed = empty("No results yet", "Mend what the message above names, and they will appear.");
    return [
      h("h2", "Results"),
      hasFailed() ? failed : empty("One moment", "The model is learning from your words and checks."),
    ];
  }
  regroup([estimate.model.of, by]);
  const isStale = estimate.model.of !== String(state.versions);
  return h(
    isStale ? "div.stale" : "div",
    h(
      "div.heading",
      h("h2", "Results"),
      h(
        "p.row",
        Object.keys(DOWNLOADS).map((name) => downloader(name, isStale && !hasFailed())),
      ),
    ),
    estimate.isChecked && h("p.lead", estimate.notes.join(" "), doubtfulNote()),
    tooFewChecks(),
    warnings(estimate.warnings),
    shares(),
    groups(),
    documents(),
    commands(),
  );
}

function doubtfulNote() {
  const count = state.answers.filter((row) => row.labels && row.doubtful).length;
  return count > 0 && ` ${counted(count, "doubtful check")} also taught the model.`;
}

function tooFewChecks() {
  const { documents, total } = state.collection;
  const lacking = randomGoal() - randomAnswers().length;
  const link = h("a", { href: "#check" }, `Check ${counted(lacking, "more random document")}`);
  const where = documents.length < total ? " in the page's sample" : "";
  const cause = estimate.isChecked
    ? "With so few checks, these figures are rough. "
    : `These are the model's own shares${where}, and may be far from the truth. `;
  return lacking > 0 && h("p.caution", cause, link, " for shares and scores with useful intervals.");
}

function downloader(name, disabled) {
  const written = () => {
    if (name === "model.npz") return estimate.model;
    if (name === "report.html") return run("write_report", name, { by, ...(!estimate.isChecked && { checked: [] }) });
    return run("predict", name, { keep_columns: true });
  };
  const download = async () => h("a", { href: (await written()).file, download: name }).click();
  return button(".download", DOWNLOADS[name], () => attempt("download", download, `Writing ${name}`), {
    disabled,
    title: `Download ${name}`,
  });
}

// Shares

const range = (low, high, digits) => h("small", `${percent(low, digits)} to ${percent(high, digits)}`);
const heading = (label) => h("th.figure", { scope: "col" }, label);

function table(label, first, headings, rows) {
  const top = h("tr", h("th", { scope: "col" }, first), h("td.chart"), headings.filter(Boolean).map(heading));
  return h(
    "div.wide",
    { role: "region", "aria-label": label, tabindex: 0 },
    h("table", h("thead", top), h("tbody", rows)),
  );
}

function shares() {
  const { ranked, isChecked } = estimate;
  const most = Math.max(...ranked.map((row) => row.high ?? row.share));
  const score = (figures, name) =>
    h(
      "td.figure",
      figures[name] === null
        ? h("span", "–")
        : [h("span", percent(figures[name])), " ", range(figures[`${name}_low`], figures[`${name}_high`])],
    );
  const open = (name) => () => {
    Object.assign(browsing, { name, start: 0 });
    state.render();
    document.querySelector("#documents").focus();
  };
  const row = (figures) =>
    h(
      "tr",
      h(
        "th",
        { scope: "row" },
        button(".link", own(figures.class), open(figures.class), { title: "Show its documents" }),
      ),
      h("td.chart", bar(figures.share, most, figures.low, figures.high)),
      h("td.figure", h("b", percent(figures.share, 1)), " ", isChecked && range(figures.low, figures.high, 1)),
      isChecked && [
        h("td.figure", h("span", percent(figures.predicted, 1))),
        score(figures, "precision"),
        score(figures, "recall"),
      ],
    );
  const headings = isChecked ? ["Share", "Predicted", "Precision", "Recall"] : ["Predicted share"];
  const meaning =
    "A share is corrected by your random checks; predicted is the model's own. Each range is a 95% interval. Precision is how many of the model's labels for a class are right; recall is how many of the class's documents it finds.";
  return h("section.card", table("Shares", "Class", headings, ranked.map(row)), isChecked && h("p.note", meaning));
}

// Groups and periods

function parsed(column) {
  const unit = UNITS.find((unit) => column.toLowerCase().endsWith(`:${unit}`)) ?? "";
  return [unit ? column.slice(0, -unit.length - 1) : column, unit];
}

function grouping() {
  const [column, unit] = by.length === 1 ? parsed(by[0]) : [by.join(", "), ""];
  const isText = (name) =>
    (options().text_column ?? ["text"]).some((text) => text.toLowerCase() === name.toLowerCase());
  const names = new Set([
    ...state.collection.columns.filter((name) => !isText(name)),
    options().by.length > 1 && options().by.join(", "),
    column,
  ]);
  const columns = [...names].filter(Boolean).map((name) => [name, name]);
  const choose = (name, period) => {
    by =
      options().by.length > 1 && name === options().by.join(", ")
        ? options().by
        : name
          ? [period ? `${name}:${period}` : name]
          : [];
    state.render();
  };
  const periods = [["", "Each value"], ...UNITS.map((name) => [name, `Dates, by ${name}`])];
  return (
    columns.length > 0 && [
      select("Column", [["", "None"], ...columns], column, (name) => choose(name, /date|time/i.test(name) && "month")),
      by.length === 1 && select("As", periods, unit, (period) => choose(column, period)),
    ]
  );
}

function groups() {
  const controls = (state.collection.columns.length > 1 || by.length > 0) && grouping();
  const names = estimate.ranked.map((row) => row.class);
  const name = names.includes(charted) ? charted : (names.find((y) => y !== catchAll()) ?? names[0]);
  const isFigure = (column) => ["class", "share", "low", "high", "predicted", "documents", "checked"].includes(column);
  const nameOf = (row) =>
    Object.keys(row)
      .filter((column) => !isFigure(column))
      .map((column) => row[column])
      .join(", ");
  const each = (grouped?.rows ?? []).filter((row) => row.class === name).map((row) => ({ ...row, group: nameOf(row) }));
  const most = Math.max(...each.map((row) => row.high));
  const row = ({ group, share, low, high, documents, checked }) =>
    h(
      "tr",
      h("th", { scope: "row" }, own(group)),
      h("td.chart", bar(share, most, low, high)),
      h("td.figure", h("b", percent(share, 1)), " ", range(low, high, 1)),
      h("td.figure", h("span", number(documents))),
      h("td.figure", h("span", number(checked))),
    );
  const chart = (wanted) => (charted = wanted) && state.render();
  const periods =
    grouped?.by.length === 1 && parsed(grouped.by[0])[1] ? each.filter(({ group }) => /^\d/.test(group)) : [];
  const advice = estimate.isChecked
    ? "Choose a column, such as a team or a date, to compare the shares."
    : "Groups need some random checks first.";
  return (
    controls &&
    h(
      "section.card",
      { id: "groups" },
      h(
        "div.heading",
        h("h3", "By group or period"),
        h(
          "p.row",
          controls,
          each.length > 0 &&
            select(
              "Class",
              names.map((y) => [y, y]),
              name,
              chart,
            ),
        ),
      ),
      (!by.length || !estimate.isChecked) && h("p.note", advice),
      grouped && warnings(grouped.warnings),
      periods.length > 1 && line(periods, most),
      each.length > 0 && table("Shares by group", "Group", ["Share", "Documents", "Checked"], each.map(row)),
      grouped?.notes.length > 0 && h("p.note", grouped.notes.join(" ")),
    )
  );
}

/** The share in each period that has documents, inside its interval's band. The table has the figures. */
function line(periods, most) {
  const across = ({ group }) => dayOf(group) - dayOf(periods[0].group);
  const points = (column) => periods.map((period) => `${across(period)},${-period[column]}`);
  const box = { viewBox: `0 ${-most} ${across(periods.at(-1))} ${most}`, preserveAspectRatio: "none" };
  const band = h("polygon", { points: [...points("low"), ...points("high").reverse()].join(" ") });
  return h(
    "div.line",
    { "aria-hidden": true },
    h("small", percent(most)),
    h("svg", box, band, h("polyline", { points: points("share").join(" ") })),
    h("p.heading", h("small", periods[0].group), h("small", periods.at(-1).group)),
  );
}

/** About when a period such as 2015, 2015-Q1, 2015-W07 or 2015-02-24 starts, in days. */
function dayOf(period) {
  const [, year, kind, part = 1, day = 1] = period.match(/^(\d+)(?:-([QW])?(\d+))?(?:-(\d+))?/);
  return 365.25 * year + ({ Q: 91.3, W: 7 }[kind] ?? 30.4) * (part - 1) + Number(day);
}

// Documents

let found = { documents: null, asked: "", rows: [] }; // the last search

function searched() {
  const { name, query } = browsing;
  const asked = JSON.stringify([name, query]);
  if (found.documents !== estimate.documents || found.asked !== asked) {
    const rows = estimate.documents.filter(
      (row) => (!name || isOfClass(row, name)) && row.small.includes(query.toLowerCase()),
    );
    found = { documents: estimate.documents, asked, rows };
  }
  return found.rows;
}

function documents() {
  const update = (changes) => Object.assign(browsing, { start: 0 }, changes) && state.render();
  const choices = [["", "Any"], ...estimate.ranked.map((row) => [row.class, row.class])];
  const search = h("input", {
    type: "search",
    dir: "auto",
    value: browsing.query,
    oninput: (event) => update({ query: event.target.value }),
  });
  const rows = searched();
  const isChecked = new Set(state.answers.filter((row) => row.labels).map((row) => row.key));
  const start = browsing.start < rows.length ? browsing.start : 0;
  const item = (row) =>
    h(
      "li",
      { "data-key": row.number },
      h("span.label", own(row.label || "none")),
      h(
        "details",
        h("summary.clamped", { dir: "auto" }, row.text.slice(0, 300)),
        h("div.text", { dir: "auto", tabindex: 0 }, row.text),
      ),
      h("span.note", isChecked.has(row.key) ? "checked" : `${percent(row.confidence)} sure`),
    );
  const ofSample = state.collection.documents.length < state.collection.total ? " of the sample" : "";
  return h(
    "section.card",
    { id: "documents", tabindex: -1 },
    h(
      "div.heading",
      h("h3", "Documents"),
      h(
        "p.row",
        select("Class", choices, browsing.name, (name) => update({ name })),
        h("label.field", "Search", search),
      ),
    ),
    h(
      "p.note",
      { role: "status" },
      rows.length
        ? `${counted(rows.length, "document")}${ofSample}, the surest first.`
        : "No document fits. Try fewer letters, or another class.",
    ),
    h("ul.rows", { "aria-label": "Documents", "data-key": start }, rows.slice(start, start + LISTED).map(item)),
    rows.length > LISTED &&
      h(
        "p.row",
        button("", "Previous", () => update({ start: start - LISTED }), { disabled: !start }),
        button("", "Next", () => update({ start: start + LISTED }), { disabled: start + LISTED >= rows.length }),
        h("span.note", `${number(start + 1)} to ${number(Math.min(start + LISTED, rows.length))}`),
      ),
  );
}

// The commands

const READING = ["text_column", "id_column", "sheet", "encoding", "format"];
const CHECKED = ["checked", "checked_label_column", "checked_sheet", "checked_encoding"];
const TRAINING = [
  "words",
  "words_sheet",
  "words_encoding",
  "label_column",
  "use_labels",
  "encoder",
  "paper",
  "proportions",
  "catch_all",
  "multi_label",
  "sample",
  "seed",
  "folds",
];
const DEFAULTS = { encoding: "utf-8", checked_encoding: "utf-8", words_encoding: "utf-8", folds: 5, seed: 0 };

function quoted(word) {
  if (/^[\w.:/=,-]+$/.test(word)) return word;
  return /[$`"!]|\\(\\|$)/.test(word) ? `'${word.replaceAll("'", "'\\''")}'` : `"${word}"`; // double quotes suit Windows too
}

function commands() {
  const { proportions, day_first: dayFirst, docs } = options();
  const values = {
    ...options(),
    by,
    checked: filledFiles(),
    sample: sampleSize(),
    proportions:
      proportions &&
      Object.entries(proportions)
        .map((pair) => pair.join("="))
        .join(","),
    day_first: dayFirst === true,
    month_first: dayFirst === false,
  };
  const flags = (names) =>
    names.flat().flatMap((name) => {
      const given = [values[name]]
        .flat()
        .filter((value) => value !== null && value !== false && value !== DEFAULTS[name]);
      return given.flatMap((value) => [`--${name.replaceAll("_", "-")}`, ...(value === true ? [] : [String(value)])]);
    });
  const isSampled = estimate.isChecked;
  const summing = flags([READING, isSampled ? CHECKED : [], "day_first", "month_first"]);
  const lines = [
    ["train", docs, ...flags([READING, TRAINING, CHECKED]), "-o", "model.npz"],
    isSampled && ["shares", "model.npz", docs, ...summing],
    isSampled && by.length > 0 && ["shares", "model.npz", docs, ...summing, ...flags(["by"])],
    ["predict", "model.npz", docs, ...flags(READING), "--keep-columns", "-o", "labels.csv"],
    ["report", "model.npz", docs, ...summing, ...flags(["by"]), "-o", "report.html"],
  ];
  const text = lines
    .filter(Boolean)
    .map((words) => ["gefl", ...words].map(quoted).join(" "))
    .join("\n");
  const where = h("p.note", "These give the same numbers, in the folder where you ran gefl review.");
  return h(
    "section.card",
    h("h3", "At the command line"),
    where,
    h("pre", { tabindex: 0, role: "region", "aria-label": "Commands" }, text),
  );
}
