// The controls of a benchmark's page: which cases, how many commits, and how to draw them.
"use strict";

const COMMIT_COUNTS = ["50", "200", "1000"];
const MOST_LINES = 12;
const ONE_CHART = "(none)";

// The parameters that differ between the cases, each with its values in order.
function axesOf(allSeries) {
  const axes = new Map();
  for (const [name, value] of allSeries.flatMap((series) => [...series.params])) {
    axes.set(name, (axes.get(name) ?? new Set()).add(value));
  }
  const varies = ([name, values]) => values.size > 1 || allSeries.some((series) => !series.params.has(name));
  return new Map([...axes].filter(varies).map(([name, values]) => [name, [...values].sort(naturalOrder)]));
}

function readOptions(view, allSeries) {
  const axes = axesOf(allSeries);
  const shown = allSeries.filter((series) =>
    [...axes.keys()].every((name) => !view.has(`only.${name}`) || view.get(`only.${name}`) === series.params.get(name)));
  const fewestValues = [...axes.keys()].sort((first, second) => axes.get(first).length - axes.get(second).length)[0];
  const split = view.get("split") ?? (axes.size > 1 ? fewestValues : ONE_CHART);
  return { axes, shown, split, scale: view.get("scale") ?? "auto", commits: view.get("commits") ?? "200" };
}

function choiceRow(title, name, choices, chosen) {
  const links = choices.map(([value, label]) => element("a", {
    className: "choice", href: linkTo({ [name]: value }), ariaCurrent: String(value === chosen), title: label,
  }, abridged(label)));
  return element("div", { className: "choices" }, element("span", { className: "muted" }, title), links);
}

function controls(view, options, commitCount) {
  const plain = (values) => values.map((value) => [value, value]);
  const counts = COMMIT_COUNTS.filter((count) => Number(count) < commitCount);
  const chosenCount = counts.includes(options.commits) ? options.commits : "all";
  return element(
    "div", { className: "controls" },
    [...options.axes].map(([name, values]) =>
      choiceRow(name, `only.${name}`, [[null, "all"], ...plain(values)], view.get(`only.${name}`))),
    options.axes.size > 0 && choiceRow("chart per", "split", plain([...options.axes.keys(), ONE_CHART]), options.split),
    choiceRow("scale", "scale", plain(["auto", "from zero", "log", "% change"]), options.scale),
    counts.length > 0 && choiceRow("commits", "commits", plain([...counts, "all"]), chosenCount),
  );
}

// [title, series] for each chart. More lines than colours go to further charts.
function panelsOf({ shown, split, axes }) {
  const groups = new Map((axes.get(split) ?? []).map((value) => [`${split}=${abridged(value)}`, []]));
  for (const series of shown) {
    const title = describeParams(series.params, [split]);
    groups.set(title, [...(groups.get(title) ?? []), series]);
  }
  return [...groups].flatMap(([title, members]) => {
    const size = Math.ceil(members.length / Math.ceil(members.length / MOST_LINES));
    const starts = members.map((_, index) => index).filter((index) => index % size === 0);
    return starts.map((start) => [title, members.slice(start, start + size)]);
  });
}

// The newest commits, or those around the chosen one if it is older.
function commitWindow(positions, options, chosenPosition) {
  const count = Math.min(Number(options.commits) || Infinity, positions.length);
  const chosen = positions.findIndex((position) => position >= chosenPosition);
  const newest = positions.length - count;
  const start = chosen < 0 || chosen > newest ? newest : Math.max(chosen - (count >> 1), 0);
  return positions.slice(start, start + count);
}
