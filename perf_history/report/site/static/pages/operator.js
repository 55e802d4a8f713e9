// One benchmark: its trends, and its shapes side by side.
"use strict";

const PANELS_AT_FIRST = 6;
const OPERATOR_ALERTS = 3;

async function operatorPage(view) {
  const { alike, chosen } = findSheets(view);
  const [sheets] = await Promise.all([Promise.all(chosen.map(loadSheet)), loadCommits()]);
  const state = readOperatorView(view, sheets);
  const main = sheets[0];
  state.pointSettings = (series, index) => ({
    case: series.key,
    commit: series.commit(index).hash,
    on: series.sheet === main ? null : series.sheet.track.name,
  });
  state.open = (series, index, event) => {
    const url = commitUrl(series.commit(index));
    if (url && (event.ctrlKey || event.metaKey)) window.open(url, "_blank", "noopener");
    else changeView(state.pointSettings(series, index));
  };
  const results = newestResults(state);
  state.overlays = overlaysOf(state, results);
  const sections = state.shown.length ? operatorSections(state, results) : [];
  // One commit has no trend, and its shapes say more.
  if (state.positions.length === 1) sections.push(...sections.splice(0, 1));
  const content = [
    operatorHeader(main, sections.slice(1)),
    operatorAlerts(view, sheets),
    operatorControls(state, alike),
    state.isRangeEmpty &&
      element("p", { class: "notice doubt" }, `${main.track.name} has no results in that range, so all its commits are shown.`),
    sections.length ? sections : element("p", { class: "card padded" }, "No case has this combination of parameters."),
  ];
  const chosenSeries = () => pointOrProblem(state).point?.series;
  const showChosenPoint = (options) => {
    showPoint(state, options);
    for (const node of document.querySelectorAll(".chart .plot[data-drawn]")) node.markChosen();
  };
  return {
    title: operatorName(main.benchmark),
    content,
    showChosenPoint,
    hasChosenChart: () => chartsOf(chosenSeries()).length > 0 || !state.drawn.includes(chosenSeries()),
    revealChosenPoint: () => revealChart(chosenSeries()),
  };
}

function operatorSections(state, results) {
  const [trends, kernels] = trendSections(state);
  const notes = overlayNotes(state);
  const shapes = shapesSection(state, results, notes);
  return [trends, shapes, kernels, casesSection(state, results, !shapes && notes)].filter(Boolean);
}

function operatorHeader(sheet, sections) {
  const siblings = site.sheets.filter((one) => one.track === sheet.track);
  const choices = siblings.map((one) => ({
    label: operatorName(one.benchmark),
    address: () => sheetAddress(one),
    isChosen: one.number === sheet.number,
  }));
  const overview = addressOf({ machine: sheet.track.machine, env: sheet.track.env });
  return element(
    "header",
    { class: "page-header" },
    element("p", { class: "crumbs" }, element("a", { href: overview }, "Overview"), " / ", sheet.track.name),
    element(
      "div",
      { class: "heading" },
      element("h1", {}, breakable(operatorName(sheet.benchmark))),
      element(
        "div",
        { class: "tools" },
        sheet.cases > 1 && sections.map(({ id, ariaLabel }) => jumpButton(id, `${ariaLabel} ↓`)),
        choices.length > 1 && menu("Go to", choices),
      ),
    ),
    element(
      "p",
      { class: "muted" },
      joined([
        breakable(sheet.benchmark),
        counted(sheet.cases, "case"),
        sheet.higherIsBetter > 0 && "higher is better",
      ]),
    ),
  );
}

