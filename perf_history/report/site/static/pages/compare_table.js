// The cases of two commits side by side.
"use strict";

const SETUP_DIFFERENCES = {
  kernel_hash: "kernel",
  benchmark_version: "benchmark",
  workload_version: "workload",
  method: "timing method",
  toolchain: "toolchain",
};
const MOST_OPERATOR_TILES = 12;

function comparedRows({ cases, changes }, sides, before, after) {
  const [from, to] = extent([sides.base.commit.position, sides.head.commit.position]);
  const isOneHistory =
    sides.base.track === sides.head.track && !sides.base.commit.offBranch && !sides.head.commit.offBranch;
  const between = changes.filter(
    ({ track, position }) => isOneHistory && track === sides.head.track.number && position > from && position <= to,
  );
  const changesOf = groupedBy(between, (change) => change.case);
  const sheets = new Map(
    site.sheets.map((sheet) => [JSON.stringify([sheet.track.name, sheet.benchmark, sheet.unit]), sheet]),
  );
  return [...new Set([...after.keys(), ...before.keys()])]
    .map((number) => {
      const [base, head] = likeForLike(before.get(number), after.get(number));
      const { benchmark, unit } = cases[number];
      const differs = ([column]) => base?.[column] >= 0 && head?.[column] >= 0 && base[column] !== head[column];
      const side = head && !sides.head.commit.offBranch ? sides.head : sides.base;
      // As in `compare`, the head's timing method sets the smallest change, or the base's if the head names none.
      const { minDeltas } = (head?.method >= 0 ? sides.head : sides.base).track;
      const sheet = sheets.get(JSON.stringify([side.track.name, benchmark, unit]));
      return {
        ...cases[number],
        base,
        head,
        ratio: ratioOf(head?.value, base?.value),
        ...limitsBetween({ ...cases[number], minDelta: minDeltas[number] ?? 0 }, base?.value, head?.value),
        address: sheet && (() => sheetAddress(sheet, { case: cases[number].key, commit: side.commit.hash })),
        differences: Object.entries(SETUP_DIFFERENCES)
          .filter(differs)
          .filter(([column]) => column !== "kernel_hash" || base[column] % 2 === head[column] % 2)
          .map(([, name]) => name),
        isDisturbed: Boolean(base?.isDisturbed || head?.isDisturbed),
        changes: changesOf.get(number) ?? [],
        isBackwards: sides.head.commit.position < sides.base.commit.position,
      };
    })
    .filter(({ base, head }) => [base, head].some((side) => side && side.status !== "skipped"));
}

function operatorTiles(rows) {
  const operators = [
    ...groupedBy(
      rows.filter((row) => row.ratio > 0),
      (row) => `${row.benchmark} ${row.unit}`,
    ).values(),
  ];
  if (operators.length > MOST_OPERATOR_TILES || operators.every((own) => own.length === 1)) return null;
  return element(
    "div",
    { class: "tiles" },
    operators.map((own) => {
      const ratios = own.map((row) => row.ratio);
      const range = own.length > 1 && `${extent(ratios).map(formatChange).join(" to ")} in `;
      return card(
        tile(
          breakable(operatorName(own[0].benchmark)),
          changeFigure(geometricMean(ratios), meanTone(own)),
          range,
          counted(own.length, "case"),
        ),
      );
    }),
  );
}

// The head is the older commit, so the alert's own sign and colour would be the opposite of the ratio's.
function laterAlertPill({ alert, direction }) {
  const event = { failed: "failed", missing: "vanished" }[direction] ?? `got ${direction}`;
  return element("a", { class: "pill settled", href: alertAddress(alert) }, `before it ${event}`);
}

function compareColumns(rows) {
  const isFailing = (side) => side?.status === "failed" || side?.status === "wrong";
  const benchmarks = groupedBy(rows, (row) => `${row.benchmark} ${row.unit}`);
  const scales = new Map(
    [...benchmarks].map(([key, own]) => [
      key,
      scaleFor(
        own[0].unit,
        own.map((row) => (row.base ?? row.head).value),
      ),
    ]),
  );
  const value = (key, title) => ({
    key,
    title,
    isNumber: true,
    sortBy: (row) => row[key]?.value,
    cell: ({ [key]: side, benchmark, unit }) => {
      if (side?.status === "ok") return formatValue(side.value, unit, scales.get(`${benchmark} ${unit}`));
      return isFailing(side) ? pill("bad", `✕ ${side.status}`) : muted(side?.status ?? "not measured");
    },
  });
  // A case that no longer works is worse than any ratio.
  const hasStopped = ({ base, head, changes }) =>
    isFailing(head)
      ? !isFailing(base)
      : base?.status === "ok" && head?.status !== "ok" && changes.some(({ direction }) => direction === "missing");
  const badness = (row) => (hasStopped(row) ? Number.MAX_VALUE : worsening(row.ratio, row.higherIsBetter));
  const notes = (row) => joined([row.differences.join(", "), row.isDisturbed && pill("doubt", "in doubt")], " ");
  return [
    {
      key: "name",
      title: "Case",
      sortBy: (row) => `${operatorName(row.benchmark)} ${row.label}`,
      cell: (row) => [
        element(
          row.address ? "a" : "span",
          { href: row.address?.(), title: row.benchmark },
          breakable(operatorName(row.benchmark)),
        ),
        aside(describeLabel(row.label)),
      ],
    },
    value("base", "Base"),
    value("head", "Head"),
    {
      key: "change",
      title: "Change",
      isNumber: true,
      sortBy: badness,
      cell: (row) => barAndFigure(row.ratio, row),
    },
    rows.some((row) => notes(row).length) && {
      key: "differs",
      title: "What differs",
      sortBy: (row) => row.differences.join() || null,
      cell: notes,
    },
    rows.some((row) => row.changes.length) && {
      key: "between",
      title: "Alerts in between",
      sortBy: (row) => row.changes[0]?.direction,
      cell: (row) => joined(row.changes.slice(0, 3).map(row.isBackwards ? laterAlertPill : alertPill), " "),
    },
  ];
}

function* comparedCsv(rows, { base, head }) {
  const sideColumns = (name) => [`${name}_commit`, `${name}_machine`, `${name}_status`, `${name}_value`];
  // The page holds seven digits of each value.
  const short = (number) => Number(number?.toPrecision(7));
  const sideCells = ({ commit, track }, result) => [commit.hash, track.name, result?.status, short(result?.value)];
  yield ["benchmark", "params", "unit", ...sideColumns("base"), ...sideColumns("head"), "ratio"];
  for (const row of rows)
    yield [
      row.benchmark,
      row.key,
      row.unit,
      ...sideCells(base, row.base),
      ...sideCells(head, row.head),
      short(row.ratio),
    ];
}
