// The site's data, and the address bar, which holds the whole state of the view.
"use strict";

const ASSETS = document.currentScript.getAttribute("src").replace(/[^/]*$/, "");
const site = { commits: [], sheets: [], alerts: new Map(), sources: new Map(), commitUrl: null };
const loadedSheets = new Map();
const sheetReceivers = new Map();

function receiveCatalog(catalog) {
  site.commitUrl = catalog.commitUrl;
  site.commits = catalog.commits.map(([hash, short, date, subject]) => ({ hash, short, date, subject }));
  site.sheets = catalog.sheets.map((sheet) => ({ ...sheet, trend: unpack(sheet.trend, sheet.positions.length) }));
  site.alerts = new Map(catalog.alerts.map((alert) => [alert.id, alert]));
  site.sources = new Map(catalog.sources);
}

// A column is null if empty, a number if constant, and else float32 in base64.
function unpack(packed, length) {
  if (typeof packed !== "string") return new Float64Array(length).fill(packed ?? NaN);
  return new Float32Array(Uint8Array.from(atob(packed), (character) => character.charCodeAt(0)).buffer);
}

function loadSeries(sheet) {
  if (!loadedSheets.has(sheet.number)) {
    const loading = new Promise((resolve, reject) => {
      sheetReceivers.set(sheet.number, resolve);
      document.head.append(element("script", { src: `${ASSETS}sheet-${sheet.number}.js`, onerror: reject }));
    });
    loadedSheets.set(sheet.number, loading.then(decodeSeries));
  }
  return loadedSheets.get(sheet.number);
}

function receiveSheet(number, contents) {
  sheetReceivers.get(number)(contents);
}

function decodeSeries(contents) {
  const total = contents.series.reduce((sum, series) => sum + series.length, 0);
  const numbers = Object.entries(contents.numbers).map(([name, packed]) => [name, unpack(packed, total)]);
  const texts = Object.entries(contents.texts).map(([name, text]) => [name, text.names, unpack(text.codes, total)]);
  let next = 0;
  const decoded = contents.series.map(({ params, length, alerts }) => {
    const points = Array.from({ length }, () => {
      const index = next++;
      const point = { runs: contents.runs[index] };
      for (const [name, column] of numbers) point[name] = column[index];
      for (const [name, names, codes] of texts) point[name] = names[codes[index]];
      point.bandwidth = point.bytes_moved / point.value / 1e9;
      return point;
    });
    const named = Object.entries(JSON.parse(params)).map(([name, value]) => [name, describeValue(value)]);
    return { key: params, params: new Map(named), points, alerts: alerts.map((id) => site.alerts.get(id)) };
  });
  return decoded.sort((first, second) => {
    const orders = [...first.params].map(([name, value]) => naturalOrder(value, second.params.get(name) ?? ""));
    return orders.find(Boolean) ?? 0;
  });
}

function alertsOf(sheet) {
  return sheet.alerts.map((id) => site.alerts.get(id));
}

function needsAttention(alert) {
  return alert.active && alert.direction !== "faster";
}

function currentView() {
  return new URLSearchParams(location.hash.slice(1));
}

// The address of the current view with some settings changed; null removes one.
function linkTo(changes, view = currentView()) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) view.delete(name);
    else view.set(name, value);
  }
  return `#${view}`;
}

function linkToSheet({ machine, env, benchmark, unit }) {
  return linkTo({ machine, env, benchmark, unit }, new URLSearchParams());
}

function commitLink(position) {
  const { hash, short } = site.commits[position];
  const link = site.commitUrl ? { href: site.commitUrl + encodeURIComponent(hash) } : {};
  return element(site.commitUrl ? "a" : "span", { className: "hash", title: hash, ...link }, short);
}
