// Colours, numbers and text, as every chart shows them.

export const TOUCH = matchMedia("(pointer: coarse)").matches;

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads tags in labels, so every string that came from a user passes through here.
// A long one loses its middle, since names that are alike differ at one end or the other.
export function plain(text, length = 60) {
  const letters = [...withoutOverrides(text)];
  if (letters.length > length) letters.splice(length / 2, letters.length - length + 1, "…");
  return letters.join("").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// These characters would turn the text behind them around.
export const withoutOverrides = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${c.charCodeAt(0).toString(16)}`);

// Makes a handler of Plotly's `relayout`, which calls back with the range that was dragged over.
export const dragged = (choose) => (change) => {
  if ("xaxis.range[0]" in change) choose(change["xaxis.range[0]"], change["xaxis.range[1]"]);
};

export const lines = (...texts) => texts.filter(Boolean).join("<br>");
export const exact = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
export const money = (dollars) => (dollars < 0.005 ? "under $0.01" : DOLLARS.format(dollars));

export function axis(options) {
  const rule = colour("rule");
  return { gridcolor: rule, linecolor: rule, zeroline: false, fixedrange: true, ...options };
}

// An unseen bar over each whole column, so that it answers to the pointer anywhere.
export function hoverColumns(x, width, hovertext) {
  const y = x.map(() => 1);
  return { type: "bar", x, y, width, hovertext, hoverinfo: "text", yaxis: "y9", opacity: 0 };
}

export const HOVER_AXIS = { yaxis9: { range: [0, 1], visible: false, fixedrange: true } };

// Marks along an axis that runs from `start` to `end`. A label that would overlap is left out.
export function marks(found, [start, end], pixels) {
  let free = -Infinity;
  const annotations = found.flatMap(({ x, text }) => {
    const at = ((x - start) / (end - start)) * pixels;
    const width = 6.2 * text.length + 10;
    const left = at + width > pixels ? at - width : at;
    if (left < free) return [];
    free = left + width;
    const xanchor = left < at ? "right" : "left";
    return { x, text, yref: "paper", y: 1, yanchor: "bottom", xanchor, showarrow: false };
  });
  // One shape, since Plotly is slow to draw many.
  const path = found.map(({ x }) => `M${x},0L${x},1`).join("");
  const line = { color: colour("quiet"), width: 1, dash: "2px,3px" };
  return { shapes: path ? [{ type: "path", path, yref: "paper", line }] : [], annotations };
}
