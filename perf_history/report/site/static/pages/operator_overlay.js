// The chosen machine against each one that is laid over it. The overlay is the base, as in `compare`.
"use strict";

// Where these differ, the two values do not measure the same thing.
const INCOMPARABLE_SETUP = ["benchmark_version", "workload_version", "method"];

// For each overlay: { sheet, key, title, pairs }. `pairs` holds both sides of a case, by the chosen machine's result.
function overlaysOf({ sheets }, results) {
  const resultsOf = (sheet) => results.filter(({ series }) => series.sheet === sheet);
  return sheets.slice(1).map((sheet) => {
    const bases = new Map(resultsOf(sheet).map((result) => [result.series.key, result]));
    const pairs = resultsOf(sheets[0])
      .filter(({ series }) => bases.has(series.key))
      .map((head) => [head, pairOf(bases.get(head.series.key), head)]);
    return { sheet, key: `against.${sheet.track.name}`, title: `Against ${sheet.track.name}`, pairs: new Map(pairs) };
  });
}

function sideOf({ series, index }) {
  const setup = Object.keys(SETUP_DIFFERENCES).map((name) => [name, series.text(name, index)]);
  const readings = series.sheet.readings[series.start + index];
  const isDisturbed = Boolean(series.text("disturbance", index));
  return { ...Object.fromEntries(setup), value: series.values[index], isDisturbed, readings };
}

function pairOf(base, head) {
  const plotted = [base, head].map(sideOf);
  const [before, after] = likeForLike(...plotted);
  const differs = (name) => before[name] && after[name] && before[name] !== after[name];
  return {
    base,
    before: before.value,
    after: after.value,
    ratio: ratioOf(after.value, before.value),
    ...limitsBetween((after.method ? head : base).series.limits, before.value, after.value),
    isDisturbed: before.isDisturbed,
    isEarlierSetup: [before, after].some(({ value }, side) => !Object.is(value, plotted[side].value)),
    differences: INCOMPARABLE_SETUP.filter(differs).map((name) => SETUP_DIFFERENCES[name]),
  };
}

function overlayColumn(state, { sheet, key, title, pairs }, scale) {
  const cell = (result) => {
    if (!pairs.has(result)) return NOTHING;
    const { base, before, after, ratio, isDisturbed, isEarlierSetup, differences } = pairs.get(result);
    const { series, index } = base;
    const link = (...children) => viewLink(state.pointSettings(series, index), {}, children);
    if (!Number.isFinite(before))
      return link(series.isFailure(index) && "✕ ", `${series.text("status", index)} on ${sheet.track.name}`);
    const notes = [
      series.positions[index] !== state.spans.get(sheet).last && `at ${series.commit(index).short}`,
      isEarlierSetup && "with the same setup",
    ];
    return [
      result.isOk ? changeFigure(ratio, changeTone(ratio, pairs.get(result))) : NOTHING,
      aside(
        isEarlierSetup && `${formatNumber(after / scale.factor)} `,
        joined(["against", link(formatValue(before, sheet.unit, scale)), ...notes], " "),
      ),
      differences.length > 0 && aside(`differs in ${differences.join(", ")}`),
      isDisturbed && aside(pill("doubt", "in doubt")),
    ];
  };
  const sortBy = (result) => worsening(pairs.get(result)?.ratio, pairs.get(result)?.higherIsBetter);
  return { key, class: "against", title, isNumber: true, sortBy, cell };
}

function overlayLook({ pairs }) {
  const look = (result) =>
    Number.isFinite(pairs.get(result)?.ratio)
      ? changeHeat(pairs.get(result).ratio, pairs.get(result))
      : { text: NOTHING, heat: 0, tone: "quiet" };
  return { unit: "", look };
}

// Which is faster in all, over the cases that the heat map shows.
function overlaySummary(main, pairs) {
  const rows = [...pairs].filter(([head, { ratio }]) => head.isCurrent && ratio > 0).map(([, pair]) => pair);
  if (!rows.length) return "no case has a value on both";
  const tone = meanTone(rows);
  const words = main.unit === "seconds" ? { bad: "slower", good: "faster" } : { bad: "worse", good: "better" };
  return [
    `${main.track.name} is ${words[tone] ?? "within the limits"}: `,
    changeFigure(geometricMean(rows.map(({ ratio }) => ratio)), tone),
    rows.length > 1 && ` in the geometric mean of ${rows.length} cases`,
  ];
}

// A line for each overlay, which also says how old its results are.
function overlayNotes({ sheets: [main], overlays, spans, axis }) {
  const note = (...children) => element("p", { class: "hint overlay" }, children);
  return overlays.map(({ sheet, pairs }) => {
    const [base, head] = [sheet, main].map((one) => site.commits.get(spans.get(one).last));
    if (!base || !head)
      return note(`${(base ? main : sheet).track.name} has no results up to ${site.commits.get(axis.last).short}.`);
    const gap = head.position - base.position;
    const [older, ahead] = gap > 0 ? [base, main] : [head, sheet];
    const isShared = gap !== 0 && positionsOf(ahead.series).includes(older.position);
    const sides = { "base.machine": sheet.track.machine, "base.env": sheet.track.env };
    return note(
      `Against ${sheet.track.name}`,
      gap !== 0 && [" at ", commitLink(base), `, ${counted(Math.abs(gap), "commit")} ${gap > 0 ? "earlier" : "later"}`],
      ", ",
      overlaySummary(main, pairs),
      ". ",
      joined([
        isShared && viewLink({ from: null, to: older.hash }, {}, `Show both at ${older.short}`),
        element("a", { href: compareAddress(main.track, base, head, sides) }, "Compare all operators"),
      ]),
    );
  });
}
