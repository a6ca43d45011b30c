// Sections of tables and line charts.

const names = [...new Set(embedded.flatMap(({ charts }) => charts.flatMap(({ lines }) => lines.map(({ name }) => name))))];

function tableOf({ columns, rows, numeric }) {
  const kind = (index) => ({ className: numeric.includes(index) ? "number" : "name" });
  const figure = ({ text, is_best }) => (is_best ? element("mark", { title: "The best in this column" }, text) : text);
  const head = element("tr", {}, ...columns.map((text, index) => element("th", { ...kind(index), scope: "col" }, text)));
  const body = element("tbody");
  for (const row of rows) body.append(element("tr", {}, ...row.map((cell, index) => element("td", kind(index), figure(cell)))));
  return element("div", { className: "scroll results", tabIndex: 0 }, element("table", {}, element("thead", {}, head), body));
}

function drawLines(target, chart) {
  const traces = chart.lines.map(({ name, x, y, labels }) => {
    const index = names.indexOf(name);
    const dash = ["solid", "dash", "dot"][Math.floor(index / PALETTE.length) % 3];
    const line = { color: PALETTE[index % PALETTE.length], dash, width: 1.8 };
    const mode = labels.length ? "lines+markers+text" : "lines";
    const points = { text: labels.map(label), textposition: "top right", textfont: { color: line.color }, cliponaxis: false };
    return { x, y, line, mode, ...points, name: label(name), hoverlabel: { namelength: -1 } };
  });
  const linear = chart.from_zero ? { rangemode: "tozero" } : {};
  draw(target, traces, {
    xaxis: axis(chart.x_label, chart.log_x ? { type: "log", dtick: 1 } : linear),
    yaxis: axis(chart.y_label, chart.log_y ? { type: "log", dtick: 1 } : linear),
    showlegend: true,
  }).then(() => {
    hideCoveredLabels(target);
    target.on("plotly_afterplot", () => hideCoveredLabels(target));
  });
}

// A hidden label still shows on hover, and comes back when a zoom makes room for it.
function hideCoveredLabels(target) {
  const shown = [];
  for (const text of target.querySelectorAll(".textpoint")) {
    const box = text.getBoundingClientRect();
    const isCovered = shown.some((other) => box.left < other.right + 4 && other.left < box.right + 4 && box.top < other.bottom && other.top < box.bottom);
    text.style.visibility = isCovered ? "hidden" : "";
    if (!isCovered) shown.push(box);
  }
}

const drawings = [];
for (const { heading, note, table, charts, lead, warnings } of embedded) {
  const figures = charts.map((chart) => {
    const target = element("div", { className: "chart" });
    drawings.push(() => drawLines(target, chart));
    return element("div", {}, chart.title ? element("h3", {}, chart.title) : "", target);
  });
  const paragraph = (className, text) => (text ? element("p", { className }, text) : "");
  const parts = [
    element("h2", {}, heading),
    paragraph("lead", lead),
    ...warnings.map((text) => paragraph("alarm", text)),
    table ? tableOf(table) : "",
    paragraph("note", note),
  ];
  byId("sections").append(element("section", { className: "card" }, ...parts, element("div", { className: "charts" }, ...figures)));
}
// Only now does each chart have its final width.
for (const drawing of drawings) drawing();
