// One alert: which shapes, which commit, why, and what to do.
"use strict";

const ALERT_HEAT_MAPS = 3;
const COMMITS_AT_FIRST = 6;
const STATE_MEANINGS = {
  open: "Confirmed, and nobody has accepted it.",
  unconfirmed: "Seen too seldom to be sure. The next run measures it again.",
  accepted: "Recorded as intended.",
  dismissed: "Paired rounds did not show it, so it is put down to the machine.",
  recovered: "A later commit undid it.",
};
const SETUP_OF_SUBJECT = new Map([
  ["method", "timing method"],
  ["benchmark", ["benchmark version", "workload"]],
  ["launches", "kernel"],
]);

async function alertPage(view) {
  const asked = view.get("alert") ?? view.get("alerts");
  const isNamed = (one) => one.id === asked || one.earlierIds?.includes(asked);
  const { id } = site.alerts.find(isNamed) ?? (await loadAlerts()).find(isNamed) ?? {};
  if (!id) throw new NotFound(`There is no alert “${asked}”. Measuring again may have settled it.`);
  const [details] = await Promise.all([load(`alert-${id}`), loadCommits()]);
  const alert = details.summary;
  const cases = records(details.cases).map((one) => ({ ...one, entry: site.sheets[one.sheet] }));
  const charted = cases.slice(0, MARKERS.length);
  const mappable = [...new Set(cases.map((one) => one.entry))].filter((entry) => entry.cases > 1);
  const mapped = view.has("maps.all") ? mappable : mappable.slice(0, ALERT_HEAT_MAPS);
  const entries = [...new Set([...charted.map((one) => one.entry), ...mapped])];
  const sheets = new Map((await Promise.all(entries.map(loadSheet))).map((sheet) => [sheet.number, sheet]));

  const maps = mapped.map((entry) => alertHeatMap(alert, sheets.get(entry.number), cases, alert.machineCount > 1));
  const table = alertCases(alert, cases);
  const content = [
    alertHeader(alert, details.branches),
    element(
      "div",
      { class: "columns" },
      rangeCard(view, details, cases[0].entry.track),
      causeCard(details, charted[0], sheets.get(charted[0].sheet)),
    ),
    causesSection(details),
    section(
      "shapes",
      "What moved",
      null,
      element("div", { class: "columns" }, maps.slice(0, 1), alertTrend(alert, charted, sheets), maps.slice(1)),
      mapped.length < mappable.length &&
        viewLink({ "maps.all": "1" }, { class: "more" }, `Show all ${mappable.length} heat maps`),
    ),
    section(
      "cases",
      counted(cases.length, "case"),
      csvButton(`alert-${id}`, () => alertRows(details, table.sorted)),
      table,
    ),
    details.diffs.length > 0 && diffSection(view, details),
    commandsSection(details),
  ];
  return { title: alertTitle(alert), content };
}

function alertHeader(alert, branches) {
  return element(
    "header",
    { class: `page-header ${toneOf(alert)}` },
    element(
      "p",
      { class: "crumbs" },
      element("a", { href: "#alerts" }, "Alerts"),
      " / ",
      element("span", { class: "hash" }, alert.id),
    ),
    element(
      "h1",
      {},
      breakable(alertTitle(alert)),
      " ",
      alert.ratio !== null && element("span", { class: "size" }, alertSize(alert)),
    ),
    element(
      "p",
      {},
      pill(toneOf(alert), alert.state),
      " ",
      muted(
        `${STATE_MEANINGS[alert.state]} `,
        `${counted(alert.cases, "case")} on ${namesAndMore(alert.machines, alert.machineCount, "machine")}.`,
        branches && ` It shows ${branches}.`,
      ),
    ),
  );
}

function rangeCard(view, { summary, previous, commits, isInGit }, track) {
  const row = (commit, attributes = {}) =>
    element("li", attributes, commitLink(commit), element("span", {}, commit.subject), aside(formatTime(commit.date)));
  // A case that failed when first measured has no commit before it.
  const isFirst = summary.commitCount === 0;
  const shown = view.has("commits.all") ? commits : commits.slice(0, COMMITS_AT_FIRST);
  const rest = summary.commitCount - shown.length;
  const title =
    summary.commitCount <= 1
      ? "The commit"
      : `${summary.gradual ? "Spread over" : "One of"} ${counted(summary.commitCount, "commit")}`;
  return element(
    "div",
    { class: "card padded", id: "range" },
    element("h2", {}, title),
    element(
      "ol",
      { class: "commits" },
      shown.map((commit) => row(commit)),
      rest > 0 &&
        element(
          "li",
          {},
          shown.length < commits.length
            ? viewLink({ "commits.all": "1" }, {}, `${WHOLE.format(rest)} more`)
            : muted(`${WHOLE.format(rest)} more`),
        ),
      row(previous, isFirst ? {} : { class: "before", title: "The last commit before the change" }),
    ),
    !isFirst &&
      site.commits.has(previous.position) &&
      site.commits.has(summary.commit.position) &&
      element(
        "a",
        { href: compareAddress(track, previous, summary.commit) },
        "Compare before and after, for all operators →",
      ),
    !isInGit &&
      !isFirst &&
      hint("The site was built without these commits' git history, so unmeasured commits may lie between them."),
  );
}

// What changed is the analysis's to say. The two plotted points may be of other runs than those that it compared.
function causeCard(details, { key, previous, position }, sheet) {
  const { summary, explanation, differences, verification, acceptedBecause, diffs } = details;
  const series = sheet.series.find((one) => one.key === key);
  const [before, after] = [previous, position].map((one) => setupOf(series, series.indexAt(one)));
  const changed = differences
    .filter(({ subject }) => subject !== "launches")
    .map(({ subject, old, new: now }) => [subject, changedSetup(series, subject, old, now)]);
  if (before.has("card") && after.has("card") && before.get("card") !== after.get("card"))
    changed.push(["card", changedSetup(series, "card", before.get("card"), after.get("card"))]);
  const named = differences.flatMap(({ subject }) => SETUP_OF_SUBJECT.get(subject) ?? subject);
  const unchanged = [...after.keys()].filter(
    (name) => name !== "machine" && !named.includes(name) && before.get(name) === after.get(name),
  );
  return element(
    "div",
    { class: "card padded", id: "cause" },
    element("h2", {}, `Cause: ${summary.cause}`),
    element("p", {}, capitalised(explanation), "."),
    verification && element("p", {}, verification[0].toUpperCase(), verification.slice(1), "."),
    acceptedBecause.map((reason) => element("p", {}, element("strong", {}, "Accepted: "), reason)),
    changed.length > 0 &&
      element(
        "dl",
        {},
        changed.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
      ),
    unchanged.length > 0 &&
      summary.direction !== "missing" &&
      hint(`Unchanged${summary.cases > 1 ? " for the first case" : ""}: ${unchanged.join(", ")}.`),
    diffs.length > 0 && element("p", {}, jumpButton("diff", "See the kernel's diff ↓")),
  );
}
