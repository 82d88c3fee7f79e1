// Times in the viewer's zone.

const MINUTE = {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
};
const FORMATS = {
  minute: new Intl.DateTimeFormat("en", MINUTE),
  second: new Intl.DateTimeFormat("en", { ...MINUTE, second: "2-digit" }),
  full: new Intl.DateTimeFormat("en", { dateStyle: "full", timeStyle: "long", hourCycle: "h23" }),
};
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

export function format(time, style = "minute") {
  if (style !== "ago") return FORMATS[style].format(new Date(time));
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? RELATIVE.format(Math.trunc(seconds / size), unit) : "just now";
}

export function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = format(time.dateTime, time.dataset.style);
    time.title = format(time.dateTime, "full");
  }
  document.querySelector("[data-zone]").textContent = FORMATS.full.resolvedOptions().timeZone;
}
