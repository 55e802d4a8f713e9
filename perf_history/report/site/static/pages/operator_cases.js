// The table of an operator's cases, and the CSV of their points.
"use strict";

function casesSection(state, allResults, notes) {
  const { metrics, axis, sheets, overlays, spans } = state;
  // An overlay's result has a row of its own only where the chosen machine lacks the case.
  const paired = new Set(overlays.flatMap(({ pairs }) => [...pairs.values()].map(({ base }) => base)));
  const results = allResults.filter((result) => !paired.has(result));
  const nameOf = ({ series }) => describeParams(series.params) || operatorName(series.sheet.benchmark);
  const name = (result) => {
    const { series, index } = result;
    const status = series.text("status", index);
    return [
      viewLink(state.pointSettings(series, index), {}, breakable(nameOf(result))),
      " ",
      joined(
        [
          ...series.changes.filter(isActive).slice(0, 2).map(alertPill),
          series.text("disturbance", index) && pill("doubt", "in doubt"),
        ],
        " ",
      ),
      aside(
        joined([
          series.sheet !== sheets[0] && `only on ${series.sheet.track.name}`,
          series.positions[index] !== spans.get(series.sheet).last && `last at ${series.commit(index).short}`,
          !result.isOk && joined([status, series.text("reason", index)?.split("\n")[0].slice(0, 200)], ": ").join(""),
        ]),
      ),
    ];
  };
  const columns = [...metrics.values()].map((metric) => {
    const sortBy = ({ series, index }) => metric.at(series, index);
    const scale = scaleFor(metric.unit, results.map(sortBy));
    const limit = ({ series, index }) =>
      metric.key === "share" &&
      sortBy({ series, index }) > 0 &&
      [metrics.has("compute") && ceilingOf(tighterLimit(series, index), series).name, shareCaveat(series, index)]
        .filter(Boolean)
        .map((note) => aside(note));
    const whyNone = ({ series, index }) =>
      Number.isNaN(sortBy({ series, index })) &&
      metric.note?.(series, index) &&
      aside(metric.note(series, index).split(":")[0]);
    return {
      key: metric.key,
      title: metric.title,
      isNumber: true,
      sortBy,
      cell: (result) => [formatValue(sortBy(result), metric.unit, scale), limit(result), whyNone(result)],
    };
  });
  const valueScale = scaleFor(
    sheets[0].unit,
    results.map(({ series, index }) => series.values[index]),
  );
  const compared = overlays.filter(({ pairs }) => pairs.size > 0);
  columns.splice(1, 0, ...compared.map((overlay) => overlayColumn(state, overlay, valueScale)));
  const change = axis.positions.length > 1 && {
    key: "change",
    title: changeTitle(state),
    isNumber: true,
    sortBy: ({ ratio, limits }) => worsening(ratio, limits.higherIsBetter),
    cell: ({ series, ratio, limits, ratioNote }) => {
      const tone = changeTone(ratio, limits);
      const direction = tone === "bad" ? "slower" : "faster";
      // Beside the alerts, a figure is stressed only where there is one, so as not to contradict them.
      const hasAlert = series.changes.some((one) => isActive(one) && one.direction === direction);
      return [changeFigure(ratio, hasAlert ? tone : ""), ratioNote && aside(ratioNote)];
    },
  };
  const table = sortableTable([{ key: "name", title: "Case", cell: name, sortBy: nameOf }, ...columns, change], results, {
    rowsAtFirst: 24,
  });
  const inOrder = new Set([...table.sorted.map(({ series }) => series), ...state.shown]);
  return section(
    "cases",
    counted(results.length, "case"),
    csvButton(operatorName(sheets[0].benchmark), () => pointRows(state, inOrder)),
    notes,
    table,
    hint("The CSV holds every point of these cases in the range of commits shown, with times in seconds."),
  );
}

// In the columns of `perf-history export`, so that `import` reads it.
function* pointRows({ axis, sheets }, shown) {
  const numbers = ["bytes_moved", "flops", "ceiling_gbs", "ceiling_tflops"]
    .concat(site.metrics.map((metric) => metric.column))
    .filter((name) => sheets.some((sheet) => sheet.columns[name]));
  yield [
    "commit",
    "commit_date",
    "commit_subject",
    "machine",
    "env",
    "benchmark",
    "params",
    "value",
    "unit",
    "status",
    "bandwidth_gbs",
    ...numbers,
  ];
  for (const series of shown) {
    const { track, benchmark, unit } = series.sheet;
    for (let index = series.indexAt(axis.first - 1) + 1; index <= series.indexAt(axis.last); index++) {
      const { hash, date, subject } = series.commit(index);
      const value = series.values[index];
      yield [
        hash,
        isoTime(date),
        subject,
        track.machine,
        track.env,
        benchmark,
        series.key,
        value,
        unit,
        series.text("status", index),
        BANDWIDTH.at(series, index),
        ...numbers.map((name) => series.number(name, index)),
      ];
    }
  }
}
