// Every alert, in any state.
"use strict";

const ALERTS_AT_FIRST = 100;

async function alertsPage(view) {
  const alerts = await loadAlerts();
  const filters = ["state", "direction", "cause"].map((name) => {
    const choices = [...groupedBy(alerts, (alert) => alert[name])].map(([value, own]) => [
      value,
      `${value} ${WHOLE.format(own.length)}`,
    ]);
    return choices.length > 1 && oneOf(name, name, [[null, "all"], ...choices], view.get(name));
  });
  const chosen = alerts.filter((alert) =>
    ["state", "direction", "cause"].every((name) => alert[name] === (view.get(name) ?? alert[name])),
  );
  const results = element("div");
  const show = (matches) => {
    const found = chosen.filter((alert) => matches("", () => alertSearchTexts(alert)));
    const shown = view.has("all") ? found : found.slice(0, ALERTS_AT_FIRST);
    setContent(
      results,
      found.length
        ? alertList(shown)
        : element(
            "p",
            { class: "card padded muted" },
            alerts.length ? "Nothing matches." : "No change has been found.",
          ),
      shown.length < found.length &&
        viewLink({ all: "1" }, { class: "more" }, `Show all ${WHOLE.format(found.length)}`),
    );
  };
  const search = await searchBox("Search operators, shapes, commits", show, loadSearchIndex);
  const content = [
    pageHeader("Alerts", "One for each commit range and direction. Those that need attention come first."),
    alerts.length > 0 && element("div", { class: "tools spaced" }, search, filters),
    results,
  ];
  return { title: "Alerts", content };
}

function alertSearchTexts({ id, earlierIds, why, previous, commit }) {
  const { commits, alertCases } = site.searchIndex;
  const range = Array.from({ length: commit.position - previous }, (_, offset) => commits[commit.position - offset]);
  return {
    hashes: [id, ...earlierIds, commit.hash, ...range.map(([hash]) => hash)],
    notes: [why, commit.subject, ...range.map(([, subject]) => subject)].join("\n"),
    cases: alertCases[id],
  };
}
