// A number for each shape, laid out by two parameters. It is a table, so it can be read, tabbed through and copied.
"use strict";

const MOST_HEAT_TABLES = 12;

// The parameters of the rows and of the columns: those named, or else those with the most values, numbers first.
function heatAxes(axes, rows = null, columns = null) {
  const rank = (name) => axes.get(name).length + (axes.get(name).some(isNaN) ? 0 : 0.5);
  const byCount = [...axes.keys()].sort((first, second) => rank(second) - rank(first));
  const across = axes.has(columns) && columns !== rows ? columns : null;
  const down = axes.has(rows) ? rows : byCount.find((name) => name !== across);
  return [down, across ?? byCount.find((name) => name !== down)];
}

// A cell is { params, text, heat from 0 to 1, tone, link(attributes, text) }. Further parameters get a table each.
function heatMap(cells, [down, across]) {
  if (across === undefined) {
    const tiles = cells.map((cell) => heatCell(cell, aside(breakable(abridged(cell.params.get(down) ?? NOTHING)))));
    return [element("p", { class: "label" }, down), element("div", { class: "heat heat-tiles" }, tiles)];
  }
  const rest = [...axesOf(cells).keys()].filter((name) => name !== down && name !== across);
  const groups = [...groupedBy(cells, (cell) => describeParams(cell.params, rest, String))];
  groups.sort(([first], [second]) => naturalOrder(first, second));
  const tables = groups
    .slice(0, MOST_HEAT_TABLES)
    .map(([, own]) => heatTable(own, describeParams(own[0].params, rest), down, across));
  const leftOut = groups.length - tables.length;
  return [
    element("div", { class: "heat" }, tables),
    leftOut > 0 && hint(`${counted(leftOut, "more table")} would follow. Filter the cases to see them.`),
  ];
}

function heatTable(cells, caption, down, across) {
  const valueOf = (name) => (cell) => cell.params.get(name) ?? NOTHING;
  const columns = [...new Set(cells.map(valueOf(across)))].sort(naturalOrder);
  const rows = [...groupedBy(cells, valueOf(down))].sort(([first], [second]) => naturalOrder(first, second));
  const heading = (scope, value) => element("th", { scope, title: value }, breakable(abridged(value)));
  const body = rows.map(([value, own]) => {
    const byColumn = groupedBy(own, valueOf(across));
    return element(
      "tr",
      {},
      heading("row", value),
      columns.map((column) =>
        element(
          "td",
          {},
          byColumn.get(column)?.map((cell) => heatCell(cell)),
        ),
      ),
    );
  });
  return element(
    "div",
    { class: "scrolls" },
    element(
      "table",
      {},
      caption && element("caption", {}, caption),
      element(
        "thead",
        {},
        element(
          "tr",
          {},
          element("td"),
          element("th", { class: "axis", scope: "colgroup", colspan: columns.length }, across),
        ),
        element(
          "tr",
          {},
          element("th", { class: "axis", scope: "col" }, down),
          columns.map((value) => heading("col", value)),
        ),
      ),
      element("tbody", {}, body),
    ),
  );
}

function heatCell({ params, text, heat, tone, link }, label = null) {
  const style = `--heat: ${Math.min(Math.max(heat, 0), 1) || 0}`;
  return link({ class: `cell ${tone}`, style, title: describeParams(params, undefined, String) }, [label, text]);
}

function changeHeat(ratio, limits) {
  const tone = changeTone(ratio, limits);
  // The root lets a change of a few percent show beside one of fifty.
  return {
    text: formatChange(ratio),
    heat: tone ? Math.sqrt(Math.abs(Math.log(ratio)) / FULL_CHANGE) : 0,
    tone: tone || "settled",
  };
}
