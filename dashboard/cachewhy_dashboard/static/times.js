// Times in the viewer's zone.

const style = (options) => new Intl.DateTimeFormat("en", { ...options, hourCycle: "h23" });
const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const [THIS_YEAR, OTHER_YEAR] = [style(DAY), style({ ...DAY, year: "numeric" })];
const CLOCKS = { minute: style(CLOCK), second: style({ ...CLOCK, second: "2-digit" }) };
const FULL = style({ dateStyle: "full", timeStyle: "long" });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

export function day(time) {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : OTHER_YEAR).format(date);
}

export const clock = (time, unit = "minute") => CLOCKS[unit].format(new Date(time));

// As it stands in an address.
export const utcMinute = (time) => `${new Date(time).toISOString().slice(0, 16)}Z`;

export function format(time, unit = "minute") {
  if (unit !== "ago") return `${day(time)}, ${clock(time, unit)}`;
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [name, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return name ? RELATIVE.format(Math.trunc(seconds / size), name) : "just now";
}

export function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = format(time.dateTime, time.dataset.style);
    time.title = FULL.format(new Date(time.dateTime));
  }
  for (const form of root.querySelectorAll("form.dates")) localizeDates(form);
  document.querySelector("[data-zone]").textContent = FULL.resolvedOptions().timeZone;
}

// Its fields come in UTC and are sent in UTC, so it also works without this script.
function localizeDates(form) {
  const { from, to } = form.elements;
  for (const field of [from, to]) {
    const time = new Date(`${field.defaultValue}Z`);
    field.valueAsNumber = time - 60_000 * time.getTimezoneOffset();
  }
  form.addEventListener("input", () =>
    to.setCustomValidity(to.value > from.value ? "" : "The range must end after it starts."),
  );
  form.addEventListener("formdata", ({ formData }) => {
    for (const field of [from, to]) formData.set(field.name, utcMinute(field.value));
  });
}
