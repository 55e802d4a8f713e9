// Latency against the work of each shape, with the fixed cost and the marginal rate of the line through them.
"use strict";

const WORKS = [
  {
    column: "bytes_moved",
    unit: "bytes",
    name: "bytes",
    rate: BANDWIDTH,
    rateName: "Marginal bandwidth",
    factor: 1e-9,
  },
  { column: "flops", unit: "FLOP", name: "FLOPs", rate: COMPUTE, rateName: "Marginal compute", factor: 1e-12 },
];
const FEWEST_SIZES = 3;
const LEAST_SIZE_RATIO = 1.5;
const LEAST_GROWTH = 0.2;
const POOR_FIT = 0.2;
// If the best case stays under this share of the marginal rate, that rate is an extrapolation.
const NEAR_THE_RATE = 0.8;
const CURVE_POINTS = 60;

// seconds = fixed + work * slope. The slope is that of least squares, which the large shapes set; the fixed cost is
// what the smallest third take beyond it. One fit of relative errors would let the middle shapes, which the cache
// helps, claim more bandwidth than the card has. Null where the points do not determine such a line.
function fitLine(points) {
  const [least, most] = extent(points.map(({ work }) => work));
  if (new Set(points.map(({ work }) => work)).size < FEWEST_SIZES || most < LEAST_SIZE_RATIO * least) return null;
  const mean = (term, among = points) => among.reduce((sum, point) => sum + term(point), 0) / among.length;
  const [meanWork, meanSeconds] = [mean(({ work }) => work), mean(({ seconds }) => seconds)];
  let slope =
    mean(({ work, seconds }) => (work - meanWork) * (seconds - meanSeconds)) /
    mean(({ work }) => (work - meanWork) ** 2);
  const smallest = [...points]
    .sort((first, second) => first.work - second.work)
    .slice(0, Math.floor(points.length / 3));
  let fixed = mean(({ work, seconds }) => seconds - slope * work, smallest);
  // No call costs less than nothing: the line is then the best one through the origin.
  if (fixed < 0) [fixed, slope] = [0, mean(({ work, seconds }) => work * seconds) / mean(({ work }) => work ** 2)];
  const misfit = Math.sqrt(mean(({ work, seconds }) => ((fixed + slope * work) / seconds - 1) ** 2));
  // Where the work adds next to nothing to the time, the slope is noise.
  return slope * (most - least) > LEAST_GROWTH * meanSeconds ? { fixed, slope, misfit } : null;
}

// `results` are { series, index } with a value. Null if none of them declares this work.
function scalingCard(results, work, tracks, open) {
  const machines = tracks
    .map((track, number) => {
      const points = results
        .filter(({ series }) => series.sheet.track === track)
        .map(({ series, index }) => ({
          series,
          index,
          work: series.number(work.column, index),
          seconds: series.values[index],
        }))
        .filter((point) => point.work > 0);
      const ceiling = points
        .map(({ series, index }) => series.number(ceilingOf(work.rate, series).column, index))
        .findLast((value) => value > 0);
      return { track, points, ceiling, fit: fitLine(points), colour: number % MARKERS.length, dash: 0 };
    })
    .filter(({ points }) => points.length);
  if (!machines.length) return null;
  const points = machines.flatMap((machine) => machine.points);
  const scales = {
    x: scaleFor(
      work.unit,
      points.map((point) => point.work),
    ),
    y: scaleFor(
      "seconds",
      points.map((point) => point.seconds),
    ),
  };
  const title = `Latency against ${work.name}`;
  const ceilingName = ceilingOf(work.rate, points[0].series).name;
  const note = machines.some(({ ceiling }) => ceiling) && aside(ceilingSwatch(), `at the ${ceilingName}`);
  return element(
    "div",
    { class: "card scaling", "data-work": work.name },
    element("h3", {}, title, note),
    plot(title, (_, colours) => scalingFigure(machines, work, scales, colours, open)),
    machines.map((machine) => [
      machines.length > 1 &&
        element("p", { class: "legend" }, element("span", {}, swatch(machine), machine.track.name)),
      fitReadout(machine, work),
    ]),
  );
}

function fitReadout({ fit, ceiling, points }, work) {
  if (!fit)
    return hint(
      `No line is fitted: that takes ${FEWEST_SIZES} different sizes, and a latency that clearly grows with them.`,
    );
  const rate = work.factor / fit.slope;
  const best = work.factor * extent(points.map((point) => point.work / point.seconds))[1];
  return element(
    "div",
    { class: "readout" },
    tile("Fixed cost", fit.fixed ? formatValue(fit.fixed, "seconds") : "none seen", "for each call"),
    tile(
      work.rateName,
      formatValue(rate, work.rate.unit),
      ceiling && `${formatValue((100 * rate) / ceiling, "%")} of the ${ceilingOf(work.rate, points[0].series).name}`,
      ceiling && rate > ceiling && [" ", element("span", { title: ABOVE_CEILING }, pill("doubt", "above the ceiling"))],
      best < NEAR_THE_RATE * rate && [" ", pill("doubt", "no case comes near it")],
    ),
    tile(
      "Misfit",
      formatValue(100 * fit.misfit, "%"),
      fit.misfit > POOR_FIT ? pill("doubt", "a line fits poorly") : "root mean square",
    ),
  );
}

function scalingFigure(machines, work, scales, colours, open) {
  const points = machines.flatMap((machine) => machine.points);
  const [least, most] = extent(points.map((point) => point.work));
  const sizes = Array.from(
    { length: CURVE_POINTS + 1 },
    (_, step) => (least / 2) * ((4 * most) / least) ** (step / CURVE_POINTS),
  );
  const curve = (name, secondsOf, line) => ({
    name,
    mode: "lines",
    line,
    x: sizes.map((size) => size / scales.x.factor),
    y: sizes.map((size) => secondsOf(size) / scales.y.factor),
  });
  const data = machines.flatMap(({ points: own, fit, ceiling, colour }) => {
    const color = colours[`series-${colour}`];
    const explain = (place) => [
      element("p", {}, describeParams(own[place].series.params)),
      element(
        "p",
        {},
        element("strong", {}, formatValue(own[place].seconds, "seconds")),
        ` for ${formatValue(own[place].work, work.unit)}`,
      ),
      aside(`at ${own[place].series.commit(own[place].index).short}`),
    ];
    return [
      ceiling &&
        curve(
          "ceiling",
          (size) => (size * work.factor) / ceiling,
          ceilingLine(machines.length > 1 ? color : colours.text),
        ),
      fit && curve("fit", (size) => fit.fixed + fit.slope * size, { color, width: 1.3 }),
      {
        name: "cases",
        mode: "markers",
        explain,
        open: (place, event) => open(own[place].series, own[place].index, event),
        x: own.map((point) => point.work / scales.x.factor),
        y: own.map((point) => point.seconds / scales.y.factor),
        marker: { color, symbol: MARKERS[colour][0], size: 8, line: { width: 1, color: colours.card } },
      },
    ].filter(Boolean);
  });
  const axis = (key, scale, name) => ({
    ...logAxis(...extent(points.map((point) => point[key] / scale.factor)), 0.08),
    fixedrange: true,
    title: { text: `${name} (${scale.name})`, standoff: 6 },
  });
  return { data, layout: plotLayout(colours, axis("work", scales.x, work.name), axis("seconds", scales.y, "latency")) };
}
