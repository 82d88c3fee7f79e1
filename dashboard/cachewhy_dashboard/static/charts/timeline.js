// Moves through a drift timeline: which call is chosen, and how wide a call is.
// The browser scrolls a strip as wide as all the calls, and the plot shows those in view.

import { describe, drift } from "./drift.js";
import { dragged, TOUCH, withoutOverrides } from "./style.js";

// In pixels.
const WIDEST = 110;
const CLOSEST = 48;
const FINGER = 24;
const KEYS = {
  ArrowLeft: "left",
  ArrowRight: "right",
  Home: "first",
  End: "last",
  p: "previous",
  n: "next",
  "+": "closer",
  "=": "closer",
  "-": "wider",
  0: "reset",
  Enter: "open",
};

export class Timeline {
  #view;
  #columns;
  #element;
  #plot;
  #track;
  #chosen = -1;
  // The width of a call, unless it is the usual one.
  #zoom = null;
  #frame;

  #actions = {
    left: () => this.#choose(this.#chosen - 1),
    right: () => this.#choose(this.#chosen + 1),
    first: () => this.#choose(0),
    last: () => this.#choose(Infinity),
    previous: () => this.#goTo(this.#missBefore, this.#view.before),
    next: () => this.#goTo(this.#missAfter, this.#view.after),
    closer: () => this.#zoomTo(2 * this.#width),
    wider: () => this.#zoomTo(this.#width / 2),
    reset: () => this.#zoomTo(null),
    open: () => this.#chosen >= 0 && this.#part(".readout a").click(),
  };

  constructor(view, element, plot) {
    [this.#view, this.#columns] = [view, view.timeline.columns];
    [this.#element, this.#plot] = [element, plot];
    this.#track = element.closest(".track");
    this.#listen();
    this.#zoom = history.state?.zoom ?? null;
    const wanted = history.state?.call ?? view.call;
    const index = this.#columns.findIndex(({ call }) => call.id === wanted);
    this.#arrange();
    if (index >= 0) this.#choose(index);
  }

  draw() {
    this.#arrange();
    const [width, start] = [this.#width, this.#track.scrollLeft / this.#width];
    this.#plot({
      ...drift(this.#view, this.#element, start, width),
      on: {
        plotly_relayout: dragged((from, to) =>
          this.#zoomTo(this.#pixels / (to - from), (from + to) / 2),
        ),
        plotly_doubleclick: this.#actions.reset,
      },
      click: (x) => this.#choose(Math.floor(start + x / width)),
    });
  }

  #listen() {
    this.#track.addEventListener("scroll", () => this.#drawSoon());
    const figure = this.#element.closest("figure");
    figure.addEventListener("keydown", (event) => {
      // On a link or a button, Enter is its own.
      if (event.key === "Enter" && event.target !== this.#track) return;
      const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.#actions[action]();
    });
    figure.addEventListener("click", ({ target }) => {
      this.#actions[target.dataset.action]?.();
      if (this.#track.contains(target)) this.#track.focus({ preventScroll: true });
      // For Back.
      history.replaceState({ call: this.#columns[this.#chosen]?.call.id, zoom: this.#zoom }, "");
    });
  }

  #drawSoon() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.draw());
  }

  #part(selector) {
    return this.#element.closest("figure").querySelector(selector);
  }

  get #pixels() {
    return this.#track.clientWidth;
  }

  get #fitting() {
    return Math.min(this.#pixels / this.#columns.length, WIDEST);
  }

  get #usual() {
    return Math.max(this.#fitting, TOUCH ? FINGER : 0);
  }

  get #width() {
    return Math.max(Math.min(this.#zoom ?? this.#usual, CLOSEST), this.#fitting);
  }

  get #missBefore() {
    return this.#columns.findLastIndex(({ call }, n) => n < this.#chosen && call.lost_tokens);
  }

  get #missAfter() {
    return this.#columns.findIndex(({ call }, n) => n > this.#chosen && call.lost_tokens);
  }

  #goTo(index, otherPage) {
    if (index >= 0) this.#choose(index);
    else if (otherPage) location.assign(otherPage);
  }

  #choose(index) {
    this.#chosen = Math.max(0, Math.min(index, this.#columns.length - 1));
    const column = this.#columns[this.#chosen];
    const link = this.#part(".readout a");
    link.href = this.#view.link.replace("ID", column.call.id);
    link.textContent = `Open call ${column.number.toLocaleString("en")}`;
    link.hidden = false;
    const facts = describe(this.#view, this.#chosen).join(" · ");
    this.#part(".readout span").textContent = withoutOverrides(facts);
    if (!this.#isInView(this.#chosen)) this.#centre(this.#chosen + 0.5);
    this.#arrange();
  }

  #isInView(index) {
    const left = index * this.#width - this.#track.scrollLeft;
    return left > -1 && left + this.#width < this.#pixels + 1;
  }

  #zoomTo(width, middle = this.#middle) {
    this.#zoom = width;
    this.#arrange();
    this.#centre(middle);
    this.#drawSoon();
  }

  get #middle() {
    if (this.#chosen >= 0 && this.#isInView(this.#chosen)) return this.#chosen + 0.5;
    return (this.#track.scrollLeft + this.#pixels / 2) / this.#width;
  }

  #centre(place) {
    this.#track.scrollLeft = place * this.#width - this.#pixels / 2;
  }

  #arrange() {
    const width = this.#width;
    this.#part(".reel").style.width = `${Math.floor(width * this.#columns.length)}px`;
    const cursor = this.#part(".cursor");
    cursor.hidden = this.#chosen < 0;
    Object.assign(cursor.style, { left: `${this.#chosen * width}px`, width: `${width}px` });
    const possible = {
      previous: this.#missBefore >= 0 || this.#view.before,
      next: this.#missAfter >= 0 || this.#view.after,
      closer: width < CLOSEST,
      wider: width > this.#fitting,
      reset: width !== this.#usual,
    };
    // Not `disabled`, which would take the keyboard's focus away.
    for (const [action, can] of Object.entries(possible)) {
      this.#part(`[data-action=${action}]`).ariaDisabled = !can;
    }
  }
}
