// One quantity of some cases by commit, with its noise, its steps, its failures, its ceiling and the changes of setup.
"use strict";

const PIXELS_PER_STRIP = { few: 2, crowded: 4 };
const CROWDED_LINES = 5;
const BROAD_BAND = 2;
const PIXELS_PER_MARKER = 12;
// An axis spans at least this share of its values, so that noise does not look like news.
const LEAST_SPAN = 0.06;
const AUTOMATIC_LOG_RATIO = { absolute: 30, relative: 6 };
// Under this share of its ceiling, a chart that reached up to the ceiling would flatten the lines.
const CEILING_IN_SIGHT = 0.4;

// `options` are { axis, scale, reference(series, values), referenceName, open(series, index, event), onZoom,
// isZoomed, chosen() }. With `reference`, each line is drawn relative to the number that it gives.
function trendChart(lines, metric, options) {
  const title = element("h4");
  const node = plot(
    `${metric.title} by commit. Enter opens the newest point.`,
    (width, colours) => {
      const trend = new Trend(lines, metric, options, width, colours);
      setContent(title, metric.title, " ", muted(trend.unitName), trend.ceilingNote && aside(trend.ceilingNote));
      node.markChosen = () => trend.markChosen(node);
      return trend.figure();
    },
    {
      onDrawn: () => node.markChosen(),
      onZoom: options.onZoom,
      isZoomed: options.isZoomed,
      onkeydown: (event) => {
        const { series } = lines.find((line) => line.series.indexAt(options.axis.last) >= 0) ?? {};
        if (event.key === "Enter" && series) options.open(series, series.indexAt(options.axis.last), event);
      },
    },
  );
  node.holds = (series) => lines.some((line) => line.series === series);
  title.append(metric.title);
  return element("figure", { class: "chart", "data-metric": metric.key }, title, node);
}

class Trend {
  constructor(lines, metric, options, width, colours) {
    Object.assign(this, {
      metric,
      options,
      axis: options.axis,
      width,
      colours,
      strips: Math.ceil(width / (lines.length < CROWDED_LINES ? PIXELS_PER_STRIP.few : PIXELS_PER_STRIP.crowded)),
    });
    this.lines = lines.map((line) => this.#sampled(line));
    const drawn = this.lines.flatMap(({ values, kept, divisor }) => kept.map((index) => values[index] / divisor));
    [this.least, this.most] = extent(drawn);
    const isWide =
      this.most / this.least > (options.reference ? AUTOMATIC_LOG_RATIO.relative : AUTOMATIC_LOG_RATIO.absolute);
    this.isLog = this.least > 0 && (options.scale === "log" || (!options.scale && isWide));
    this.scale = scaleFor(metric.unit, drawn);
    this.unitName = options.reference
      ? `${this.isLog ? "times" : "change from"} ${options.referenceName}`
      : !metric.isPeer && this.scale.name;
    this.unitName = [this.unitName, this.isLog && "log scale"].filter(Boolean).join(", ");
    this.ceilings = metric.ceiling && !options.reference ? this.#ceilings() : [];
  }

  #sampled(line) {
    const { series } = line;
    const values = series.quantity(this.metric);
    const [start, stop] = [series.indexAt(this.axis.first - 1) + 1, series.indexAt(this.axis.last) + 1];
    const pinned = series.changes.flatMap(({ previous, position }) => [
      series.indexAt(previous),
      series.indexAt(position),
    ]);
    const stripOf = (index) => this.axis.strip(series.positions[index], this.strips);
    const everyIndex = () => Array.from({ length: stop - start }, (_, offset) => start + offset);
    const kept = stop - start > this.strips ? thinned(values, start, stop, stripOf, pinned) : everyIndex();
    // Relative to zero there is nothing to draw.
    const divisor = this.options.reference ? this.options.reference(series, values) || NaN : 1;
    return { ...line, values, start, stop, kept, divisor };
  }

