// The first page: one card for each benchmark, with the trend of its cases' geometric mean.
"use strict";

function showOverview(sheets) {
  const urgency = (sheet) => sheet.failing + sheet.attention > 0;
  const cards = [...sheets].sort((first, second) => urgency(second) - urgency(first)).map(benchmarkCard);
  replaceContent(
    byId("overview"),
    cards.length && [element("h2", {}, "Benchmarks"), element("div", { className: "cards" }, cards)],
  );
}

function sheetBadges(sheet) {
  return [
    sheet.attention > 0 && element("span", { className: "tally bad", title: "Alerts that need attention" }, sheet.attention),
    sheet.failing > 0 && element("span", { className: "tally bad", title: "Failing cases" }, `✕ ${sheet.failing}`),
  ];
}

function benchmarkCard(sheet) {
  const newest = sheet.trend.findLast(Number.isFinite);
  const mean = sheet.cases > 1 ? `, geometric mean of ${counted(sheet.cases, "case")}` : "";
  return element(
    "article", { className: "card" },
    element("h3", {}, element("a", { href: linkToSheet(sheet) }, breakable(sheet.benchmark)), sheetBadges(sheet)),
    element("p", { className: "muted" }, newest === undefined ? "No result" : formatValue(newest, sheet.unit) + mean),
    lazyPlot("plot small", (node) => drawTrend(node, sheet)),
  );
}

function drawTrend(node, sheet) {
  const axis = new CommitAxis(sheet.positions);
  const typical = median(sheet.trend);
  const [factor, unit] = scaleFor(sheet.unit, typical);
  const values = Array.from(sheet.trend, (value) => value / factor);
  const trace = {
    y: values, mode: values.length > MOST_MARKERS / 3 ? "lines" : "lines+markers",
    line: { color: PALETTE[0], width: 1.5 }, marker: { size: 5 }, hoverinfo: "text",
    text: sheet.positions.map((position, place) =>
      `<b>${plotText(formatValue(sheet.trend[place], sheet.unit))}</b><br>${commitHover(position)}`),
  };
  const yaxis = { ticksuffix: ` ${plotText(unit, 10)}`, nticks: 4, fixedrange: true, range: calmRange(values) };
  const layout = baseLayout({ ...axis.layout(3), fixedrange: true }, yaxis, alertBands(alertsOf(sheet), axis));
  Plotly.newPlot(node, [trace], layout, { ...PLOT_CONFIG, displayModeBar: false });
  node.on("plotly_click", () => { location.hash = linkToSheet(sheet); });
}

// At least 10% high, so that a quiet benchmark looks quiet.
function calmRange(values) {
  const finite = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const half = Math.max(0.58 * (high - low), 0.05 * Math.abs(high)) || 1;
  return finite.length ? [(low + high) / 2 - half, (low + high) / 2 + half] : [0, 1];
}
