// The drift timeline of a service: how often each source changed, over time.

import { budget, Grid } from "./grid.js";
import { describeTraffic, goToRange, Steps } from "./steps.js";
import { hoverColumns, percent, plain } from "./style.js";

const FAINTEST = 0.2;

export function churn({ steps: given, points, releases, agents, links }, element) {
  const grid = new Grid(element);
  const steps = new Steps(given, grid.pixels);
  const width = steps.width * (grid.pixels / points.length < 6 ? 1 : 0.85);
  const most = Math.max(1, ...points.map((point) => point?.prompt_tokens ?? 0));
  const rows = agents.flatMap((agent) => agent.rows.map((row) => ({ ...row, agent })));
  const shares = rows.map(({ calls, agent }) =>
    calls.map((count, n) => count && count / agent.calls[n]),
  );
  const peak = Math.max(...shares.flat());
  const texts = points.map((point, n) => {
    if (!point) return steps.describe(n, releases, describeTraffic(point));
    const x = steps.middles[n];
    grid.addTokens(x, width, budget(point), most);
    const changes = rows.map(({ name, agent }, index) => {
      if (!agent.calls[n]) return null;
      const { top, height } = grid.rows[index];
      const share = shares[index][n];
      const paint = share ? "changed" : agent.reported[n] ? "rule" : "hollow";
      const opacity = share ? FAINTEST + ((1 - FAINTEST) * share) / peak : 0.6;
      grid.add(paint, x, width, top + 1, height - 2, opacity);
      const whose = agent.name ? ` (${plain(agent.name, 40)})` : "";
      return share > 0 && `Changed in ${percent(share)}: ${plain(name)}${whose}`;
    });
    return steps.describe(n, releases, describeTraffic(point), ...changes);
  });

  // A change leads to its finding in that step, and any other cell to the step's conversations.
  function click(x, y) {
    const n = steps.at(x);
    const row = rows[grid.rows.findIndex(({ top, height }) => top <= y && y < top + height)];
    if (!points[n] || (row && !row.agent.calls[n])) return;
    const path = row?.calls[n] ? links.finding.replace("ID", row.finding) : links.conversations;
    const url = new URL(path, location);
    if (row?.agent.name && !row.calls[n]) url.searchParams.set("agent", row.agent.id);
    goToRange(url, steps.middles[n] - steps.width / 2, steps.middles[n] + steps.width / 2);
  }

  return {
    data: [...grid.traces(), hoverColumns(steps.middles, steps.width, texts)],
    layout: { ...grid.layout(), ...steps.marks(releases), xaxis: steps.axis("y") },
    on: steps.handlers(links.here),
    click,
  };
}
