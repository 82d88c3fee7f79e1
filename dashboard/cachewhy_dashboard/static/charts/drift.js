// The drift timeline of one conversation. Call `n` of the page stands from x = n to n + 1.

import { format } from "../times.js";
import { budget, Grid } from "./grid.js";
import { axis, exact, hoverColumns, lines, marks, plain } from "./style.js";

// From the top of a cell down.
const PAINTS = {
  r: ["read"],
  p: ["read", "lost"],
  c: ["changed"],
  l: ["lost"],
  n: ["new"],
  "?": ["hollow"],
};
const NARROWEST_CHANGE = 2.5;
const GAP = 2;
// Below this many pixels a column has no gap, and neighbours that are alike become one shape.
const NARROW_COLUMN = 6;
const TICK_PIXELS = 40;

// Of the calls in view, from `start` on and `width` pixels each.
export function drift(view, element, start, width) {
  const { rows, columns } = view.timeline;
  const grid = new Grid(element);
  const range = [start, start + grid.pixels / width];
  const [first, stop] = [Math.max(Math.floor(start), 0), Math.ceil(range[1])];
  const shown = [...columns.keys()].slice(first, stop);
  const gap = width < NARROW_COLUMN ? 0 : Math.min(GAP / width, 0.15);

  rows.forEach(({ cells }, index) => {
    const runs = cells.slice(first, stop).matchAll(gap ? /[^.]/g : /([^.])\1*/g);
    for (const { 0: run, index: at } of runs) {
      const least = run[0] === "c" ? NARROWEST_CHANGE / width : 0;
      const across = Math.max(run.length - gap, least);
      addCell(grid, grid.rows[index], PAINTS[run[0]], first + at + run.length / 2, across);
    }
  });
  const tokens = Math.max(1, ...columns.map(({ call }) => call.prompt_tokens));
  const segments = Math.max(1, ...columns.map(({ history }) => history.segments));
  for (const n of shown) {
    const { call, history } = columns[n];
    const counted = call.unjudged_tokens !== null;
    const parts = counted ? budget(call, call.cache_read_tokens) : { hollow: call.prompt_tokens };
    grid.addTokens(n + 0.5, 1 - gap, parts, tokens);
    addHistory(grid, n + 0.5, 1 - gap, history, segments, call.lost_tokens === null);
  }

  const middles = (indexes) => indexes.map((n) => n + 0.5);
  const texts = shown.map((n) => lines(...describe(view, n).map((text) => plain(text, 80))));
  const every = [1, 2, 5, 10, 25, 50, 100].find((n) => n * width >= TICK_PIXELS) ?? 250;
  const ticks = shown.filter((n) => (columns[0].number + n) % every === 0);
  const events = shown.flatMap((n) => event(columns[n], n)).filter(({ x }) => x >= start);
  return {
    data: [...grid.traces(), hoverColumns(middles(shown), 1, texts)],
    layout: {
      ...grid.layout(),
      ...marks(events, range, grid.pixels),
      xaxis: axis({
        range,
        tickvals: middles(ticks),
        ticktext: ticks.map((n) => exact(columns[n].number)),
        tickangle: 0,
        showgrid: false,
        fixedrange: false,
        ticklabelstandoff: 4,
      }),
    },
  };
}

export function describe({ timeline: { columns }, causes }, index) {
  const { number, call, changed, idle_seconds } = columns[index];
  const all = new Set([call.cause, ...call.charges.map(({ cause }) => cause)]);
  const named = [...all].map((cause) => causes[cause] ?? "Not diagnosed yet");
  return [
    `Call ${exact(number)}: ${named.join(", ")}`,
    [format(call.started, "second"), idle_seconds && idle(idle_seconds)].filter(Boolean).join(", "),
    call.unjudged_tokens !== null
      ? `${exact(call.cache_read_tokens)} of ${exact(call.prompt_tokens)} tokens read`
      : "Tokens read: not reported",
    call.lost_tokens > 0 && `${call.estimated ? "≈" : ""}${exact(call.lost_tokens)} lost`,
    call.excused_tokens > 0 && `${exact(call.excused_tokens)} excused`,
    ...changed.map((name) => `Changed: ${name}`),
  ].filter(Boolean);
}

function addCell(grid, { top, height }, paints, x, width) {
  const each = (height - GAP) / paints.length;
  paints.forEach((paint, n) => grid.add(paint, x, width, top + GAP / 2 + n * each, each));
}

function addHistory(grid, x, width, { segments, read, reusable, changed }, most, unknown) {
  const { top, height } = grid.rows.at(-1);
  const scale = height / most;
  const add = (paint, from, to) =>
    grid.add(paint, x, width, top + from * scale, (to - from) * scale);
  if (read === null) return add("hollow", 0, segments);
  add("read", 0, read);
  add("lost", read, reusable);
  add(unknown ? "hollow" : "new", Math.max(read, reusable), segments);
  for (const at of changed) add("changed", at, at + Math.max(1, NARROWEST_CHANGE / scale));
}

function event({ call, idle_seconds }, x) {
  const text = call.cause === "compaction" ? "compaction" : idle_seconds && idle(idle_seconds);
  return text ? { x, text } : [];
}

function idle(seconds) {
  return seconds < 7200
    ? `idle ${Math.round(seconds / 60)} min`
    : `idle ${Math.round(seconds / 3600)} h`;
}
