// Draws each element that has `data-chart`. A figure is a function of the element's `data-view`.

import { churn } from "./churn.js";
import { drift } from "./drift.js";
import { losses, traffic } from "./traffic.js";
import { colour } from "./style.js";

const FIGURES = { churn, drift, losses, traffic };
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, doubleClick: "reset" };
let loading;

export async function drawCharts(root) {
  for (const element of root.querySelectorAll("[data-chart]")) {
    await (loading ??= loadPlotly());
    const figure = FIGURES[element.dataset.chart](JSON.parse(element.dataset.view), element);
    await Plotly.newPlot(element, figure.data, { ...commonLayout(), ...figure.layout }, CONFIG);
    for (const [name, handler] of Object.entries(figure.on)) element.on(name, handler);
    element.dataset.drawn = "";
  }
}

export function eraseCharts(root) {
  for (const element of root.querySelectorAll("[data-drawn]")) Plotly.purge(element);
}

// It is large, so the page is shown first and pages without a chart never load it.
function loadPlotly() {
  const script = document.createElement("script");
  script.src = document.querySelector("meta[name=plotly]").content;
  document.head.append(script);
  return new Promise((resolve) => script.addEventListener("load", resolve));
}

function commonLayout() {
  const family = getComputedStyle(document.body).fontFamily;
  return {
    font: { family, size: 11, color: colour("quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    barmode: "overlay",
    // On a touch screen, a drag has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    hovermode: "x",
    hoverlabel: {
      align: "left",
      bgcolor: colour("ink"),
      bordercolor: colour("ink"),
      font: { family, size: 12, color: colour("card") },
    },
  };
}
