// What every chart shares: the axis of commits, the marks of alerts, and drawing only what is on the screen.
"use strict";

const PALETTE = [
  "#3b7dd8", "#e8892b", "#2aa198", "#9467bd", "#b08968", "#e377c2",
  "#7f8c9a", "#a8a520", "#17becf", "#5a55c8", "#c9a227", "#4d7c5a",
];
const PLOT_CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
};
const MOST_MARKERS = 120;

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function alertColour(alert) {
  if (!alert.active) return themeColour("muted");
  if (alert.direction === "faster") return themeColour("good");
  return themeColour(alert.state === "unconfirmed" ? "doubt" : "bad");
}

// Commits at equal distances in the order of the branch: dates would bunch them, and can run backwards.
class CommitAxis {
  constructor(positions) {
    this.positions = positions;
    this.places = new Map(positions.map((position, place) => [position, place]));
  }

  // Between two places if nothing was measured at that commit.
  placeOf(position) {
    if (this.places.has(position)) return this.places.get(position);
    const following = this.positions.findIndex((other) => other > position);
    return (following < 0 ? this.positions.length : following) - 0.5;
  }

  covers(alert) {
    return alert.position > this.positions[0] && alert.previous <= this.positions.at(-1);
  }

  ticks(from, to, most) {
    const [first, last] = [Math.max(Math.ceil(from), 0), Math.min(Math.floor(to), this.positions.length - 1)];
    const tickvals = [];
    for (let place = last; place >= first; place -= Math.ceil((last - first + 1) / most)) tickvals.unshift(place);
    const ticktext = tickvals.map((place) => {
      const commit = site.commits[this.positions[place]];
      return `${plotText(commit.short, 12)}<br>${commit.date.slice(0, 10)}`;
    });
    return { tickvals, ticktext };
  }

  layout(mostTicks) {
    const margin = Math.max(0.3, this.positions.length / 60);
    const range = [-margin, this.positions.length - 1 + margin];
    return { range, ...this.ticks(...range, mostTicks), tickangle: 0, showgrid: false, zeroline: false };
  }
}

function alertBands(alerts, axis) {
  return alerts.filter((alert) => axis.covers(alert)).map((alert) => ({
    type: "rect", yref: "paper", y0: 0, y1: 1, layer: "below",
    x0: axis.placeOf(alert.previous), x1: axis.placeOf(alert.position),
    fillcolor: alertColour(alert), opacity: 0.16, line: { width: 1, color: alertColour(alert) },
  }));
}

function commitHover(position) {
  const commit = site.commits[position];
  return `${plotText(commit.short)} ${plotText(commit.subject, 60)}`;
}

function baseLayout(xaxis, yaxis, shapes) {
  return {
    xaxis, shapes,
    yaxis: { gridcolor: themeColour("line"), zeroline: false, automargin: true, ...yaxis },
    margin: { l: 52, r: 32, t: 8, b: 36 },
    font: { family: "system-ui, sans-serif", size: 11, color: themeColour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false, hovermode: "closest", hoverdistance: 30,
    hoverlabel: { align: "left", bgcolor: themeColour("card"), font: { color: themeColour("text"), size: 12 } },
  };
}

const pendingPlots = new WeakMap();
const plotObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    plotObserver.unobserve(target);
    pendingPlots.get(target)(target);
  }
}, { rootMargin: "600px" });

function lazyPlot(className, draw) {
  const node = element("div", { className });
  pendingPlots.set(node, draw);
  plotObserver.observe(node);
  return node;
}

function replaceContent(container, ...children) {
  for (const node of container.querySelectorAll(".plot")) {
    plotObserver.unobserve(node);
    Plotly.purge(node);
  }
  container.replaceChildren(...children.flat().filter(Boolean));
}
