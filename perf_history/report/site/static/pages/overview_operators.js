// The first page's table, with a row for each operator.
"use strict";

async function operatorsSection(track) {
  const rank = (sheet) => (sheet.retired ? 2 : sheet.attention || sheet.failing || sheet.absence?.cases ? 0 : 1);
  const sheets = site.sheets
    .filter((sheet) => !track || sheet.track === track)
    .sort((first, second) => rank(first) - rank(second));
  const results = element("div");
  let table;
  const show = (matches) => {
    const matching = sheets.filter((sheet) =>
      matches(`${sheet.benchmark} ${track ? "" : sheet.track.name}`, () => ({
        cases: site.searchIndex.shapes[sheet.number],
      })),
    );
    table = sortableTable(operatorColumns(sheets, !track), matching);
    setContent(results, table);
  };
  const search = await searchBox("Search operators and shapes", show, loadSearchIndex);
  const machines =
    site.tracks.length > 1 &&
    menu("Machine", [
      ...site.tracks.map((one) => ({
        label: one.name,
        changes: { machine: one.machine, env: one.env, everywhere: null },
        isChosen: one === track,
      })),
      { label: "All machines", changes: { machine: null, env: null, everywhere: "1" }, isChosen: !track },
    ]);
  return section(
    "operators",
    "Operators",
    element(
      "div",
      { class: "tools" },
      search,
      machines,
      csvButton("operators", () => operatorRows(table.sorted)),
    ),
    results,
    hint(
      `Each row is the geometric mean of an operator's cases, `,
      `over its last ${site.recentCommits} measured commits or as many as it has.`,
      sheets.some((sheet) => sheet.ceiling) && " The share of the ceiling is that of its largest case.",
    ),
  );
}

function absenceNote({ since, missed, cases, isWhole }) {
  const words = `${isWhole ? "Not" : `${counted(cases, "case")} not`} reported since ${since}, ${counted(missed, "commit")} ago`;
  return aside(cases > 0 && [pill("doubt", "in doubt"), " "], words);
}

function operatorColumns(sheets, showsMachine) {
  const name = (sheet) => [
    element("a", { href: sheetAddress(sheet), title: sheet.benchmark }, breakable(operatorName(sheet.benchmark))),
    " ",
    sheet.attention > 0 && pill("bad", `▲ ${counted(sheet.attention, "alert")}`),
    " ",
    sheet.failing > 0 && pill(sheet.failing > sheet.acceptedFailing ? "bad" : "settled", `✕ ${sheet.failing} failing`),
    sheet.absence && absenceNote(sheet.absence),
    aside(
      joined([
        sheet.cases > 1 && counted(sheet.cases, "case"),
        showsMachine && sheet.track.name,
        sheet.retired > 0 && "no longer measured",
        sheet.benchmark !== operatorName(sheet.benchmark) &&
          breakable(
            abridged(sheet.benchmark.slice(0, sheet.benchmark.lastIndexOf(operatorName(sheet.benchmark)) - 1), 60),
          ),
      ]),
    ),
  ];
  const latest = ({ latest: value, range, unit }) => {
    const scale = scaleFor(unit, [value]);
    return [
      formatValue(value, unit, scale),
      range && aside(range.map((end) => formatNumber(end / scale.factor, 3)).join(" to ")),
    ];
  };
  const ceiling = ({ ceiling: [share, limit, label], hasPeak }) =>
    element(
      "span",
      { title: `At the largest case: ${label}` },
      meter(100 * share),
      element("span", {}, formatValue(100 * share, "%")),
      aside(limit === "matrix" ? "of the matrix rate" : `of the ${(hasPeak ? PEAK : BANDWIDTH.ceiling).name}`),
      share > 1 && element("span", { title: ABOVE_CEILING }, aside("above the ceiling")),
    );
  return [
    { key: "name", title: "Operator", cell: name, sortBy: (sheet) => operatorName(sheet.benchmark) },
    {
      key: "trend",
      title: "Trend",
      cell: (sheet) => sheet.spark && sparkline(sheet.spark, `Change of ${formatChange(sheet.change)}`),
    },
    {
      key: "latest",
      title: sheets.every((sheet) => sheet.unit === "seconds") ? "Latency" : "Latest value",
      isNumber: true,
      cell: latest,
      sortBy: (sheet) => sheet.latest,
    },
    sheets.some((sheet) => sheet.ceiling) && {
      key: "ceiling",
      title: "Share of ceiling",
      isNumber: true,
      help: "The share that the largest case reaches of the tighter of its two ceilings",
      cell: (sheet) => (sheet.ceiling ? ceiling(sheet) : NOTHING),
      sortBy: (sheet) => sheet.ceiling?.[0],
    },
    {
      key: "change",
      title: `Change in ${site.recentCommits} commits`,
      isNumber: true,
      help: "The change over the last measured commits",
      cell: (sheet) => [
        changeFigure(sheet.change, sheet.changeTone),
        sheet.worst !== null && aside("worst ", changeFigure(sheet.worst, sheet.worstTone)),
        sheet.noise && !sheet.attention && aside(`noise hides ${formatShare(sheet.noise)}`),
      ],
      sortBy: (sheet) => worsening(sheet.change, sheet.higherIsBetter),
    },
  ];
}

function* operatorRows(sheets) {
  yield [
    "machine",
    "env",
    "benchmark",
    "cases",
    "latest",
    "unit",
    "share_of_ceiling",
    "limit",
    "recent_ratio",
    "worst_recent_ratio",
    "alerts",
    "failing",
    "share_of_peak",
  ];
  for (const sheet of sheets) {
    const { track, benchmark, cases, latest, unit, copyCeiling, change, worst, attention, failing } = sheet;
    yield [
      track.machine,
      track.env,
      benchmark,
      cases,
      latest,
      unit,
      copyCeiling?.[0],
      copyCeiling?.[1],
      change,
      worst,
      attention,
      failing,
      sheet.hasPeak && sheet.ceiling?.[1] === "copy" ? sheet.ceiling[0] : undefined,
    ];
  }
}
