// A benchmark's page: its values and bandwidth by commit, and a table of the newest results.
"use strict";

const hasFailed = (point) => point.status === "failed" || point.status === "wrong";
let drawnAxis = null;

function showSheet(sheet, allSeries, view) {
  const options = readOptions(view, allSeries);
  const measured = new Set(allSeries.flatMap((series) => series.points.map((point) => point.position)));
  // Where all cases have vanished there is no point, but there is an alert to show.
  for (const alert of alertsOf(sheet)) measured.add(alert.position);
  const positions = [...measured].sort((first, second) => first - second);
  const chosen = site.commits.findIndex((commit) => commit.hash === view.get("commit"));
  const axis = new CommitAxis(commitWindow(positions, options, chosen < 0 ? Infinity : chosen));
  drawnAxis = axis;
  const better = sheet.higherIsBetter ? "higher is better" : "lower is better";
  const facts = [machineName(sheet), counted(sheet.cases, "case"), counted(positions.length, "commit"), better];
  replaceContent(
    byId("sheet"),
    element("h1", {}, breakable(sheet.benchmark)),
    element("p", { className: "muted" }, `${facts.join(" · ")}. Rings mark alerts and crosses failures. Click a point for its details.`),
    controls(view, options, positions.length),
    panelsOf(options).map(([title, members]) => panel(sheet, title, members, axis, options)),
    options.shown.length ? newestResults(sheet, options.shown) : element("p", {}, "No case has these parameters."),
  );
}

function isDrawn(hash) {
  return !hash || drawnAxis.positions.some((position) => site.commits[position].hash === hash);
}

function markChosenPoint(nodes = byId("sheet").querySelectorAll(".js-plotly-plot")) {
  const hash = currentView().get("commit");
  const x = drawnAxis.positions.findIndex((position) => site.commits[position].hash === hash);
  const line = { color: themeColour("text"), width: 1, dash: "dot" };
  const cursor = x < 0 ? [] : [{ name: "chosen", type: "line", yref: "paper", x0: x, x1: x, y0: 0, y1: 1, line }];
  for (const node of nodes) {
    const shapes = node.layout.shapes ?? [];
    const bands = shapes.filter((shape) => shape.name !== "chosen");
    if (cursor.length || bands.length < shapes.length) Plotly.relayout(node, { shapes: [...bands, ...cursor] });
  }
}

function panel(sheet, title, members, axis, options) {
  const names = [...options.axes.keys()].filter((name) => name !== options.split);
  const lines = members.map((series, index) => ({
    series, colour: PALETTE[index], label: describeParams(series.params, names),
    points: series.points.filter((point) => axis.places.has(point.position)),
  }));
  const metrics = [{ field: "value", title: sheet.unit === "seconds" ? "Latency" : "Value", unit: sheet.unit }];
  if (members.some((series) => series.points.some((point) => point.bandwidth > 0))) {
    metrics.push({ field: "bandwidth", title: "Bandwidth", unit: "GB/s" });
  }
  const legend = lines.filter((line) => line.label).map(({ label, colour }) =>
    element("span", { className: "key" }, element("i", { style: `background: ${colour}` }), label));
  const charts = metrics.map((metric) =>
    lazyPlot(`plot ${metric.field}`, (node) => drawChart(node, metric, lines, axis, options.scale)));
  return element(
    "article", { className: "card panel" },
    element("div", { className: "legend" }, title && element("h3", {}, title), legend),
    element("div", { className: "charts" }, charts),
  );
}

function drawChart(node, metric, lines, axis, scale) {
  const typicals = lines.map((line) => median(line.points.map((point) => point[metric.field]))).filter(Number.isFinite);
  const [factor, unit] = scaleFor(metric.unit, median(typicals));
  const isRelative = scale === "% change";
  const heightIn = (line) => {
    const first = line.points.map((point) => point[metric.field]).find(Number.isFinite);
    return (point) => (isRelative ? 100 * (point[metric.field] / first - 1) : point[metric.field] / factor);
  };
  const traces = [
    ...lines.map((line) => lineTrace(line, metric, axis, heightIn(line))),
    ...lines.map((line) => alertTrace(line, metric, axis, heightIn(line))),
    failureTrace(lines, axis),
    metric.field === "bandwidth" && !isRelative && ceilingTrace(lines, axis),
  ].filter((trace) => trace && trace.x.length);

  const spansWidely = Math.min(...typicals) > 0 && Math.max(...typicals) > 8 * Math.min(...typicals);
  const isLog = scale === "log" || (scale === "auto" && metric.field === "value" && spansWidely);
  const fromZero = scale === "from zero" || (scale === "auto" && metric.field === "bandwidth");
  const yaxis = {
    title: { text: `${metric.title} (${isRelative ? "% from the first commit shown" : plotText(unit, 20)})`, standoff: 6 },
    type: isLog ? "log" : "linear", rangemode: fromZero ? "tozero" : "normal", minorloglabels: "complete",
    // Ticks at 1, 2 and 5: the labels of all nine digits overlap.
    dtick: isLog && spansWidely ? "D2" : undefined,
  };
  const alerts = new Set(lines.flatMap((line) => line.series.alerts));
  const mostTicks = () => Math.max(2, Math.floor(node.clientWidth / 100));
  const layout = baseLayout(axis.layout(mostTicks()), yaxis, alertBands([...alerts], axis));
  layout.yaxis2 = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };
  Plotly.newPlot(node, traces, layout, PLOT_CONFIG);
  markChosenPoint([node]);

  node.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (customdata) location.hash = linkTo({ case: customdata[0], commit: site.commits[customdata[1]].hash });
  });
  node.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => /^xaxis\.(auto)?range/.test(key))) return;
    const { tickvals, ticktext } = axis.ticks(...node.layout.xaxis.range, mostTicks());
    Plotly.relayout(node, { "xaxis.tickvals": tickvals, "xaxis.ticktext": ticktext });
  });
}

