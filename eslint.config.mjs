import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

import js from "@eslint/js";
import { defineConfig, globalIgnores, includeIgnoreFile } from "eslint/config";
import { parse } from "espree";
import globals from "globals";

const SITE = "perf_history/report/site/static";
// Older than the linter, and left as they are. This list never grows.
const EXEMPT = `
  main.js
  base/address.js base/controls.js base/csv.js base/data.js base/dom.js base/format.js base/marks.js base/metrics.js
  base/series.js base/table.js base/unpacking.js
  charts/axis.js charts/heat_map.js charts/lines.js charts/plot.js charts/scaling.js charts/sparkline.js
  charts/thinning.js charts/trend.js charts/trend_marks.js
  pages/alert.js pages/alert_cases.js pages/alert_diff.js pages/alerts.js pages/compare.js pages/compare_table.js
  pages/operator.js pages/operator_cases.js pages/operator_controls.js pages/operator_shapes.js pages/operator_view.js
  pages/overview.js pages/overview_operators.js pages/point.js
`;

// The site's scripts are joined into one, so each may use the top-level names of the others, and may not take them.
const scripts = readdirSync(join(import.meta.dirname, SITE), { recursive: true })
  .filter((name) => name.endsWith(".js"))
  .map((name) => `${SITE}/${name}`);
const declared = new Map(scripts.map((script) => [script, topLevelNames(script)]));

function topLevelNames(script) {
  const { body } = parse(readFileSync(join(import.meta.dirname, script), "utf8"), { ecmaVersion: "latest" });
  return body.flatMap((statement) =>
    (statement.declarations ?? [statement])
      .flatMap(({ id }) => namesIn(id))
      .map((name) => [name, ["let", "var"].includes(statement.kind) ? "writable" : "readonly"]),
  );
}

function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  return (pattern.elements ?? pattern.properties ?? [pattern.value ?? pattern.left ?? pattern.argument]).flatMap(
    namesIn,
  );
}

function namesOfOthers(script) {
  return Object.fromEntries(scripts.filter((other) => other !== script).flatMap((other) => declared.get(other)));
}

export default defineConfig([
  includeIgnoreFile(join(import.meta.dirname, ".gitignore")),
  globalIgnores(["**/.*/", ...EXEMPT.match(/\S+/g).map((name) => `${SITE}/${name}`)]),
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-eval": "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  ...scripts.map((script) => ({
    files: [script],
    // 2024 is the year of the oldest browsers that the site supports.
    languageOptions: {
      ecmaVersion: 2024,
      sourceType: "script",
      globals: { Plotly: "readonly", ...namesOfOthers(script) },
    },
    rules: { "no-unused-vars": ["error", { vars: "local" }] },
  })),
]);