function operatorAlerts(view, sheets) {
  const whole = new Map(sheets.flatMap((sheet) => sheet.alerts).map((alert) => [alert.id, alert]));
  const changes = sheets.flatMap((sheet) => sheet.series.flatMap((series) => series.changes));
  // An alert may span many benchmarks. Its size and its count of cases here are this one's.
  const alerts = [...groupedBy(changes, (change) => change.alert)].map(([id, every]) => {
    // As in the alert itself, settled cases do not count while others need attention.
    const own = every.some(isActive) ? every.filter(isActive) : every;
    const isSettledHere = isActive(whole.get(id)) && !own.some(isActive);
    const machines = sheets
      .filter((sheet) => sheet.alerts.some((alert) => alert.id === id))
      .map((sheet) => sheet.track.name);
    return {
      ...whole.get(id),
      ratio: geometricMean(own.map(({ ratio }) => ratio)) || null,
      cases: own.length,
      ...(isSettledHere && { state: own[0].state }),
      elsewhere: isSettledHere ? 0 : Math.max(whole.get(id).cases - own.length, 0),
      benchmarks: [sheets[0].benchmark],
      benchmarkCount: 1,
      machines,
      machineCount: machines.length,
    };
  });
  const rank = (alert) => ["bad", "doubt", "good", "settled"].indexOf(toneOf(alert));
  alerts.sort((first, second) => rank(first) - rank(second) || second.commit.position - first.commit.position);
  const shown = view.has("alerts.all") ? alerts : alerts.filter(isActive).slice(0, OPERATOR_ALERTS);
  const rest = alerts.length - shown.length;
  return (
    alerts.length > 0 &&
    element(
      "div",
      { id: "alerts", class: "compact" },
      shown.length > 0 && alertList(shown),
      rest > 0 &&
        hint(
          viewLink({ "alerts.all": "1" }, {}, `Show ${counted(rest, shown.length ? "more alert" : "settled alert")}`),
        ),
    )
  );
}

function trendSections(state) {
  const { view, axis, baseline } = state;
  const options = {
    axis,
    scale: view.get("scale"),
    reference: baseline && ((series, values) => values[series.baselineAt(baseline.position, values)]),
    referenceName: "the baseline",
    open: state.open,
    chosen: () => chosenPoint(state),
    isZoomed: ["from", "to", "last"].some((name) => view.has(name)),
    onZoom: (range) => {
      const [from, to] = (range && axis.commitsWithin(range)) ?? [];
      const address = addressOf({ from: from?.hash, to: to?.hash, last: null }, currentView());
      // Plotly has already zoomed this one chart, which must be undone where the view stays as it is.
      if (range && (!from || address === location.hash)) showPage({ again: true });
      else location.hash = address;
    },
  };
  const panels = panelsOf(state.drawn, state.axes, state.split, state.tracks);
  // Where not all charts show at first, those with the chosen point or with an alert do.
  const { point } = pointOrProblem(state);
  const urgency = ({ lines }) =>
    Math.max(
      ...lines.map(({ series }) =>
        series === point?.series
          ? 2
          : Number(series.changes.some((change) => ["bad", "doubt"].includes(toneOf(change)))),
      ),
    );
  const first = new Set([...panels].sort((one, other) => urgency(other) - urgency(one)).slice(0, PANELS_AT_FIRST));
  const shown = view.has("charts.all") ? panels : panels.filter((panel) => first.has(panel));
  const metrics = [...state.metrics.values()].filter(({ key }) => state.charted.includes(key));
  const alone = ({ params }, children) =>
    params.length
      ? viewLink(
          Object.fromEntries(params.map(([name, value]) => [`only.${name}`, value])),
          { title: "Show only this" },
          children,
        )
      : element("span", {}, children);
  const cards = shown.map(({ title, lines, entries }) =>
    element(
      "div",
      { class: "card padded panel" },
      title && element("h3", {}, title),
      element(
        "div",
        { class: "charts" },
        metrics.map((metric) => trendChart(lines, metric, options)),
      ),
      legend(entries, alone),
    ),
  );
  const trends = section(
    "trends",
    "Trends",
    marksKey(),
    cards.length
      ? element("div", { class: `panels${metrics.length === 1 && cards.length > 2 ? " paired" : ""}` }, cards)
      : element("p", { class: "card padded" }, "These cases were skipped or not measured at these commits."),
    baseline &&
      state.drawn.some((series) => series.resultAt(baseline.position) < 0) &&
      hint(`A case that had no value yet at ${baseline.short} is drawn relative to its own first value.`),
    shown.length < panels.length &&
      viewLink({ "charts.all": "1" }, { class: "more" }, `Show all ${panels.length} charts`),
    hasMouse()
      ? hint(
          `Click a point for its commit${site.commitUrl ? ", or Ctrl-click to go straight to the code" : ""}.`,
          " Drag to zoom, and double-click to undo that.",
        )
      : hint("Tap a point for its commit."),
  );
  return [trends, kernelsSection(state, shown, options)];
}
