// Colours, numbers and text, as every chart shows them.

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads tags in labels, so every string that came from a user passes through here.
export function plain(text, length = 60) {
  const letters = [...text];
  const cut = letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
  return cut.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export const lines = (...texts) => texts.filter(Boolean).join("<br>");
export const exact = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const money = (dollars) => (dollars < 0.005 ? "under $0.01" : `$${dollars.toFixed(2)}`);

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

export function mark(x, text, side = "left") {
  const line = { color: colour("quiet"), width: 1, dash: "2px,3px" };
  return {
    shape: { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line },
    label: { x, text, yref: "paper", y: 1, yanchor: "bottom", xanchor: side, showarrow: false },
  };
}

// Marks along an axis that runs from `start` to `end`. A label that would overlap is left out.
export function marks(found, [start, end], pixels) {
  let free = -Infinity;
  const drawn = found.map(({ x, text }) => {
    const at = ((x - start) / (end - start)) * pixels;
    const width = 6.2 * text.length + 10;
    const left = at + width > pixels ? at - width : at;
    const { shape, label } = mark(x, text, left < at ? "right" : "left");
    if (left < free) return { shape };
    free = left + width;
    return { shape, label };
  });
  return {
    shapes: drawn.map(({ shape }) => shape),
    annotations: drawn.flatMap(({ label }) => label ?? []),
  };
}
