// Hit rate and losses over time.

import { describeLoss, describeTraffic, Steps } from "./steps.js";
import { axis, colour, counted, HOVER_AXIS, hoverColumns, lines, plain } from "./style.js";

const MARGIN = { l: 48, r: 4, t: 22, b: 24 };

export function traffic({ steps: given, points, releases, alerts }, element) {
  const steps = new Steps(given, element.clientWidth - MARGIN.l);
  const rates = points.map((point) => point?.hit_rate ?? null);
  // A point between two gaps has no line, so it needs a dot.
  const alone = rates.map((_, n) => (rates[n - 1] ?? rates[n + 1] ?? null) === null);
  const line = {
    type: "scatter",
    mode: "lines+markers",
    x: steps.middles,
    y: rates,
    line: { color: colour("link"), width: 2 },
    marker: { size: alone.map((dot) => (dot ? 6 : 0)), opacity: 1, line: { width: 0 } },
    cliponaxis: false,
    hoverinfo: "skip",
  };
  const spans = alerts.map((alert) => span(alert, steps));
  const texts = points.map((point, n) => {
    const firing = spans.filter(
      ({ from, to }) =>
        from < steps.middles[n] + steps.width / 2 && steps.middles[n] - steps.width / 2 < to,
    );
    return steps.describe(n, releases, describeTraffic(point), ...firing.map(({ text }) => text));
  });
  const { bars, scale } = lossBars(points, steps);
  const { shapes, annotations } = steps.marks(releases);
  return {
    data: [line, bars, hoverColumns(steps.middles, steps.width, texts)],
    layout: {
      margin: MARGIN,
      xaxis: steps.axis("y2"),
      yaxis: axis({
        domain: [0.33, 1],
        range: [0, 1.02],
        tickformat: ".0%",
        dtick: 0.25,
        ticklabelstandoff: 6,
      }),
      yaxis2: { ...scale, domain: [0, 0.23] },
      ...HOVER_AXIS,
      shapes: [...spans.map(shade), ...shapes],
      annotations,
    },
    on: steps.handlers(),
  };
}

export function losses({ steps: given, points, releases }, element) {
  const steps = new Steps(given, element.clientWidth - MARGIN.l);
  const { bars, scale } = lossBars(points, steps);
  const describe = (point) =>
    point ? lines(counted(point.calls, "call"), describeLoss(point)) : "Not seen";
  const texts = points.map((point, n) => steps.describe(n, releases, describe(point)));
  return {
    data: [bars, hoverColumns(steps.middles, steps.width, texts)],
    layout: {
      margin: MARGIN,
      xaxis: steps.axis("y2"),
      yaxis2: scale,
      ...HOVER_AXIS,
      ...steps.marks(releases),
    },
    on: steps.handlers(),
  };
}

// In dollars only if every lost token has a price, or an unpriced loss would look like none.
function lossBars(points, steps) {
  const priced = points.every((point) => !point?.unpriced_tokens);
  const y = points.map((point) => (priced ? point?.cost : point?.lost_tokens) ?? null);
  const marker = { color: colour("lost") };
  const unit = priced
    ? { tickformat: Math.max(...y) >= 10 ? "$,.0f" : Math.max(...y) >= 0.02 ? "$.2f" : "$.1~r" }
    : { tickformat: "~s", ticksuffix: " tok" };
  return {
    bars: {
      type: "bar",
      x: steps.middles,
      y,
      width: 0.8 * steps.width,
      yaxis: "y2",
      marker,
      hoverinfo: "skip",
    },
    scale: axis({
      ...unit,
      nticks: 3,
      rangemode: "tozero",
      ticklabelstandoff: 6,
      automargin: true,
      visible: y.some(Boolean),
    }),
  };
}

function span({ fired, recovered, title }, steps) {
  const to = recovered ? Date.parse(recovered) : steps.range[1];
  return { from: Date.parse(fired), to, text: `Alert: ${plain(title, 90)}` };
}

function shade({ from, to }) {
  const look = { fillcolor: colour("changed"), opacity: 0.1, line: { width: 0 }, layer: "below" };
  return { type: "rect", x0: from, x1: to, yref: "paper", y0: 0, y1: 1, ...look };
}
