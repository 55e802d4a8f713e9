// An operator's shapes side by side, as of the last commit shown: the heat map and the scaling.
"use strict";

// Values closer than this do not get the whole range of colour.
const LEAST_HEAT_RATIO = 2;

// Each case's last point in the range, with its change since the baseline or else over the recent commits.
function newestResults({ shown, axis, spans, baseline }) {
  const recent = axis.positions.slice(-site.recentCommits - 1);
  return shown.flatMap((series) => {
    const index = series.indexAt(axis.last);
    const span = spans.get(series.sheet);
    if (index < 0 || series.positions[index] < span.first) return [];
    const since = baseline?.position ?? recent[0];
    const before = series.resultAt(since);
    const isCurrent = series.positions[index] >= span.recent;
    // A case's last value says nothing about the time since a later commit.
    const hasChange = baseline ? before !== index || series.positions[index] === since : isCurrent && before !== index;
    const ratio = hasChange ? ratioOf(series.values[index], series.values[before]) : NaN;
    const ratioNote = before === index ? null : ratioNoteOf(series, since);
    const limits = limitsBetween(series.limits, series.values[before], series.values[index]);
    return [{ series, index, ratio, limits, ratioNote, isCurrent, isOk: Number.isFinite(series.values[index]) }];
  });
}

// For a case that has no value at the commit that the change is said to be since.
function ratioNoteOf(series, since) {
  const commit = series.commit(series.baselineAt(since));
  if (!commit || commit.position === since) return null;
  return `${commit.position < since ? "since" : "first at"} ${commit.short}`;
}

function changeTitle({ axis, baseline }) {
  return `Change since ${(baseline ?? site.commits.get(axis.positions.slice(-site.recentCommits - 1)[0])).short}`;
}

function shapesSection(state, results, notes) {
  const current = results.filter((result) => result.isCurrent);
  const measured = current.filter((result) => result.isOk);
  const hasMatrixBound = measured.some(({ series, index }) => tighterLimit(series, index) === COMPUTE);
  const works = WORKS.filter(
    ({ column }) => column === "bytes_moved" || hasMatrixBound || !state.metrics.has("bandwidth"),
  );
  const cards = [
    shapesHeatMap(state, current),
    ...(measured.length > 1 ? works.map((work) => scalingCard(measured, work, state.tracks, state.open)) : []),
  ].filter(Boolean);
  const commit = site.commits.get(state.spans.get(state.sheets[0]).last ?? state.axis.last);
  return (
    cards.length > 0 &&
    section("shapes", "Shapes", muted("as of ", commitLink(commit)), notes, element("div", { class: "columns" }, cards))
  );
}

function shapesHeatMap(state, current) {
  const { view, metrics, tracks } = state;
  const axes = axesOf(current.map(({ series }) => series));
  if (!axes.size) return null;
  const overlays = state.overlays.filter(({ pairs }) => pairs.size > 0);
  const choices = [
    ...[...overlays, ...metrics.values()].map(({ key, title }) => [key, title]),
    ["change", changeTitle(state)],
  ];
  const usual = state.baseline ? "change" : (overlays[0]?.key ?? (metrics.has("share") ? "share" : "value"));
  const chosen = choices.some(([key]) => key === view.get("heat")) ? view.get("heat") : usual;
  const overlay = overlays.find(({ key }) => key === chosen);
  const results = overlay ? current.filter(({ series }) => series.sheet === state.sheets[0]) : current;
  const { look, unit } = overlay
    ? overlayLook(overlay)
    : chosen === "change"
      ? changeLook()
      : metricLook(metrics.get(chosen), results);
  const layout = heatAxes(axes, view.get("rows"), view.get("columns"));
  const cell = (result) => {
    const { series, index } = result;
    const noValue = series.isFailure(index)
      ? { text: `✕ ${series.text("status", index)}`, heat: 0.5, tone: "bad" }
      : { text: "skipped", heat: 0, tone: "quiet" };
    const link = (attributes, text) => viewLink(state.pointSettings(series, index), attributes, text);
    return { params: series.params, link, ...(result.isOk ? look(result) : noValue) };
  };
  const axisMenu = (title, side) =>
    menu(
      title,
      [...axes.keys()].map((name) => {
        const pair = side
          ? [name === layout[0] ? layout[1] : layout[0], name]
          : [name, name === layout[1] ? layout[0] : layout[1]];
        return { label: name, changes: { rows: pair[0], columns: pair[1] }, isChosen: name === layout[side] };
      }),
    );
  const maps = [...groupedBy(results, ({ series }) => series.sheet.track)].map(([track, own]) => [
    tracks.length > 1 && !overlay && element("h4", {}, track.name),
    heatMap(own.map(cell), layout),
  ]);
  return element(
    "div",
    { class: "card padded", id: "heat-map" },
    element("h3", {}, choices.find(([key]) => key === chosen)[1], " ", muted(unit)),
    element(
      "div",
      { class: "tools spaced" },
      menu(
        "Colour by",
        choices.map(([key, label]) => ({ label, changes: { heat: key }, isChosen: key === chosen })),
      ),
      axes.size > 1 && [axisMenu("Rows", 0), axisMenu("Columns", 1)],
    ),
    maps,
    chosen === "share" &&
      results.some(({ series, index }) => tighterLimit(series, index) === COMPUTE) &&
      hint("† Of the matrix rate, which is the tighter limit there. The others are of the bandwidth's."),
    chosen === "share" &&
      results.some(({ series, index }) => shareCaveat(series, index)) &&
      hint(`* It ends with much of its output in L2, or passes its ceiling. ${ABOVE_CEILING}`),
  );
}

function changeLook() {
  return { unit: "", look: ({ ratio, limits }) => changeHeat(ratio, limits) };
}

// Rates are coloured from zero. Times and sizes span decades, and are coloured by their logarithm.
function metricLook(metric, results) {
  const valueOf = ({ series, index }) => metric.at(series, index);
  const values = results.map(valueOf);
  const [scale, [least, most]] = [scaleFor(metric.unit, values), extent(values)];
  const heatOf = (value) => {
    if (metric.isRate) return value / (metric.ceiling.level ?? most);
    return least > 0
      ? Math.log(value / least) / Math.log(Math.max(most / least, LEAST_HEAT_RATIO))
      : (value - least) / (most - least);
  };
  const look = (result) => {
    const isMatrix = metric.key === "share" && tighterLimit(result.series, result.index) === COMPUTE;
    const text = formatNumber(valueOf(result) / scale.factor, metric.key === "share" ? 3 : 4);
    const isFlattered = metric.key === "share" && shareCaveat(result.series, result.index);
    return { text: text + (isMatrix ? "†" : "") + (isFlattered ? "*" : ""), heat: heatOf(valueOf(result)), tone: "level" };
  };
  return { unit: scale.name, look };
}
