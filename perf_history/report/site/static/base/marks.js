// How commits, alerts and changes look wherever they appear. A colour always comes with a sign or a word.
"use strict";

const DIRECTION_SIGNS = { slower: "▲", faster: "▼", failed: "✕", missing: "○" };
// Changes this large get the full colour and the full bar.
const FULL_CHANGE = Math.log(1.5);

function isActive({ state }) {
  return state === "open" || state === "unconfirmed";
}

// Of an alert, or of one case's part in it.
function toneOf(alert) {
  if (!isActive(alert)) return "settled";
  if (alert.direction === "faster") return "good";
  return alert.state === "unconfirmed" ? "doubt" : "bad";
}

function pill(tone, ...children) {
  return element("span", { class: `pill ${tone}` }, children);
}

function alertPill(change) {
  const words = change.state === "open" ? change.direction : `${change.direction}, ${change.state}`;
  return element(
    "a",
    { class: `pill ${toneOf(change)}`, href: alertAddress(change.alert) },
    `${DIRECTION_SIGNS[change.direction]} ${words}`,
  );
}

function commitUrl({ hash }) {
  return site.commitUrl && site.commitUrl + encodeURIComponent(hash);
}

function commitLink(commit) {
  return element(
    site.commitUrl ? "a" : "span",
    { class: "hash", href: commitUrl(commit), title: commit.hash },
    commit.short,
  );
}

// Above zero is worse.
function worsening(ratio, higherIsBetter) {
  return Math.log(ratio ?? NaN) * (higherIsBetter ? -1 : 1);
}

// A case's limits, as they bear on the ratio of these two values. Below zero, a ratio above 1 is a fall.
function limitsBetween({ higherIsBetter, threshold, minDelta }, ...values) {
  return {
    higherIsBetter: Boolean(higherIsBetter) !== values[0] < 0,
    threshold: Math.max(threshold, minDelta / Math.min(...values.map(Math.abs)) || 0),
  };
}

// Of the geometric mean of the rows' ratios. It passes the mean of their thresholds if all do, and never if none does.
function meanTone(rows) {
  const slowdown = geometricMean(rows.map(({ ratio, higherIsBetter }) => (higherIsBetter ? 1 / ratio : ratio)));
  return changeTone(slowdown, { threshold: geometricMean(rows.map(({ threshold }) => 1 + threshold)) - 1 });
}

// "bad" or "good" where a ratio passes the threshold, and else "".
function changeTone(ratio, { higherIsBetter, threshold }) {
  const worse = worsening(ratio, higherIsBetter);
  return Math.abs(worse) > Math.log1p(threshold) + 1e-6 ? (worse > 0 ? "bad" : "good") : "";
}

function changeFigure(ratio, tone) {
  return element("span", { class: `figure ${tone}` }, formatChange(ratio));
}

// Grows to the right for worse and to the left for better.
function barAndFigure(ratio, limits) {
  const [worse, tone] = [worsening(ratio, limits.higherIsBetter), changeTone(ratio, limits)];
  const style = `${worse > 0 ? "left" : "right"}: 50%; width: ${50 * Math.min(Math.abs(worse) / FULL_CHANGE || 0, 1)}%`;
  const bar = element("i", { class: tone || "settled", style });
  return [element("span", { class: "change-bar", "aria-hidden": "true" }, bar), changeFigure(ratio, tone)];
}

function meter(percent) {
  return element(
    "span",
    { class: "meter", "aria-hidden": "true" },
    element("i", { style: `width: ${Math.min(percent, 100)}%` }),
  );
}

function tile(title, figure, ...notes) {
  return element(
    "div",
    { class: "tile" },
    element("span", { class: "label" }, title),
    element("strong", {}, figure),
    aside(notes),
  );
}

function namesAndMore(names, total, noun) {
  return total > 2 ? `${names[0]} and ${counted(total - 1, `other ${noun}`)}` : names.join(" and ");
}

function isOutage({ direction }) {
  return direction === "missing" || direction === "failed";
}

function alertTitle(alert) {
  // An operator has not vanished because one of its shapes has.
  const part = isOutage(alert) ? `${counted(alert.cases, "case")} of ` : "";
  return `${part}${namesAndMore(alert.benchmarks.map(operatorName), alert.benchmarkCount, "benchmark")} ${alert.verb}`;
}

function alertPlace({ commit, commitCount, gradual }) {
  if (commitCount <= 1) return [element("span", { class: "hash" }, commit.short), " ", commit.subject];
  return [
    `${gradual ? "Over" : "In one of"} ${counted(commitCount, "commit")} up to `,
    element("span", { class: "hash" }, commit.short),
  ];
}

function alertSize(alert) {
  return `${DIRECTION_SIGNS[alert.direction]} ${alert.ratio === null ? alert.direction : formatChange(alert.ratio)}`;
}

function alertList(alerts) {
  return element(
    "ul",
    { class: "card alerts" },
    alerts.map((alert) =>
      element(
        "li",
        {},
        element(
          "a",
          { class: `alert ${toneOf(alert)}`, href: alertAddress(alert.id), "data-commit": alert.commit.hash },
          element("span", { class: "size" }, alertSize(alert)),
          element(
            "span",
            { class: "what" },
            element("strong", {}, breakable(alertTitle(alert))),
            element("span", { class: "where" }, alertPlace(alert)),
            alert.why && element("span", { class: "why" }, capitalised(alert.why), "."),
            aside(
              joined([
                alert.elsewhere
                  ? `${counted(alert.cases, "case")}, and ${WHOLE.format(alert.elsewhere)} elsewhere`
                  : !isOutage(alert) && counted(alert.cases, "case"),
                namesAndMore(alert.machines, alert.machineCount, "machine"),
                `cause: ${alert.cause}`,
                alert.commit.date !== null && element("time", {}, formatDay(alert.commit.date)),
              ]),
            ),
          ),
          pill(toneOf(alert), alert.state),
        ),
      ),
    ),
  );
}
