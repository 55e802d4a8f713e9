// What every Plotly chart shares: the theme, the tooltip, and drawing only what is on the screen.
"use strict";

const DOUBLE_CLICK_MS = 400;
const PLOT_CONFIG = {
  displayModeBar: false,
  doubleClick: false,
  doubleClickDelay: DOUBLE_CLICK_MS,
  showTips: false,
  showAxisDragHandles: false,
};
const OFF_SCREEN_DELAY_MS = 400;
const drawings = new WeakMap();
const visiblePlots = new Set();

// Whether it loaded. It takes longer than all else, so a page starts it first and shows without waiting for it.
function loadPlotly() {
  return load("plotly.min").then(
    () => true,
    () => false,
  );
}

// A finger that drags across a chart scrolls the page.
function hasMouse() {
  return matchMedia("(hover: hover)").matches;
}

// The theme's colours are written with light-dark(), which only an element resolves.
function themeColours() {
  const probe = document.body.appendChild(element("i", { hidden: true }));
  const resolve = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const names = [
    "text",
    "muted",
    "line",
    "card",
    "bad",
    "doubt",
    "good",
    "settled",
    ...MARKERS.map((_, index) => `series-${index}`),
  ];
  const colours = Object.fromEntries(names.map((name) => [name, resolve(name)]));
  probe.remove();
  return colours;
}

function translucent(colour, opacity) {
  return colour.replace(/^rgb\((.*)\)$/, `rgba($1, ${opacity})`);
}

// Broad and pale, unlike any case's line.
function ceilingLine(colour) {
  return { color: translucent(colour, 0.3), width: 4 };
}

function ceilingSwatch() {
  return element("b", { class: "ceiling-swatch" });
}

