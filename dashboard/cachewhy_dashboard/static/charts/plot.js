// Draws each element that has `data-chart`. A figure is a function of the element's `data-view`.

import { churn } from "./churn.js";
import { colour, TOUCH } from "./style.js";
import { Timeline } from "./timeline.js";
import { losses, traffic } from "./traffic.js";

const FIGURES = { churn, losses, traffic };
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
const drawers = new WeakMap();
const sizes = new ResizeObserver((changed) => {
  for (const { target } of changed) drawers.get(target)();
});
let loading;

// The observer draws each one at once, and again whenever its size changes.
export async function drawCharts(root) {
  for (const element of root.querySelectorAll("[data-chart]")) {
    await (loading ??= loadPlotly());
    if (!drawers.has(element)) drawers.set(element, drawer(element));
    sizes.unobserve(element);
    sizes.observe(element);
  }
}

export function eraseCharts(root) {
  sizes.disconnect();
  for (const element of root.querySelectorAll("[data-drawn]")) Plotly.purge(element);
}

function drawer(element) {
  const [view, kind] = [JSON.parse(element.dataset.view), element.dataset.chart];
  if (kind !== "drift") return () => plot(element, FIGURES[kind](view, element));
  const timeline = new Timeline(view, element, (figure) => plot(element, figure));
  return () => timeline.draw();
}

async function plot(element, { data, layout, on, click }) {
  // Plotly would take a swipe for a tap, so a figure that takes taps is only a picture to it.
  const config = { ...CONFIG, staticPlot: TOUCH && Boolean(click) };
  await Plotly.react(element, data, { ...commonLayout(element), ...layout }, config);
  for (const [name, handler] of Object.entries(on)) {
    element.removeAllListeners(name);
    element.on(name, handler);
  }
  element.onclick = ({ clientX, clientY }) => {
    const { left, top } = element.getBoundingClientRect();
    click?.(clientX - left, clientY - top);
  };
  element.dataset.drawn = "";
}

// It is large, so the page is shown first and pages without a chart never load it.
function loadPlotly() {
  const script = document.createElement("script");
  script.src = document.querySelector("meta[name=plotly]").content;
  document.head.append(script);
  return new Promise((resolve) => script.addEventListener("load", resolve));
}

function commonLayout(element) {
  const family = getComputedStyle(document.body).fontFamily;
  return {
    width: element.clientWidth,
    height: element.clientHeight,
    font: { family, size: 11, color: colour("quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    barmode: "overlay",
    // On a touch screen, a drag has to scroll.
    dragmode: TOUCH ? false : "zoom",
    hovermode: "x",
    hoverlabel: {
      align: "left",
      bgcolor: colour("ink"),
      bordercolor: colour("ink"),
      font: { family, size: 12, color: colour("card") },
    },
  };
}
