// Spells numbers, dates and names.
"use strict";

const NOTHING = "–";
const SCALES = new Map([
  [
    "seconds",
    [
      [1, "s"],
      [1e-3, "ms"],
      [1e-6, "µs"],
      [1e-9, "ns"],
    ],
  ],
  [
    "bytes",
    [
      [1e9, "GB"],
      [1e6, "MB"],
      [1e3, "kB"],
      [1, "B"],
    ],
  ],
  [
    "FLOP",
    [
      [1e12, "TFLOP"],
      [1e9, "GFLOP"],
      [1e6, "MFLOP"],
      [1, "FLOP"],
    ],
  ],
]);
const DIGITS = new Map(
  [3, 4].map((digits) => [
    digits,
    new Intl.NumberFormat("en", { minimumSignificantDigits: digits, maximumSignificantDigits: digits }),
  ]),
);
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

// The factor and name of the one unit in which all of `values` are shown.
function scaleFor(unit, values) {
  const scales = SCALES.get(unit) ?? [[1, unit]];
  const sizes = Float64Array.from(values, Math.abs)
    .filter((size) => size > 0 && size < Infinity)
    .sort();
  const typical = sizes[sizes.length >> 2];
  // Where the values span many decades, a larger unit keeps the largest of them to six digits.
  const fits = ([least]) => typical >= least || (sizes.at(-1) >= 1000 * least && typical >= least / 100);
  const [factor, name] = scales.find(fits) ?? scales.at(-1);
  return { factor, name };
}

function formatNumber(number, digits = 4) {
  const size = Math.abs(number);
  if (!Number.isFinite(size)) return NOTHING;
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return number.toExponential(2);
  return size >= 10 ** (digits - 1) || size === 0 ? WHOLE.format(number) : DIGITS.get(digits).format(number);
}

function formatValue(value, unit, scale = scaleFor(unit, [value])) {
  if (!Number.isFinite(value)) return NOTHING;
  if (unit === "%") return `${formatNumber(value, 3)}%`;
  return `${formatNumber(value / scale.factor)} ${scale.name}`.trim();
}

// There is no ratio across zero.
function ratioOf(after, before) {
  const ratio = after / before;
  return ratio >= 0 && ratio < Infinity ? ratio : NaN;
}

function formatChange(ratio) {
  if (!Number.isFinite(ratio)) return NOTHING;
  if (ratio >= 11) return `${formatNumber(ratio, 3)}×`;
  const size = Math.abs(100 * (ratio - 1)).toFixed(1);
  return `${Number(size) === 0 ? "" : ratio > 1 ? "+" : "−"}${size}%`;
}

function counted(number, noun) {
  return `${WHOLE.format(number)} ${noun}${number === 1 || noun === "series" ? "" : "s"}`;
}

function isoTime(seconds) {
  return seconds === null ? "" : new Date(1000 * seconds).toISOString();
}

function formatDay(seconds) {
  return isoTime(seconds).slice(0, 10);
}

function formatTime(seconds) {
  return isoTime(seconds).slice(0, 16).replace("T", " ");
}

function formatAge(seconds) {
  const spans = [
    ["year", 31_557_600],
    ["month", 2_629_800],
    ["day", 86_400],
    ["hour", 3600],
    ["minute", 60],
  ];
  const [noun, length] = spans.find(([, one]) => seconds >= 2 * one) ?? [];
  return noun ? `${counted(Math.floor(seconds / length), noun)} ago` : "just now";
}

// A kernel suite's one method is always `track_latency`, and the modules before a class rarely tell two apart.
function operatorName(benchmark) {
  const parts = benchmark.split(".");
  if (parts.length > 1 && parts.at(-1) === "track_latency") return parts.at(-2);
  return parts.length > 2 && /^(time|mem|peakmem|track)/i.test(parts.at(-1)) ? parts.slice(-2).join(".") : benchmark;
}

// Keeps both ends of a long text; but of a path, the file's name.
function abridged(text, longest = 40) {
  const characters = [...text];
  if (characters.length <= longest) return text;
  const [name] = /^(?:\w:)?[/\\]/.test(text) ? /[/\\][^/\\]*$/.exec(text) : [];
  if (name?.length > 1) return `…${[...name].slice(1 - longest).join("")}`;
  const head = Math.floor(longest / 3);
  return `${characters.slice(0, head).join("")}…${characters.slice(head + 1 - longest).join("")}`;
}

function describeParams(params, names = [...params.keys()], spell = abridged) {
  return names
    .filter((name) => params.has(name))
    .map((name) => `${name}=${spell(params.get(name))}`)
    .join(", ");
}

function describeLabel(label) {
  return label
    .split(", ")
    .map((part) => part.replace(/(?<==).*/s, (value) => abridged(value)))
    .join(", ");
}

// Puts 512 before 4096 and 0.25 before 0.5, also inside a tuple or a name.
function naturalOrder(first, second) {
  if (Number(first) - Number(second)) return Number(first) - Number(second);
  const [left, right] = [first, second].map((text) => text.split(/(\d+(?:\.\d+)?)/));
  for (let index = 0; index < Math.min(left.length, right.length); index++) {
    if (left[index] === right[index]) continue;
    return (index % 2 && left[index] - right[index]) || left[index].localeCompare(right[index], "en");
  }
  return left.length - right.length;
}

function geometricMean(values) {
  const positive = values.filter((value) => value > 0 && value < Infinity);
  return Math.exp(positive.reduce((sum, value) => sum + Math.log(value), 0) / positive.length);
}

function extent(values) {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < least && value > -Infinity) least = value;
    if (value > most && value < Infinity) most = value;
  }
  return [least, most];
}

function shellWords(...words) {
  return words
    .flat()
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

// A sentence may begin with a kernel's name, which keeps its spelling.
function capitalised(sentence) {
  return sentence.replace(/^(the|there|no|nothing|a|two|kernels) /, (word) => word[0].toUpperCase() + word.slice(1));
}