  // One for each machine, from the newest run at each commit.
  #ceilings() {
    const { level } = this.metric.ceiling;
    const name = [...new Set(this.lines.map((line) => ceilingOf(this.metric, line.series).name))].join(" or ");
    this.ceilingName = name;
    const ceilings = [...groupedBy(this.lines, (line) => line.series.sheet).values()]
      .map((lines) => {
        const { column } = ceilingOf(this.metric, lines[0].series);
        const points = lines.flatMap(({ series, kept }) =>
          kept.map((index) => [series.positions[index], level ?? series.number(column, index)]),
        );
        const known = points.filter(([, value]) => value > 0).sort(([first], [second]) => first - second);
        return onePerStrip(known, ([position]) => this.axis.strip(position, this.strips));
      })
      .filter((points) => points.length);
    if (!ceilings.length) return [];
    const newest = ceilings.map((points) => points.at(-1)[1]);
    const inSight = ceilings.filter((_, index) => this.most >= CEILING_IN_SIGHT * newest[index]);
    const levels = [...new Set(newest.map((value) => formatValue(value, this.metric.unit)))].join(", ");
    const note = level ? name : `${name} ${levels}`;
    this.ceilingNote = inSight.length ? [ceilingSwatch(), note] : `↑ ${note}, off the chart`;
    if (this.most > Math.max(...newest) && !this.metric.isPeer)
      this.ceilingNote = [this.ceilingNote, element("span", { title: ABOVE_CEILING }, ", which some points pass")];
    [this.least, this.most] = extent([this.least, this.most, ...inSight.flat().map(([, value]) => value)]);
    return inSight;
  }

  // Where a value of a line is drawn.
  y(value, divisor = 1) {
    const relative = value / divisor;
    if (!Number.isFinite(relative)) return null;
    if (!this.options.reference) return value / this.scale.factor;
    return this.isLog ? relative : 100 * (relative - 1);
  }

  figure() {
    const marks = new TrendMarks(this);
    const data = [
      ...this.lines.flatMap((line) => this.#band(line)),
      ...this.ceilings.map((points) => this.#ceilingTrace(points)),
      ...this.lines.flatMap((line) => this.#lineTraces(line)),
      ...marks.traces(),
      {
        name: "chosen",
        mode: "markers",
        x: [],
        y: [],
        marker: { symbol: "circle-open", size: 20, color: this.colours.text, line: { width: 2 } },
      },
    ];
    const canDrag = this.options.onZoom && hasMouse();
    const layout = plotLayout(this.colours, this.axis.layout(this.width), this.#verticalAxis(), {
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      shapes: marks.shapes(),
      dragmode: canDrag ? "zoom" : false,
    });
    layout.margin.r = 26;
    if (site.tags.some(({ position }) => this.axis.covers(position))) layout.margin.t = TAG_ROW_PIXELS;
    if (this.least > this.most) {
      layout.annotations = [
        { text: "No values at these commits", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 },
      ];
    }
    return { data, layout };
  }

  #verticalAxis() {
    if (this.least > this.most) return { range: [0, 1], visible: false };
    const isRelative = Boolean(this.options.reference);
    const [least, most] = isRelative ? extent([this.least, this.most, 1]) : [this.least, this.most];
    if (this.isLog) return logAxis(this.y(least), this.y(most), 0.12, isRelative ? "×" : "");
    const span = Math.max(most - least, LEAST_SPAN * Math.abs(most)) || 1;
    const [low, high] = [-0.64, 0.64].map((side) => least / 2 + most / 2 + side * span);
    const range = [this.y(least >= 0 && !isRelative ? Math.max(low, -0.06 * span) : low), this.y(high)];
    const relative = { ticksuffix: "%", tickformat: "+~g", zeroline: true, zerolinecolor: this.colours.muted };
    return {
      type: "linear",
      range,
      exponentformat: Math.abs(range[1]) > 1e7 ? "e" : "none",
      ...(isRelative && relative),
    };
  }

  // The trace's points are [line, index].
  pointTrace(points, more) {
    return {
      mode: "markers",
      x: points.map(([{ series }, index]) => this.axis.x(series.positions[index])),
      y: points.map(([{ values, divisor }, index]) => this.y(values[index], divisor)),
      explain: (place) =>
        this.options.reference
          ? pointTooltip(...points[place], this.metric, undefined, this.options.referenceName)
          : pointTooltip(...points[place], this.metric, this.scale),
      open: (place, event) => this.options.open(points[place][0].series, points[place][1], event),
      ...more,
    };
  }

  #lineTraces(line) {
    const colour = this.colours[`series-${line.colour}`];
    const { kept, values } = line;
    const isDense = kept.length * PIXELS_PER_MARKER > this.width;
    // A dense line keeps a few markers to be known by, and those of points between two gaps, which have no line.
    const stride = Math.ceil(kept.length / 8);
    const isAlone = (place) => !Number.isFinite(values[kept[place - 1]]) && !Number.isFinite(values[kept[place + 1]]);
    const marked = (_, place) => !isDense || (kept.length - 1 - place) % stride === 0 || isAlone(place);
    const trace = this.pointTrace(
      kept.map((index) => [line, index]),
      {
        name: plotText(line.label),
        mode: isDense ? "lines" : "lines+markers",
        line: { color: colour, width: isDense ? 1.2 : 1.7, dash: DASHES[line.dash] || "solid", simplify: false },
        marker: {
          color: isHollow(line) ? this.colours.card : colour,
          line: { color: colour, width: 1.1 },
          symbol: MARKERS[line.colour][0],
          size: 6,
        },
      },
    );
    const markers = this.pointTrace(
      kept.filter(marked).map((index) => [line, index]),
      { name: "markers", marker: trace.marker },
    );
    return isDense ? [trace, markers] : [trace];
  }

  // A rate is some work over the time, so the time's band turns into the rate's.
  #band({ series, values, divisor, colour }) {
    if (this.metric.key !== "value" && !this.metric.isRate) return [];
    const corners = series.bands
      .filter(([first, last]) => first <= this.axis.last && last >= this.axis.first)
      .flatMap(([first, last, ...edges]) => {
        const index = series.indexAt(last);
        const [low, high] = edges.map((edge) =>
          this.y(this.metric.isRate ? (values[index] * series.values[index]) / edge : edge, divisor),
        );
        const [left, right] = [this.axis.x(first), this.axis.x(last)];
        return low === null
          ? []
          : [
              [left, low],
              [right, low],
              [right, high],
              [left, high],
              [null, null],
            ];
      });
    // Broad bands lie on each other, and together would hide the lines.
    const isBroad = series.bands.some(([, , low, high]) => high > BROAD_BAND * low);
    const opacity = isBroad ? 0.18 / this.lines.length : this.lines.length < CROWDED_LINES ? 0.18 : 0.1;
    const fillcolor = translucent(this.colours[`series-${colour}`], opacity);
    return corners.length
      ? [
          {
            name: "noise",
            mode: "none",
            fill: "toself",
            fillcolor,
            x: corners.map(([x]) => x),
            y: corners.map(([, y]) => y),
          },
        ]
      : [];
  }

  #ceilingTrace(points) {
    const [from, to] = this.axis.range.map((place) => this.axis.coordinate(place));
    const levels = [points[0], ...points, points.at(-1)].map(([, value]) => this.y(value));
    const x = [from, ...points.map(([position]) => this.axis.x(position)), to];
    return { name: this.ceilingName, mode: "lines", x, y: levels, line: ceilingLine(this.colours.text) };
  }

  markChosen(node) {
    const chosen = this.options.chosen?.();
    const line =
      chosen &&
      this.axis.covers(chosen.series.positions[chosen.index]) &&
      this.lines.find(({ series }) => series === chosen.series);
    const { x, y } = this.pointTrace(line ? [[line, chosen.index]] : []);
    if (x.length || node.data.at(-1).x.length) Plotly.restyle(node, { x: [x], y: [y] }, node.data.length - 1);
  }
}