// `entries` are {series, point, y, text}.
function clickableTrace(entries, axis, style) {
  return {
    x: entries.map(({ point }) => axis.placeOf(point.position)),
    y: entries.map(({ y }) => (Number.isFinite(y) ? y : null)),
    customdata: entries.map(({ series, point }) => [series.key, point.position]),
    text: entries.map(({ series, point, text }) =>
      [text, plotText(describeParams(series.params), 120), commitHover(point.position)].filter(Boolean).join("<br>")),
    hoverinfo: "text", mode: "markers", ...style,
  };
}

function valueHover(point, metric) {
  const share = metric.field === "bandwidth" && point.ceiling_gbs > 0 ? `, ${shareOfCeiling(point)} of the ceiling` : "";
  return `<b>${plotText(formatValue(point[metric.field], metric.unit))}</b>${share}`;
}

function shareOfCeiling(point) {
  const share = point.bandwidth / point.ceiling_gbs;
  return Number.isFinite(share) ? `${(100 * share).toFixed(0)}%` : "–";
}

function lineTrace({ series, points, colour, label }, metric, axis, height) {
  const entries = points.map((point) => ({ series, point, y: height(point), text: valueHover(point, metric) }));
  return clickableTrace(entries, axis, {
    name: plotText(label), mode: points.length > MOST_MARKERS ? "lines" : "lines+markers",
    line: { color: colour, width: 1.5 }, marker: { size: points.length > 30 ? 4 : 6 },
  });
}

function alertTrace({ series, points }, metric, axis, height) {
  const entries = series.alerts.flatMap((alert) => {
    const point = axis.places.has(alert.position) && points.find(({ position }) => position >= alert.position);
    if (!point || !["slower", "faster"].includes(alert.direction)) return [];
    const text = `${valueHover(point, metric)}<br>${alert.direction}, ${alert.state}: ${plotText(alert.explanation)}`;
    return [{ series, point, y: height(point), text, colour: alertColour(alert) }];
  });
  const marker = { size: 11, symbol: "circle-open", color: entries.map(({ colour }) => colour), line: { width: 2 } };
  return clickableTrace(entries, axis, { name: "alerts", marker });
}

// A failure has no value, so it is drawn along the foot of the chart.
function failureTrace(lines, axis) {
  const entries = lines.flatMap(({ series, points, colour }, index) => points.filter(hasFailed).map((point) => ({
    series, point, colour, y: 0.025 + 0.012 * index, text: `<b>${point.status}</b> ${plotText(point.reason ?? "")}`,
  })));
  const line = { color: themeColour("bad"), width: 1 };
  const marker = { symbol: "x", size: 9, color: entries.map(({ colour }) => colour), line };
  return clickableTrace(entries, axis, { name: "failures", yaxis: "y2", marker });
}

function ceilingTrace(lines, axis) {
  const known = lines.flatMap(({ points }) => points.filter((point) => point.ceiling_gbs > 0));
  const ceilings = new Map(known.map((point) => [point.position, point.ceiling_gbs]));
  const positions = axis.positions.filter((position) => ceilings.has(position));
  return {
    name: "copy ceiling", x: positions.map((position) => axis.placeOf(position)),
    y: positions.map((position) => ceilings.get(position)),
    text: positions.map((_, index) => (index === 0 ? "copy ceiling" : "")), textposition: "top right",
    mode: positions.length > 1 ? "lines+text" : "markers+text", cliponaxis: false,
    line: { color: themeColour("muted"), width: 1.5, dash: "dash" },
    hovertemplate: "copy ceiling: %{y:.4~r} GB/s<extra></extra>",
  };
}

function newestResults(sheet, shown) {
  const columns = [
    [sheet.unit === "seconds" ? "latency" : "value", (point) => formatValue(point.value, sheet.unit)],
    ["from previous", (point, series) => formatChange(point.value / previousResult(series, point)?.value)],
    ["bandwidth", (point) => formatValue(point.bandwidth, "GB/s")],
    ["of ceiling", shareOfCeiling],
    ["host cost", (point) => formatValue(point.host_cost_s, "seconds")],
    ["peak memory", (point) => formatValue(point.peak_memory_bytes, "bytes")],
  ].filter(([, cell]) => shown.some((series) => cell(series.points.at(-1), series) !== "–"));
  const rows = shown.map((series) => {
    const point = series.points.at(-1);
    const link = { href: linkTo({ case: series.key, commit: site.commits[point.position].hash }) };
    const status = point.status === "ok" ? "ok" : [point.status, point.reason?.split("\n")[0]].filter(Boolean).join(": ");
    return element(
      "tr", {},
      element("td", {}, element("a", link, describeParams(series.params) || sheet.benchmark)),
      columns.map(([, cell]) => element("td", { className: "number" }, cell(point, series))),
      element("td", {}, commitLink(point.position)),
      element("td", { className: hasFailed(point) ? "reason" : "muted" }, status),
    );
  });
  const head = element(
    "tr", {}, element("th", {}, "case"), columns.map(([title]) => element("th", { className: "number" }, title)),
    element("th", {}, "commit"), element("th", {}, "status"),
  );
  const table = element("table", { id: "newest" }, head, rows);
  return element("section", {}, element("h2", {}, "Newest results"), element("div", { className: "card scrolls" }, table));
}