// Plotly reads tags and entities in every label.
function plotText(text) {
  return abridged(text.replace(/\s+/g, " "), 80).replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function plotLayout(colours, xaxis, yaxis, more = {}) {
  const common = {
    gridcolor: colours.line,
    linecolor: colours.line,
    tickcolor: colours.line,
    zeroline: false,
    exponentformat: "none",
    separatethousands: true,
  };
  return {
    xaxis: { ...common, ...xaxis },
    yaxis: { ...common, fixedrange: true, automargin: "left", ticklabelstandoff: 6, nticks: 6, ...yaxis },
    // Half a label fits above the axis. Plotly draws a chart twice if it has to widen a margin.
    margin: { l: 52, r: 14, t: 8, b: 40 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colours.muted },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "closest",
    hoverdistance: 24,
    dragmode: false,
    ...more,
  };
}

// A logarithmic axis over [least, most], with ticks at round numbers however many decades it spans.
function logAxis(least, most, padding, suffix = "") {
  const [low, high] = [Math.log10(least), Math.log10(most)];
  const [decades, margin] = [high - low, Math.max(padding * (high - low), 0.013)];
  const range = [low - margin, high + margin];
  if (decades < 0.5) {
    const rough = (10 ** range[1] - 10 ** range[0]) / 6;
    const steps = [1, 2, 5, 10].map((digit) => Number(`${digit}e${Math.floor(Math.log10(rough))}`));
    return { type: "log", range, dtick: `L${steps.find((step) => step >= rough)}`, ticksuffix: suffix };
  }
  const digits = decades > 3.2 ? [1] : decades > 1.8 ? [1, 3] : decades > 1 ? [1, 2, 5] : [1, 2, 3, 5, 7];
  const [stride, tickvals] = [Math.ceil(decades / 6), []];
  for (let power = stride * Math.floor(range[0] / stride); power <= range[1]; power += stride) {
    tickvals.push(...digits.map((digit) => Number(`${digit}e${power}`)));
  }
  const ticktext = tickvals.map(
    (value) =>
      (value >= 1e7 || value < 1e-4
        ? value.toExponential()
        : value.toLocaleString("en", { maximumFractionDigits: 4 })) + suffix,
  );
  return { type: "log", range, tickvals, ticktext };
}

// `figure(width, colours)` gives { data, layout }. A trace's `explain` and `open` take the index of one of its points.
function plot(label, figure, { onDrawn, onZoom, isZoomed, onkeydown } = {}) {
  const node = element("div", {
    class: "plot",
    role: "group",
    "aria-label": label,
    tabindex: onkeydown && 0,
    onkeydown,
  });
  let drawnWidth = null;
  const draw = async () => {
    if (!(await loadPlotly()))
      return setContent(node, hint("The chart did not load. If the site has been rebuilt, reload the page."));
    const width = node.clientWidth;
    if (!node.isConnected || !width || width === drawnWidth) return;
    const isFirst = drawnWidth === null;
    drawnWidth = width;
    const { data, layout } = figure(width, themeColours());
    for (const trace of data) trace.hoverinfo = trace.explain ? "none" : "skip";
    await Plotly.react(node, data, { ...layout, width, height: node.clientHeight }, PLOT_CONFIG);
    if (!node.isConnected) return;
    if (isFirst) listen(node, onZoom, isZoomed);
    onDrawn?.(node);
    node.dataset.drawn = "";
  };
  drawings.set(node, draw);
  sightObserver.observe(node);
  sizeObserver.observe(node);
  return node;
}

function listen(node, onZoom, isZoomed) {
  let [pending, doubleClickAt] = [null, -Infinity];
  node.on("plotly_hover", ({ points: [point] }) => showTooltip(node, point.bbox, point.data.explain(point.pointIndex)));
  node.on("plotly_unhover", hideTooltip);
  // On a zoomed chart, a click may turn out to be the first half of the double click that undoes the zoom.
  node.on("plotly_click", ({ points: [point], event }) => {
    const open = () => node.isConnected && point.data.open?.(point.pointIndex, event);
    if (!isZoomed || !hasMouse() || event.ctrlKey || event.metaKey) open();
    else if (performance.now() - doubleClickAt > DOUBLE_CLICK_MS) pending = setTimeout(open, DOUBLE_CLICK_MS);
  });
  node.addEventListener("pointerdown", () => clearTimeout(pending));
  node.on("plotly_doubleclick", () => {
    doubleClickAt = performance.now();
    clearTimeout(pending);
    if (isZoomed) onZoom(null);
  });
  node.on("plotly_relayout", (changes) => {
    if ("xaxis.range[0]" in changes) onZoom?.([changes["xaxis.range[0]"], changes["xaxis.range[1]"]]);
  });
}

// One task for each chart, so that the first shows while the others are still being drawn. Those just off the screen
// wait until the ones on it have had their turn.
async function drawSoon(node) {
  if (!visiblePlots.has(node)) return;
  await loadPlotly();
  const { top, bottom } = node.getBoundingClientRect();
  const draw = () => setTimeout(() => visiblePlots.has(node) && drawings.get(node)());
  if (top < innerHeight && bottom > 0) draw();
  else setTimeout(() => requestAnimationFrame(draw), OFF_SCREEN_DELAY_MS);
}

const sightObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      visiblePlots[isIntersecting ? "add" : "delete"](target);
      drawSoon(target);
    }
  },
  { rootMargin: "200px" },
);
const sizeObserver = new ResizeObserver((entries) => entries.forEach(({ target }) => drawSoon(target)));

function discardPlots(container) {
  hideTooltip();
  for (const node of container.querySelectorAll(".plot")) {
    sightObserver.unobserve(node);
    sizeObserver.unobserve(node);
    visiblePlots.delete(node);
    if ("drawn" in node.dataset) Plotly.purge(node);
  }
}

function showTooltip(node, point, content) {
  const [tooltip, frame] = [byId("tooltip"), node.getBoundingClientRect()];
  setContent(tooltip, content);
  tooltip.hidden = false;
  const [x, y] = [frame.left + point.x1, frame.top + point.y0];
  const left = x + tooltip.offsetWidth + 24 < innerWidth ? x + 12 : x - tooltip.offsetWidth - 20;
  const top = Math.min(y + 14, innerHeight - tooltip.offsetHeight - 8);
  tooltip.style.translate = `${Math.max(left, 4)}px ${Math.max(top, 4)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}
