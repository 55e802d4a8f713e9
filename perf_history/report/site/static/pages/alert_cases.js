// The cases of an alert: as heat maps, as a trend and as a table.
"use strict";

const COMMITS_AROUND_ALERT = 40;

// The shapes that did not move are part of the pattern, so they show too, with the plain ratio across the range.
function alertHeatMap(alert, sheet, cases, namesMachine) {
  const moved = new Map(cases.filter((one) => one.sheet === sheet.number).map((one) => [one.key, one]));
  const cells = sheet.series.flatMap((series) => {
    const own = moved.get(series.key);
    const [before, after] = [series.resultAt(alert.previous), series.resultAt(alert.commit.position)];
    if (!own && (before < 0 || after === before)) return [];
    const href = sheetAddress(sheet, { case: series.key, commit: own?.hash ?? series.commit(after).hash });
    const link = (attributes, text) => element("a", { ...attributes, href }, text);
    const look = !own
      ? { text: formatChange(ratioOf(series.values[after], series.values[before])), heat: 0, tone: "quiet" }
      : own.reason
        ? { text: alertSize(alert), heat: 0.6, tone: "bad" }
        : changeHeat(own.ratio, alertedLimits(own));
    return [{ params: series.params, link, ...look }];
  });
  return element(
    "div",
    { class: "card padded" },
    element(
      "h3",
      {},
      element("a", { href: sheetAddress(sheet) }, breakable(operatorName(sheet.benchmark))),
      namesMachine && aside(sheet.track.name),
    ),
    heatMap(cells, heatAxes(axesOf(sheet.series))),
    cells.length > moved.size &&
      hint("Cells without colour are not part of the alert. They give the ratio of the two values across its range."),
  );
}

// A case in an alert has passed its limits, so only the direction is left of them.
function alertedLimits({ entry, before, after }) {
  return limitsBetween({ higherIsBetter: entry.higherIsBetter, threshold: 0, minDelta: 0 }, before, after);
}

function caseName({ entry, label }, alert) {
  return joined([
    (alert.benchmarkCount > 1 || !label) && operatorName(entry.benchmark),
    describeLabel(label),
    alert.machineCount > 1 && entry.track.name,
  ]).join("");
}

function alertTrend(alert, charted, sheets) {
  const lines = charted.map((one, place) => ({
    series: sheets.get(one.sheet).series.find(({ key }) => key === one.key),
    label: caseName(one, alert),
    colour: place,
    dash: 0,
    before: one.before,
  }));
  const positions = positionsOf(lines.map((line) => line.series));
  const [from, to] = [countUpTo(positions, alert.previous), countUpTo(positions, alert.commit.position)];
  const axis = new CommitAxis(positions.slice(Math.max(from - COMMITS_AROUND_ALERT, 0), to + COMMITS_AROUND_ALERT));
  const address = (series, commit) => sheetAddress(series.sheet, { case: series.key, commit: commit.hash });
  const options = {
    axis,
    reference: lines.every((line) => line.before) && ((series) => lines.find((line) => line.series === series).before),
    referenceName: "the level before",
    open: (series, index) => (location.hash = address(series, series.commit(index))),
  };
  // Cases in another unit than the first's share its axis, which is relative, but not its tooltip.
  const alike = lines.filter(({ series }) => series.sheet.unit === lines[0].series.sheet.unit);
  return element(
    "div",
    { class: "card padded" },
    element(
      "h3",
      {},
      alike.length < alert.cases ? `The first ${alike.length} of ${counted(alert.cases, "case")}` : "Around the change",
    ),
    trendChart(alike, valueMetric(lines[0].series.sheet), options),
    legend(alike, ({ series }, children) =>
      element("a", { href: address(series, series.commit(series.indexAt(alert.commit.position))) }, children),
    ),
  );
}

function alertCases(alert, cases) {
  const byUnit = groupedBy(cases, (one) => one.entry.unit);
  const scales = new Map(
    [...byUnit].map(([unit, own]) => [
      unit,
      scaleFor(
        unit,
        own.map((one) => one.before ?? NaN),
      ),
    ]),
  );
  const value = (key, title) => ({
    key,
    title,
    isNumber: true,
    sortBy: (one) => one[key],
    cell: (one) => formatValue(one[key], one.entry.unit, scales.get(one.entry.unit)),
  });
  const hasRatios = cases.some((one) => !one.reason);
  return sortableTable(
    [
      {
        key: "name",
        title: "Case",
        sortBy: (one) => caseName(one, alert),
        cell: (one) =>
          element(
            "a",
            { href: sheetAddress(one.entry, { case: one.key, commit: one.hash }) },
            breakable(caseName(one, alert)),
          ),
      },
      value("before", "Before"),
      hasRatios && value("after", "After"),
      hasRatios && {
        key: "change",
        title: "Change",
        isNumber: true,
        sortBy: (one) => worsening(one.ratio, alertedLimits(one).higherIsBetter),
        cell: (one) => barAndFigure(one.ratio, alertedLimits(one)),
      },
      !hasRatios && { key: "reason", title: "Reason", sortBy: (one) => one.reason, cell: (one) => one.reason },
      { key: "cause", title: "Cause", sortBy: (one) => one.cause, cell: (one) => one.cause },
      {
        key: "state",
        title: "State",
        sortBy: (one) => one.state,
        cell: (one) => pill(toneOf({ ...alert, state: one.state }), one.state),
      },
    ],
    cases,
    { rowsAtFirst: 12 },
  );
}

function* alertRows({ summary, previous }, cases) {
  yield [
    "previous_commit",
    "commit",
    "machine",
    "env",
    "benchmark",
    "params",
    "before",
    "after",
    "unit",
    "ratio",
    "state",
    "cause",
    "reason",
  ];
  for (const { entry, key, before, after, ratio, state, cause, reason } of cases) {
    yield [
      previous.hash,
      summary.commit.hash,
      entry.track.machine,
      entry.track.env,
      entry.benchmark,
      key,
      before,
      after,
      entry.unit,
      ratio,
      state,
      cause,
      reason,
    ];
  }
}
