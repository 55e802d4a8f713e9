// The quantities that can be drawn. `at(series, index)` gives one at a point, from the value and its `columns`.
"use strict";

function perSecond(key, title, unit, work, factor, ceiling) {
  const at = (series, index) => (series.number(work, index) / series.values[index]) * factor;
  return { key, title, unit, columns: [work], at, ceiling, isRate: true, higherIsBetter: true };
}

function recorded({ key, title, unit, column, higherIsBetter }) {
  return {
    key,
    title,
    unit,
    columns: [column],
    at: (series, index) => series.number(column, index),
    higherIsBetter,
  };
}

const BANDWIDTH = perSecond("bandwidth", "Bandwidth", "GB/s", "bytes_moved", 1e-9, {
  name: "copy ceiling",
  column: "ceiling_gbs",
});
const COMPUTE = perSecond("compute", "Compute", "TFLOP/s", "flops", 1e-12, {
  name: "matrix rate",
  column: "ceiling_tflops",
});
const SHARE = {
  key: "share",
  title: "Share of ceiling",
  unit: "%",
  isRate: true,
  higherIsBetter: true,
  columns: ["share"],
  ceiling: { name: "the tighter ceiling", level: 100 },
  at: (series, index) => 100 * series.number("share", index),
};

// The rate that comes nearer to its ceiling.
function tighterLimit(series, index) {
  return series.number("limit", index) === 1 ? COMPUTE : BANDWIDTH;
}

function valueMetric({ unit, higherIsBetter }) {
  const title =
    new Map([
      ["seconds", "Latency"],
      ["bytes", "Size"],
    ]).get(unit) ?? "Value";
  return recorded({ key: "value", title, unit, column: "value", higherIsBetter });
}

// By key: the benchmark's own value, and what else these sheets recorded.
function metricsOf(sheets) {
  const has = (column) => sheets.some((sheet) => sheet.columns[column]);
  const [rates, others] = [[BANDWIDTH, COMPUTE], site.metrics.map(recorded)].map((metrics) =>
    metrics.filter(({ columns }) => columns.every(has)),
  );
  const share = has("share") ? [SHARE] : [];
  return new Map([valueMetric(sheets[0]), ...rates, ...share, ...others].map((metric) => [metric.key, metric]));
}
