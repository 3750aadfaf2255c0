// Draws the page's figure in the stylesheet's colours, and again when the colour scheme changes.
const chart = document.getElementById("chart");
const figure = JSON.parse(document.getElementById("figure").textContent);
chart.style.height = `${figure.layout.height}px`; // a responsive chart fills its box

function draw() {
  const { color, borderTopColor, fontFamily } = getComputedStyle(chart);
  const { layout } = figure;
  layout.font = { color, family: fontFamily, size: 12 };
  layout.xaxis.gridcolor = layout.yaxis.gridcolor = borderTopColor;
  return Plotly.react(chart, figure.data, { ...layout }, { displayModeBar: false, responsive: true });
}

draw().then(() => chart.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata)));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
