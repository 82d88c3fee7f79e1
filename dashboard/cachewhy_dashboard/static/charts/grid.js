// A plot whose rows stand beside a list of HTML labels. Its y axis counts pixels from the top.

import { axis, colour, HOVER_AXIS } from "./style.js";

export class Grid {
  #cells = new Map();

  constructor(element) {
    const list = element.closest(".grid").querySelector(".sources");
    const outer = list.getBoundingClientRect();
    const bands = [...list.querySelectorAll("li:not(.agent)")].map((label) => {
      const { top, height } = label.getBoundingClientRect();
      return { top: top - outer.top, height };
    });
    [this.tokens, ...this.rows] = bands;
    this.top = this.tokens.top;
    this.bottom = bands.at(-1).top + bands.at(-1).height;
    this.margin = { l: 0, r: 0, t: this.top, b: element.clientHeight - this.bottom };
    this.pixels = element.clientWidth;
  }

  // `paint` names a colour of the theme, or is "hollow".
  add(paint, x, width, top, height, opacity = 1) {
    if (height <= 0) return;
    if (!this.#cells.has(paint)) this.#cells.set(paint, []);
    this.#cells.get(paint).push({ x, width, top, height, opacity });
  }

  // A stack of tokens by their paint, on a scale that ends at `most`.
  addTokens(x, width, parts, most) {
    const scale = this.tokens.height / most;
    let floor = this.tokens.top + this.tokens.height;
    for (const [paint, count] of Object.entries(parts)) {
      floor -= count * scale;
      this.add(paint, x, width, floor, count * scale);
    }
  }

  traces() {
    const hollow = { color: "transparent", line: { color: colour("quiet"), width: 0.5 } };
    // A change is drawn last, so that nothing covers it.
    const paints = [...this.#cells].sort(([a], [b]) => (a === "changed") - (b === "changed"));
    return paints.map(([paint, cells]) => {
      const column = (name) => cells.map((cell) => cell[name]);
      const look = paint === "hollow" ? hollow : { color: colour(paint), line: { width: 0 } };
      return {
        type: "bar",
        name: paint,
        x: column("x"),
        width: column("width"),
        base: column("top"),
        y: column("height"),
        marker: { ...look, opacity: column("opacity") },
        hoverinfo: "skip",
      };
    });
  }

  layout() {
    const yaxis = axis({ range: [this.bottom, this.top], visible: false });
    return { margin: this.margin, yaxis, ...HOVER_AXIS };
  }
}

// The parts of a call's tokens, or of a sum's, by their paint.
export const budget = (of, read = of.read_tokens) => ({
  read,
  lost: of.lost_tokens,
  excused: of.excused_tokens,
  new: of.new_tokens,
  hollow: of.unjudged_tokens,
});
