// Chooses the view from the address, and keeps the navigation in step with it.
"use strict";

const ALERTS_ON_OVERVIEW = 6;
let drawnView = null;
let drawnPage = null;
let machine = null;

function start(catalog) {
  receiveCatalog(catalog);
  const machines = [...new Map(site.sheets.map((sheet) => [machineName(sheet), sheet])).values()];
  const lastMeasured = (one) => Math.max(...site.sheets.filter(isOn(one)).map((sheet) => sheet.positions.at(-1)));
  machines.sort((first, second) => lastMeasured(second) - lastMeasured(first));
  machine = machines[0];

  byId("machine").append(...machines.map((one) => element("option", {}, machineName(one))));
  byId("machine").onchange = ({ target }) => {
    const { machine: name, env } = machines[target.selectedIndex];
    location.hash = linkTo({ machine: name, env });
  };
  byId("search").oninput = () => {
    drawnView = null;
    show(machines);
  };
  addEventListener("hashchange", () => show(machines));
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && !byId("point").hidden) location.hash = linkTo({ case: null, commit: null });
  });
  show(machines);
}

function machineName({ machine: name, env }) {
  return env ? `${name} / ${env}` : name;
}

function isOn({ machine: name, env }) {
  return (sheet) => sheet.machine === name && sheet.env === env;
}

async function show(machines) {
  const [view, address] = [currentView(), location.hash];
  machine = machines.find(isOn({ machine: view.get("machine"), env: view.get("env") })) ?? machine;
  byId("machine").selectedIndex = machines.indexOf(machine);
  const sheets = machine ? site.sheets.filter(isOn(machine)) : [];
  const named = sheets.filter((one) => one.benchmark === view.get("benchmark"));
  const sheet = named.find((one) => one.unit === view.get("unit")) ?? named[0];
  const page = sheet ?? (view.has("alerts") ? "alerts" : "overview");
  const search = byId("search").value.trim().toLowerCase();
  const matching = sheets.filter((one) => one.benchmark.toLowerCase().includes(search));

  showNavigation(matching, page);
  showAlerts(page, view.get("alerts"));
  byId("summary").hidden = Boolean(sheet);
  byId("sheet").hidden = !sheet;
  if (byId("off-branch")) byId("off-branch").hidden = Boolean(sheet);
  showOverview(page === "overview" ? matching : []);
  if (page !== drawnPage && !view.get("alerts")) scrollTo(0, 0);
  drawnPage = page;
  if (sheet) await openSheet(sheet, view, address);
  else {
    byId("point").hidden = true;
    drawnView = null;
    replaceContent(byId("sheet"));
  }
}

async function openSheet(sheet, view, address) {
  const allSeries = await loadSeries(sheet).catch(() => null);
  if (location.hash !== address) return;
  if (!allSeries) {
    replaceContent(byId("sheet"), element("p", {}, "This benchmark's data did not load. The site may have been rebuilt: reload the page."));
    return;
  }
  const wasHidden = byId("point").hidden;
  showPoint(sheet, allSeries, view);
  // Choosing a point leaves the charts, and their zoom, alone.
  const charts = linkTo({ case: null, commit: null });
  if (charts !== drawnView || !isDrawn(view.get("commit"))) showSheet(sheet, allSeries, view);
  else if (wasHidden !== byId("point").hidden) dispatchEvent(new Event("resize"));
  drawnView = charts;
  markChosenPoint();
}

function showNavigation(sheets, page) {
  byId("to-overview").ariaCurrent = String(page === "overview");
  byId("to-alerts").ariaCurrent = String(page === "alerts");
  if (machine) byId("to-overview").href = linkTo({ machine: machine.machine, env: machine.env }, new URLSearchParams());
  // Benchmarks of one suite share a heading, and keep only their last name.
  const suites = sheets.map((sheet) => sheet.benchmark.slice(0, sheet.benchmark.lastIndexOf(".") + 1));
  const hasSuites = new Set(suites).size < sheets.length;
  replaceContent(byId("benchmarks"), sheets.flatMap((sheet, index) => {
    const suite = hasSuites ? suites[index] : "";
    const link = { className: "entry", href: linkToSheet(sheet), ariaCurrent: String(sheet === page) };
    return [
      hasSuites && suite !== suites[index - 1] && element("p", { className: "suite" }, breakable(suite.slice(0, -1))),
      element("a", link, element("span", {}, breakable(sheet.benchmark.slice(suite.length))), sheetBadges(sheet)),
    ];
  }));
}

// The page holds every alert; a view only chooses among them.
function showAlerts(page, chosenId) {
  const all = [...site.alerts.values()];
  const active = [...all.filter(needsAttention), ...all.filter((alert) => alert.active && !needsAttention(alert))];
  const shown = new Set({ alerts: all, overview: active.slice(0, ALERTS_ON_OVERVIEW) }[page] ?? alertsOf(page));
  for (const alert of all) byId(`alert-${alert.id}`).hidden = !shown.has(alert);
  const note = byId("alerts-note");
  if (page === "overview" && shown.size < all.length) {
    const link = element("a", { href: "#alerts" }, `See all ${counted(all.length, "alert")}`);
    note.replaceChildren(shown.size ? "" : "Nothing needs attention. ", link);
  } else note.replaceChildren(shown.size ? "" : "None.");
  if (site.alerts.has(chosenId)) {
    byId(`alert-${chosenId}`).open = true;
    requestAnimationFrame(() => byId(`alert-${chosenId}`).scrollIntoView());
  }
}
