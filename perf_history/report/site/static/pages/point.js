// The panel that explains one point: its commit, what was measured and how, and what differs from the point before.
"use strict";

const NO_POINT = { case: null, commit: null, on: null };
const ARROW_STEPS = { ArrowLeft: "older", ArrowRight: "newer", ArrowUp: "previous-case", ArrowDown: "next-case" };
let focusBeforePoint = null;

function hidePoint() {
  const hadFocus = byId("point").contains(document.activeElement);
  byId("point").hidden = true;
  if (hadFocus) restoreFocus(byId("page"), focusBeforePoint);
}

// Closing the panel returns the focus to what opened it, or else to the point's chart.
function showPoint(state, { takesFocus = true } = {}) {
  const { point, problem } = pointOrProblem(state);
  if (!point && !problem) {
    // Its machine is no longer laid over.
    if (currentView().has("on")) amendView(NO_POINT);
    return hidePoint();
  }
  const [panel, main] = [byId("point"), byId("page")];
  const focus = focusWithin(panel);
  if (!panel.contains(document.activeElement)) {
    if (takesFocus && !focusWithin(main)) chartsOf(point?.series)[0]?.focus({ preventScroll: true });
    focusBeforePoint = focusWithin(main);
  }
  setContent(panel, point ? pointContent(state, point) : [element("div", { class: "tools steps" }, closeLink()), problem]);
  panel.hidden = false;
  // Counting would lead from a step that has run out to the one that goes back.
  if (takesFocus) restoreFocus(panel, focus?.name && { name: focus.name });
}

function closeLink() {
  return viewLink(NO_POINT, { class: "button close" }, "Close");
}

function pointContent(state, point) {
  const { series, index, commit } = point;
  const previous = series.resultAt(commit.position - 1);
  const button = (href, label) => element("a", { class: "button", href }, label);
  return [
    pointSteps(state, point),
    element("h2", {}, commitLink(commit), " ", commit.subject),
    element("p", { class: "muted" }, formatTime(commit.date)),
    element(
      "div",
      { class: "tools" },
      site.commitUrl && button(commitUrl(commit), "Open the commit ↗"),
      previous >= 0 &&
        button(compareAddress(series.sheet.track, series.commit(previous), commit), "Compare with the one before"),
      viewLink({ baseline: commit.hash }, { class: "button", "data-focus": "baseline" }, "Use as baseline"),
    ),
    element(
      "h3",
      {},
      breakable(describeParams(series.params, undefined, String) || operatorName(series.sheet.benchmark)),
      state.sheets.length > 1 && muted(` on ${series.sheet.track.name}`),
    ),
    element("p", {}, series.changes.filter(({ position }) => position === commit.position).map(alertPill)),
    index < 0
      ? element("p", {}, "This case was not measured at this commit.")
      : pointFacts(state, series, index, previous),
  ];
}

function pointSteps(state, { series, commit }) {
  const step = (name, label, other, index) =>
    other &&
    index >= 0 &&
    index < other.length &&
    viewLink(
      state.pointSettings(other, index),
      { class: "button", "data-step": name, "data-focus": name, title: name.replace("-", " ") },
      label,
    );
  const neighbour = (name, label, offset) => {
    const other = state.drawn[state.drawn.indexOf(series) + offset];
    return step(name, label, other, other?.indexAt(commit.position));
  };
  return element(
    "div",
    { class: "tools steps" },
    step("older", "← Older", series, series.indexAt(commit.position - 1)),
    step("newer", "Newer →", series, series.indexAt(commit.position) + 1),
    neighbour("previous-case", "↑", -1),
    neighbour("next-case", "↓", 1),
    closeLink(),
  );
}