function pointTooltip({ series, label, values, divisor, colour, dash }, index, metric, scale, referenceName) {
  const commit = series.commit(index);
  const previous = series.resultAt(commit.position - 1, values);
  const outcome = Number.isFinite(series.values[index])
    ? [
        element("strong", {}, formatValue(values[index], metric.unit, scale)),
        previous >= 0 &&
          ` ${formatChange(ratioOf(values[index], values[previous]))} from ${series.commit(previous).short}`,
        referenceName && `, ${formatChange(ratioOf(values[index], divisor))} from ${referenceName}`,
      ]
    : [
        element("strong", {}, series.text("status", index)),
        " ",
        (series.text("reason", index) ?? "").split("\n")[0].slice(0, 160),
      ];
  const changes = series.changes.filter(({ position }) => position === commit.position);
  const disturbance = series.text("disturbance", index);
  return [
    element("p", {}, element("span", { class: "hash" }, commit.short), " ", commit.subject),
    element("p", {}, outcome),
    label && element("p", { class: "muted" }, swatch({ colour, dash }), label),
    metric.note && element("p", { class: "muted" }, metric.note(series, index)),
    changes.length > 0 && element("p", {}, changes.map(alertPill)),
    disturbance && element("p", {}, pill("doubt", "in doubt"), " ", disturbance),
    aside(formatTime(commit.date)),
  ];
}
