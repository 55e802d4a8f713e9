// Any two measured commits, case by case. These are ratios; verdicts are for `perf-history compare` to give.
"use strict";

const COMPARE_TITLE = "Compare two commits";

function loadCompareIndex() {
  return load("compare", (index) => {
    const tracks = index.tracks.map((track, number) => {
      const blockOf = new Map(
        track.blocks.flatMap(({ name, positions }) => Array.from(unpack(positions), (position) => [position, name])),
      );
      return { ...track, number, name: trackName(track), blockOf, positions: [...blockOf.keys()] };
    });
    const rank = ({ name }) => site.tracks.findIndex((track) => track.name === name) + 1 || Infinity;
    return {
      tracks: tracks.sort((first, second) => rank(first) - rank(second)),
      cases: records(index.cases),
      changes: records(index.changes),
    };
  });
}

// What a machine measured at a commit, by the number of the case.
async function loadSide({ track, commit }) {
  const block = await load(track.blockOf.get(commit.position), ({ readings, ...columns }) => ({
    readings,
    statuses: columns.status.names,
    columns: Object.entries(columns).map(([name, packed]) => [name, unpack(packed)]),
  }));
  const positions = new Map(block.columns).get("position");
  const results = new Map();
  for (let index = countUpTo(positions, commit.position - 1); positions[index] === commit.position; index++) {
    const result = Object.fromEntries(block.columns.map(([name, column]) => [name, column[index]]));
    const [status, isDisturbed] = [block.statuses[result.status], result.disturbance >= 0];
    results.set(result.case, { ...result, status, isDisturbed, readings: block.readings[index] });
  }
  return results;
}

// By default the newest commit of the branch, against the one before it or against the same one on another machine.
function readSides(view, tracks) {
  const headTrack = findTrack(tracks, view.get("machine"), view.get("env"));
  const baseTrack = view.has("base.machine")
    ? findTrack(tracks, view.get("base.machine"), view.get("base.env"))
    : headTrack;
  const newest = (track, upTo) => {
    const position = track.positions.findLast((one) => one <= upTo && !site.commits.get(one).offBranch);
    return site.commits.get(position ?? track.positions[0]);
  };
  const head = findCommit(view.get("head")) ?? newest(headTrack, Infinity);
  const base = findCommit(view.get("base")) ?? newest(baseTrack, head.position - (baseTrack === headTrack ? 1 : 0));
  return { base: { track: baseTrack, commit: base }, head: { track: headTrack, commit: head } };
}

async function comparePage(view) {
  const [index] = await Promise.all([loadCompareIndex(), loadCommits()]);
  if (!index.tracks.length)
    return { title: "Compare", content: [pageHeader(COMPARE_TITLE, "No commit has been measured yet."), emptyStore()] };
  const sides = readSides(view, index.tracks);
  const top = [
    pageHeader(COMPARE_TITLE, "Every case of both, with the ratio of its stored values."),
    sidePickers(sides, index.tracks),
  ];
  const unmeasured = Object.values(sides).find(({ track, commit }) => !track.blockOf.has(commit.position));
  if (unmeasured) {
    return {
      title: "Compare",
      content: [
        top,
        element(
          "p",
          { class: "notice doubt" },
          `${unmeasured.track.name} has not measured ${unmeasured.commit.short}.`,
        ),
      ],
    };
  }
  const rows = comparedRows(index, sides, ...(await Promise.all([loadSide(sides.base), loadSide(sides.head)])));
  const results = element("div");
  let table;
  const search = await searchBox("Search operators and shapes", (matches) => {
    const matching = rows.filter((row) => matches(`${row.benchmark} ${row.label}`));
    table = sortableTable(compareColumns(rows), matching, { order: "-change" });
    setContent(results, operatorTiles(matching), table);
  });
  const tools = element(
    "div",
    { class: "tools" },
    search,
    csvButton("compare", () => comparedCsv(table.sorted, sides)),
  );
  return {
    title: `${sides.head.commit.short} against ${sides.base.commit.short}`,
    content: [top, ratiosNotice(sides), section("cases", counted(rows.length, "case"), tools, results)],
  };
}

function sidePickers({ base, head }, tracks) {
  const machineMenu = (title, chosen, changesFor) =>
    tracks.length > 1 &&
    menu(
      title,
      tracks.map((track) => ({ label: track.name, changes: changesFor(track), isChosen: track === chosen })),
    );
  const kept = (track, { commit }) => (track.blockOf.has(commit.position) ? commit.hash : null);
  const baseSettings = (track, headTrack) => ({
    "base.machine": track === headTrack ? null : track.machine,
    "base.env": track === headTrack ? null : track.env,
  });
  const picker = (name, title, { track, commit }, machines) => {
    const positions = track.blockOf.has(commit.position) ? track.positions : [...track.positions, commit.position];
    return element(
      "div",
      { class: "card padded side" },
      menu(title, commitChoices(name, positions, commit)),
      machines,
      element(
        "p",
        {},
        commitLink(commit),
        " ",
        commit.subject,
        aside(joined([formatTime(commit.date), track.name, commit.offBranch && "off the branch"])),
      ),
    );
  };
  const swapped = {
    base: head.commit.hash,
    head: base.commit.hash,
    machine: base.track.machine,
    env: base.track.env,
    ...baseSettings(head.track, base.track),
  };
  // While both sides are on one machine, the head's menu moves them both.
  const moveHead = (track) => ({
    machine: track.machine,
    env: track.env,
    head: kept(track, head),
    ...(base.track === head.track && { base: kept(track, base) }),
  });
  return element(
    "div",
    { class: "sides" },
    picker(
      "base",
      "Base",
      base,
      machineMenu("Base machine", base.track, (track) => ({
        ...baseSettings(track, head.track),
        base: kept(track, head) && track !== head.track ? head.commit.hash : null,
      })),
    ),
    viewLink(swapped, { class: "button", "data-focus": "swap" }, "⇄ Swap"),
    picker("head", "Head", head, machineMenu("Head machine", head.track, moveHead)),
  );
}

function ratiosNotice({ base, head }) {
  if (base.track === head.track && base.commit === head.commit)
    return element("p", { class: "notice doubt" }, "Both sides are the same results.");
  const tracks = [...new Set([base.track, head.track])];
  const machines = [...new Set(tracks.map((track) => track.machine))].flatMap((machine) => ["--machine", machine]);
  const envs = [...new Set(tracks.map((track) => track.env))];
  const env = envs.some(Boolean) ? envs.flatMap((one) => ["--env", one]) : [];
  const name = ({ hash, short }) => (short === hash ? hash : hash.slice(0, 12));
  return element(
    "div",
    { class: "notice commands", id: "ratios-only" },
    element(
      "p",
      {},
      element("strong", {}, "Ratios only, not verdicts. "),
      "A ratio of two values does not say whether the difference is noise.",
      " This command judges that:",
    ),
    commandBlock(
      shellWords("perf-history", "compare", name(base.commit), name(head.commit), machines, env, site.commandArguments),
    ),
  );
}