function onPointKey(event) {
  const panel = byId("point");
  if (panel.hidden || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") changeView(NO_POINT);
  else if (ARROW_STEPS[event.key] && panel.contains(event.target)) {
    event.preventDefault();
    panel.querySelector(`[data-step="${ARROW_STEPS[event.key]}"]`)?.click();
  }
}

function pointFacts({ metrics }, series, index, previous) {
  const { unit } = series.sheet;
  const scale = scaleFor(unit, [series.values[index]]);
  const ratio = ratioOf(series.values[index], series.values[previous]);
  const measured = [...metrics.values()].map((metric) => {
    const value = metric.at(series, index);
    const { name, column } = ceilingOf(metric, series) ?? {};
    const ceiling = column && series.number(column, index);
    const note =
      metric.key === "share"
        ? joined([`of the ${ceilingOf(tighterLimit(series, index), series).name}`, shareCaveat(series, index)])
        : ceiling > 0 && `${name} ${formatValue(ceiling, metric.unit)}`;
    if (metric.note?.(series, index))
      return [metric.title, [formatValue(value, metric.unit), aside(metric.note(series, index))]];
    return [metric.title, Number.isFinite(value) && [formatValue(value, metric.unit), note && aside(note)]];
  });
  const band = series.bands.find(
    ([first, last]) => first <= series.positions[index] && series.positions[index] <= last,
  );
  const runs = series.sheet.runs[series.start + index] ?? [[series.values[index], series.text("run_id", index)]];
  const [status, reason, disturbance] = ["status", "reason", "disturbance"].map((name) => series.text(name, index));
  return [
    disturbance && element("p", { class: "notice doubt" }, element("strong", {}, "In doubt: "), disturbance),
    status !== "ok" &&
      element(
        "div",
        { class: `notice ${status === "skipped" ? "settled" : "bad"}` },
        element("strong", {}, status),
        reason && element("pre", {}, reason),
      ),
    factList("Result", [
      measured[0],
      [
        "Change",
        Number.isFinite(ratio) && [
          changeFigure(ratio, changeTone(ratio, limitsBetween(series.limits, series.values[previous], series.values[index]))),
          ` from ${formatValue(series.values[previous], unit, scale)} at `,
          commitLink(series.commit(previous)),
        ],
      ],
      ["Usual noise", band && `${formatNumber(band[2] / scale.factor)} to ${formatValue(band[3], unit, scale)}`],
      [
        "Kernels",
        series.number("kernel_count", index) > 1 &&
          `${series.number("kernel_count", index)} take ${formatValue(series.number("kernel_time_s", index), unit, scale)}`,
      ],
      ...measured.slice(1),
    ]),
    pointKernels(series, index, previous),
    factList("Setup", setupFacts(series, index, previous)),
    factList("Conditions", entriesOf(series.text("conditions", index))),
    factList(
      "Runs",
      runs.map(([value, id, cardName]) => [formatValue(value, unit, scale), [id, cardName && aside(cardName)]]),
    ),
  ];
}

// The setup of a point, with what differs from the point `previous` marked.
function setupFacts(series, index, previous) {
  const before = setupOf(series, previous);
  // A run that kept no kernels hashed their source in another way.
  const hasKernels = (at) => series.text("kernels", at)?.length > 0;
  if (hasKernels(index) !== hasKernels(previous)) before.delete("kernel");
  return [...setupOf(series, index)].map(([name, value]) =>
    before.has(name) && before.get(name) !== value
      ? [name, changedSetup(series, name, before.get(name), value)]
      : [name, setupValue(series, name, value)],
  );
}

function changedSetup(series, name, before, after) {
  return element("mark", {}, setupValue(series, name, before), " → ", setupValue(series, name, after));
}

function factList(title, facts) {
  const rows = facts
    .filter(([, value]) => value)
    .map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return rows.length > 0 && [element("h4", {}, title), element("dl", {}, rows)];
}

// Imported results may hold any text here.
function entriesOf(jsonText) {
  try {
    const decoded = JSON.parse(jsonText) ?? {};
    if (typeof decoded !== "object") return [["recorded", jsonText]];
    return Object.entries(decoded)
      .filter(([, value]) => value !== null)
      .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  } catch {
    return [["recorded", jsonText]];
  }
}

function setupOf(series, index) {
  if (index < 0) return new Map();
  const columns = {
    kernel: "kernel_hash",
    "benchmark version": "benchmark_version",
    workload: "workload_version",
    "timing method": "method",
    host: "host",
    card: "card",
  };
  const named = Object.entries(columns).map(([name, column]) => [name, series.text(column, index)]);
  return new Map(
    [["machine", series.sheet.track.name], ...named, ...entriesOf(series.text("toolchain", index))].filter(
      ([, value]) => value,
    ),
  );
}

function setupValue(series, name, value) {
  const text = /^[0-9a-f]{13,}$/.test(value) ? value.slice(0, 12) : value;
  const file = name === "kernel" && series.sheet.kernelFiles.get(value);
  return file ? element("a", { href: ASSETS + file, target: "_blank", title: "The generated source" }, text) : text;
}
