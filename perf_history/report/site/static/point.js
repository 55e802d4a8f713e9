// The side panel that explains one point: what was measured, how, and what differs from the point before.
"use strict";

function previousResult(series, point) {
  return series.points.findLast((other) => other.position < point.position && other.status === "ok");
}

function entriesOf(jsonText) {
  try {
    return Object.entries(JSON.parse(jsonText) ?? {}).map(([name, value]) => [name, describeValue(value)]);
  } catch {
    return [["recorded", jsonText]];
  }
}

function setupOf(point) {
  const named = [
    ["kernel", point.kernel_hash], ["benchmark version", point.benchmark_version],
    ["timing method", point.method], ["host", point.host], ...entriesOf(point.toolchain),
  ];
  return new Map(named.filter(([, value]) => value));
}

function setupValue(name, value) {
  const text = /^[0-9a-f]{13,}$/.test(value) ? value.slice(0, 12) : value;
  const source = name === "kernel" && site.sources.get(value);
  return source ? element("a", { href: ASSETS + source, target: "_blank" }, text) : text;
}

function factList(title, facts) {
  const rows = facts.filter(([, value]) => value && value !== "–").flatMap(([name, value, className = ""]) =>
    [element("dt", {}, name), element("dd", { className }, value)]);
  return rows.length > 0 && element("section", {}, element("h3", {}, title), element("dl", {}, rows));
}

function measuredFacts(sheet, series, point) {
  const previous = previousResult(series, point);
  const before = previous ? setupOf(previous) : new Map();
  const change = previous && point.status === "ok" && [
    `${formatChange(point.value / previous.value)} from ${formatValue(previous.value, sheet.unit, point.value)} at `,
    commitLink(previous.position),
  ];
  const runs = point.runs ?? [[point.run_id, point.value]];
  return [
    factList("Result", [
      ["status", point.status !== "ok" && point.status, "reason"],
      ["value", formatValue(point.value, sheet.unit)],
      ["change", change],
      ["bandwidth", formatValue(point.bandwidth, "GB/s")],
      ["of the ceiling", point.bandwidth / point.ceiling_gbs > 0 && `${shareOfCeiling(point)} of ${formatValue(point.ceiling_gbs, "GB/s")}`],
      ["compute", formatValue(point.flops / point.value / 1e9, "GFLOP/s")],
      ["host cost", formatValue(point.host_cost_s, "seconds")],
      ["peak memory", formatValue(point.peak_memory_bytes, "bytes")],
    ]),
    point.reason && element("pre", {}, point.reason),
    factList("Setup", [...setupOf(point)].map(([name, value]) => (
      before.has(name) && before.get(name) !== value
        ? [name, [setupValue(name, before.get(name)), " → ", setupValue(name, value)], "changed"]
        : [name, setupValue(name, value)]))),
    factList("Conditions", entriesOf(point.conditions)),
    factList("Runs", runs.map(([id, value]) => [formatValue(value, sheet.unit, point.value), id])),
  ];
}

function showPoint(sheet, allSeries, view) {
  const series = allSeries.find(({ key }) => key === view.get("case"));
  const position = site.commits.findIndex((commit) => commit.hash === view.get("commit"));
  const panel = byId("point");
  panel.hidden = !series || position < 0;
  if (panel.hidden) return;
  const point = series.points.find((other) => other.position === position);
  const alerts = series.alerts.filter((alert) => alert.position === position);
  const stepTo = (other, label) =>
    other && element("a", { className: "choice", href: linkTo({ commit: site.commits[other.position].hash }) }, label);
  replaceContent(
    panel,
    element(
      "div", { className: "choices" },
      stepTo(series.points.findLast((other) => other.position < position), "← older"),
      stepTo(series.points.find((other) => other.position > position), "newer →"),
      element("a", { className: "choice close", href: linkTo({ case: null, commit: null }) }, "close"),
    ),
    element("h2", {}, describeParams(series.params, undefined, String) || breakable(sheet.benchmark)),
    element("p", {}, commitLink(position), " ", site.commits[position].subject),
    element("p", { className: "muted" }, site.commits[position].date && `${site.commits[position].date} UTC`),
    alerts.map((alert) => element(
      "p", { className: `alert ${alert.direction} ${alert.state}` },
      element("a", { href: `#alerts=${alert.id}` }, `${alert.direction}, ${alert.state}`), `: ${alert.explanation}`,
    )),
    point ? measuredFacts(sheet, series, point) : element("p", {}, "This case was not measured at this commit."),
  );
}
