// The points of one benchmark on one machine.
"use strict";

class Series {
  #columns = new Map();

  constructor(sheet, start, { key, params, limits, length, bands, changes }) {
    Object.assign(this, { sheet, start, key, params: new Map(params), limits, length, bands, changes });
    this.positions = this.column("position");
    this.values = this.column("value");
  }

  // NaN where nothing was recorded.
  column(name) {
    if (!this.#columns.has(name)) this.#columns.set(name, this.#part(name, 0, this.length));
    return this.#columns.get(name);
  }

  number(name, index) {
    if (index < 0) return NaN;
    return this.#columns.get(name)?.[index] ?? this.#part(name, index, index + 1)[0];
  }

  #part(name, from, to) {
    const packed = this.sheet.columns[name];
    if (!packed) return new Float64Array(to - from).fill(NaN);
    if (!packed.byPosition) return unpack(packed, this.start + from, this.start + to);
    packed.whole ??= unpack(packed);
    return Float64Array.from(this.positions.subarray(from, to)).map((position) => packed.whole[position]);
  }

  text(name, index) {
    return this.sheet.columns[name]?.names[this.number(name, index)] ?? null;
  }

  // A metric at every point.
  quantity(metric) {
    if (!this.#columns.has(metric.key)) {
      for (const name of metric.columns) this.column(name);
      this.#columns.set(
        metric.key,
        this.values.map((_, index) => metric.at(this, index)),
      );
    }
    return this.#columns.get(metric.key);
  }

  commit(index) {
    return site.commits.get(this.positions[index]);
  }

  // The last point at or before a position, or -1.
  indexAt(position) {
    return countUpTo(this.positions, position) - 1;
  }

  // Likewise, among those at which `values` has a number.
  resultAt(position, values = this.values) {
    let index = this.indexAt(position);
    while (index >= 0 && !Number.isFinite(values[index])) index--;
    return index;
  }

  // The result that stands for a baseline commit: there or before it, and else the first that the case has.
  baselineAt(position, values = this.values) {
    const index = this.resultAt(position, values);
    return index >= 0 ? index : values.findIndex(Number.isFinite);
  }

  isFailure(index) {
    return !Number.isFinite(this.values[index]) && this.text("status", index) !== "skipped";
  }
}

function loadSheet(entry) {
  return load(`sheet-${entry.number}`, (contents) => {
    const sheet = { ...entry, ...contents, kernelFiles: new Map(contents.kernelFiles) };
    let end = 0;
    sheet.series = contents.series
      .map((one) => new Series(sheet, (end += one.length) - one.length, one))
      .sort(caseOrder);
    return sheet;
  });
}

function caseOrder(first, second) {
  for (const [name, value] of first.params) {
    const order = naturalOrder(value, second.params.get(name) ?? "");
    if (order) return order;
  }
  return 0;
}

function positionsOf(allSeries) {
  const isMeasured = new Uint8Array(1 + extent(allSeries.map((series) => series.positions.at(-1)))[1]);
  for (const { positions } of allSeries)
    for (let index = 0; index < positions.length; index++) isMeasured[positions[index]] = 1;
  return [...isMeasured.keys()].filter((position) => isMeasured[position]);
}

// The parameters that differ between the cases, each with its values in order.
function axesOf(cases) {
  const axes = new Map();
  for (const { params } of cases)
    for (const [name, value] of params) axes.set(name, (axes.get(name) ?? new Set()).add(value));
  const varies = ([name, values]) => values.size > 1 || cases.some(({ params }) => !params.has(name));
  return new Map([...axes].filter(varies).map(([name, values]) => [name, [...values].sort(naturalOrder)]));
}
