// Numbers and users' text. Text reaches the page only through `element`, and Plotly only through `plotText`.
"use strict";

const SCALES = new Map([
  ["seconds", [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]]],
  ["bytes", [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]],
]);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function byId(id) {
  return document.getElementById(id);
}

// Plotly reads tags and entities in every label.
function plotText(text, longest = 80) {
  const line = text.replace(/\s+/g, " ");
  const cut = line.length > longest ? `${line.slice(0, longest - 1)}…` : line;
  return cut.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

// The [factor, name] in which values of about this size read best.
function scaleFor(unit, size) {
  const scales = SCALES.get(unit);
  if (!scales) return [1, unit];
  return scales.find(([factor]) => Math.abs(size) >= factor) ?? scales.at(-1);
}

function formatNumber(number) {
  return Math.abs(number) >= 1e4 ? Math.round(number).toLocaleString("en") : String(Number(number.toPrecision(4)));
}

function formatValue(value, unit, like = value) {
  if (!Number.isFinite(value)) return "–";
  const [factor, name] = scaleFor(unit, like);
  return `${formatNumber(value / factor)} ${name}`.trim();
}

function formatChange(ratio) {
  if (!Number.isFinite(ratio)) return "–";
  return `${ratio >= 1 ? "+" : "−"}${Math.abs(100 * (ratio - 1)).toFixed(1)}%`;
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function describeValue(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

// Keeps both ends: long values are mostly paths, which differ at the end.
function abridged(value) {
  const characters = [...value];
  return characters.length > 48 ? `${characters.slice(0, 8).join("")}…${characters.slice(-38).join("")}` : value;
}

function describeParams(params, names = [...params.keys()], spell = abridged) {
  return names.filter((name) => params.has(name)).map((name) => `${name}=${spell(params.get(name))}`).join(", ");
}

// Puts 512 before 4096, and 0.25 before 0.5.
function naturalOrder(first, second) {
  return Number(first) - Number(second) || first.localeCompare(second, "en", { numeric: true });
}

function median(values) {
  const sorted = Float64Array.from(values).filter(Number.isFinite).sort();
  return sorted[sorted.length >> 1];
}

// Lets a dotted name break at its dots and underscores.
function breakable(name) {
  return name.split(/(?<=[._])/).flatMap((part) => [part, element("wbr")]);
}
