// The first page: is anything slower? It draws from the catalog alone.
"use strict";

const STATUS_SIGNS = { bad: "!", doubt: "?", good: "✓", none: "–" };
const FAILING_AT_FIRST = 5;

async function overviewPage(view) {
  if (!site.tracks.length) return { title: "Overview", content: [statusHeader(), emptyStore()] };
  const track = view.has("everywhere") ? null : findTrack(site.tracks, view.get("machine"), view.get("env"));
  const content = [
    statusHeader(),
    element(
      "div",
      { class: "overview" },
      element("div", {}, openAlerts(), await operatorsSection(track)),
      element("div", {}, machinesSection(track), failingSection(view)),
    ),
  ];
  return { title: "Overview", content };
}

function silenceOf(track) {
  return track.reportedAt === null ? 0 : Date.now() / 1000 - track.reportedAt;
}

function isOverdue(track) {
  return silenceOf(track) > track.staleAfter;
}

function isStale(track) {
  return isOverdue(track) && track.mayHaveWork;
}

// A site that is no longer rebuilt knows of no later commit, so it cannot tell a quiet project from a dead machine.
function idleText() {
  const age = formatAge(Math.min(...site.tracks.map(silenceOf)));
  return `The newest result came ${age}. No commit was waiting when this site was built.`;
}

function statusHeader() {
  const { tone, headline } = site.status;
  const newest = site.tracks[0]?.newest;
  const stale = site.tracks.filter(isStale);
  const silent =
    stale.length === 1
      ? `${stale[0].name} last reported ${formatAge(silenceOf(stale[0]))}`
      : `${stale.length} of ${site.tracks.length} machines have stopped reporting`;
  return element(
    "header",
    { class: `status ${tone}` },
    element("span", { class: "sign", "aria-hidden": "true" }, STATUS_SIGNS[tone]),
    element(
      "div",
      {},
      element("h1", {}, headline),
      newest &&
        element(
          "p",
          {},
          muted("As of "),
          commitLink(newest),
          " ",
          newest.subject,
          muted(newest.date !== null && ` · ${formatTime(newest.date)}`),
        ),
      tone !== "bad" && tone !== "none" && site.leastChanges && element("p", {}, muted(sensitivityText())),
      stale.length > 0 && element("p", {}, pill("doubt", "stale"), ` ${silent}.`),
      newest && !stale.length && site.tracks.every(isOverdue) && element("p", {}, muted(idleText())),
      site.options !== "" && element("p", {}, muted("Built with "), element("code", {}, site.options)),
      !site.isComplete &&
        element(
          "p",
          {},
          pill("doubt", "incomplete"),
          " Some files could not be read. The log of this build names them.",
        ),
    ),
  );
}

// Rounded up, since a change just under the share is not seen.
function formatShare(share) {
  return `${WHOLE.format(Math.max(Math.ceil(100 * share - 1e-6), 1))}%`;
}

function sensitivityText() {
  const [most, all] = site.leastChanges.map(formatShare);
  const sizes = most === all ? all : `${most} in most cases, and of ${all} in all`;
  return `At a single commit, this history can see a change of ${sizes}.`;
}

function emptyStore() {
  return element(
    "div",
    { class: "card padded commands" },
    element("p", {}, "Measure the newest commits:"),
    commandBlock("perf-history run"),
    element("p", {}, "Or read results that you already have:"),
    commandBlock("perf-history import results/"),
    element("p", {}, "Then build this site again:"),
    commandBlock("perf-history report"),
  );
}

function openAlerts() {
  const rest = site.activeCount - site.alerts.length;
  const link =
    site.alertCount > 0 &&
    element("a", { href: "#alerts" }, rest ? `${WHOLE.format(rest)} more open or unconfirmed →` : "All alerts →");
  return section(
    "alerts",
    "Open alerts",
    link,
    site.alerts.length ? alertList(site.alerts) : element("p", { class: "card padded muted" }, "None."),
  );
}

function machinesSection(chosen) {
  const entries = site.tracks.map((track) =>
    element(
      "li",
      {},
      viewLink(
        { machine: track.machine, env: track.env, everywhere: null },
        { "aria-current": site.tracks.length > 1 && track === chosen && "true", "data-focus": `track ${track.name}` },
        element("strong", {}, track.machine, " ", muted(track.env)),
        element(
          "span",
          { title: formatTime(track.reportedAt) },
          isStale(track) && [pill("doubt", "stale"), " "],
          track.reportedAt === null ? "No date recorded" : `Reported ${formatAge(silenceOf(track))}`,
        ),
        aside(
          joined([
            counted(track.series, "series"),
            counted(track.commits, "commit"),
            track.behind > 0 && `${WHOLE.format(track.behind)} behind`,
          ]),
        ),
      ),
    ),
  );
  return section("machines", "Machines", null, element("ul", { class: "card list" }, entries));
}

function failingSection(view) {
  const shown = view.has("failing.all") ? site.failing : site.failing.slice(0, FAILING_AT_FIRST);
  const entries = shown.map(({ sheet: number, key, label, status, reason, acceptedBecause, commit }) => {
    const sheet = site.sheets[number];
    return element(
      "li",
      {},
      element(
        "a",
        { href: sheetAddress(sheet, { case: key, commit: commit.hash }) },
        element("strong", {}, breakable(operatorName(sheet.benchmark))),
        label && element("span", {}, describeLabel(label)),
        element("span", {}, pill(acceptedBecause ? "settled" : "bad", `✕ ${status}`), " ", reason),
        acceptedBecause && element("span", {}, `Accepted: ${acceptedBecause}`),
        aside(joined([sheet.track.name, commit.short])),
      ),
    );
  });
  const more =
    shown.length < site.failing.length
      ? viewLink({ "failing.all": "1" }, { class: "more" }, `Show ${site.failing.length - shown.length} more`)
      : site.failingCount > shown.length &&
        element(
          "p",
          { class: "more muted" },
          `And ${WHOLE.format(site.failingCount - shown.length)} more, on their operators' pages.`,
        );
  const body = entries.length
    ? card(element("ul", { class: "list" }, entries), more)
    : element("p", { class: "card padded muted" }, "None.");
  return section("failing", "Failing cases", site.failingCount > 0 && muted(WHOLE.format(site.failingCount)), body);
}
