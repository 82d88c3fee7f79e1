// What every page does in the browser. Without it, all but the charts still works.

import { drawCharts, eraseCharts } from "./charts/plot.js";
import { localize } from "./times.js";

const main = () => document.querySelector("main");
const openMenu = () => document.querySelector(".menu[open]");
let served = main().innerHTML;

function enhance() {
  localize(main());
  drawCharts(main());
  keepFresh();
}

function keepFresh() {
  const seconds = main().dataset.refresh;
  if (seconds) setTimeout(refresh, 1000 * seconds);
}

async function refresh() {
  const fresh = document.hidden ? null : await fetchMain();
  const inUse = openMenu() || !getSelection().isCollapsed || main().querySelector(".chart:hover");
  if (!fresh || fresh.innerHTML === served || inUse) return keepFresh();
  const focused = focusable().indexOf(document.activeElement);
  served = fresh.innerHTML;
  eraseCharts(main());
  main().replaceWith(fresh);
  focusable()[focused]?.focus({ preventScroll: true });
  enhance();
}

async function fetchMain() {
  const warning = document.querySelector(".stale");
  try {
    const response = await fetch(location.href, { headers: { accept: "text/html" } });
    // The session has ended, and this is the login page.
    if (response.redirected) return location.assign(response.url);
    if (!response.ok) throw new Error(response.statusText);
    warning.hidden = true;
    return new DOMParser()
      .parseFromString(await response.text(), "text/html")
      .querySelector("main");
  } catch {
    warning.hidden = false;
    return null;
  }
}

function focusable() {
  return [...main().querySelectorAll("a, summary, button")];
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    code.parentElement.hidden = false;
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
}

document.addEventListener("click", ({ target }) => {
  if (!target.closest(".menu")) openMenu()?.removeAttribute("open");
  if (target.matches("[data-copy]")) copy(target);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && openMenu()) {
    openMenu().querySelector("summary").focus();
    openMenu().open = false;
  } else if (event.key === "/" && !event.target.matches("input")) {
    const search = document.querySelector("input[type=search]");
    if (search) event.preventDefault();
    search?.focus();
    search?.select();
  }
});

// A page that Back brings out of the browser's memory is as it was left: zoomed, or logged in.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
document.addEventListener("theme", () => drawCharts(main()));
enhance();
