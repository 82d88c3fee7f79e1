// A time axis in equal steps. It is numeric, because Plotly's own dates know no time zone.

import { clock, day, format, utcMinute } from "../times.js";
import { axis, counted, dragged, exact, lines, marks, money, percent, plain } from "./style.js";

const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];
const TICK_PIXELS = 100;
const HALF_DATE_PIXELS = 60;

export class Steps {
  constructor({ start, seconds, count }, pixels) {
    this.start = Date.parse(start);
    this.width = 1000 * seconds;
    this.pixels = pixels;
    this.middles = Array.from({ length: count }, (_, n) => this.start + (n + 0.5) * this.width);
    // A few steps stand at the right, at the width that many would have.
    const end = this.start + count * this.width;
    this.range = [Math.min(this.start, end - 20 * this.width), end];
  }

  axis(anchor) {
    const tickvals = this.#ticks();
    const ticktext = tickvals.map((time) => (clock(time) === "00:00" ? day(time) : clock(time)));
    // Clocks alone would not tell the day, and Plotly hides a label that sticks out at an end.
    const [dated] = tickvals.toSorted((a, b) => this.#overhang(a) - this.#overhang(b));
    if (dated && !tickvals.some((time) => clock(time) === "00:00" && !this.#overhang(time))) {
      ticktext[tickvals.indexOf(dated)] = format(dated);
    }
    const range = [...this.range];
    return axis({
      type: "linear",
      range,
      tickvals,
      ticktext,
      anchor,
      tickangle: 0,
      showgrid: false,
      fixedrange: false,
    });
  }

  marks(releases) {
    const found = releases.map(({ time, name }) => ({
      x: Date.parse(time),
      text: plain(name, 16),
    }));
    return marks(found, this.range, this.pixels);
  }

  // The hover text of step `n`: its time, then `details`, then the releases that began in it.
  describe(n, releases, ...details) {
    const from = this.start + n * this.width;
    const began = releases.filter(
      ({ time }) => Math.floor((Date.parse(time) - from) / this.width) === 0,
    );
    const named = began.map(({ name, service }) => `Release ${plain(name)} of ${plain(service)}`);
    return lines(`${format(from)} to ${format(from + this.width)}`, ...details, ...named);
  }

  // The step that is this many pixels from the left.
  at(x) {
    const [first, last] = this.range;
    return Math.floor((first + (x / this.pixels) * (last - first) - this.start) / this.width);
  }

  // Dragging chooses the range of the whole page.
  handlers(page = location) {
    const choose = (from, to) => goToRange(new URL(page, location), from, to + 60_000);
    return { plotly_relayout: dragged(choose) };
  }

  // How many pixels a date at this time would stick out of the axis.
  #overhang(time) {
    const [first, last] = this.range;
    const room = (Math.min(time - first, last - time) / (last - first)) * this.pixels;
    return Math.max(HALF_DATE_PIXELS - room, 0);
  }

  #ticks() {
    const [first, last] = this.range;
    const least = ((last - first) / 60_000) * (TICK_PIXELS / this.pixels);
    const minutes = TICK_MINUTES.find((m) => m >= least) ?? Math.ceil(least / 1440) * 1440;
    const [time, ticks] = [new Date(first), []];
    for (time.setHours(0, 0, 0, 0); time <= last;) {
      if (time >= first) ticks.push(+time);
      time.setMinutes(time.getMinutes() + minutes);
    }
    return ticks;
  }
}

export function goToRange(url, from, to) {
  url.searchParams.delete("range");
  url.searchParams.set("from", utcMinute(from));
  url.searchParams.set("to", utcMinute(to));
  location.assign(url);
}

export function describeLoss({ lost_tokens, cost }) {
  return (
    lost_tokens > 0 &&
    `${exact(lost_tokens)} tokens lost, ${cost === null ? "unpriced" : money(cost)}`
  );
}

export function describeTraffic(point) {
  if (!point) return "No traffic";
  const rate = point.hit_rate === null ? "not reported" : percent(point.hit_rate);
  return lines(`Hit rate ${rate}, ${counted(point.calls, "call")}`, describeLoss(point));
}
