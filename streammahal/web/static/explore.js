// Classes in a plane under three metrics, and a point to move among them.

const { features, classes, limits, to_scale: toScale, rows } = embedded;
const METRICS = {
  euclidean: ["Euclidean", "Euclidean distance ignores how a class is spread. Points at the same distance lie on a circle, and borders are straight."],
  standardized: ["Standardized", "Standardized distance measures each feature in the class's own standard deviations. Points at the same distance lie on an ellipse along the axes."],
  mahalanobis: ["Mahalanobis", "Mahalanobis distance also allows for correlation. Points at the same distance lie on an ellipse along the class's own data."],
};
const GRID = 110;
const plot = byId("patterns");
const hue = (index) => PALETTE[index];
let metric = "mahalanobis";
let point = embedded.point;

function matrixOf({ covariance }, name) {
  const [[xx], [, yy]] = covariance;
  return { euclidean: [[1, 0], [0, 1]], standardized: [[xx, 0], [0, yy]], mahalanobis: covariance }[name];
}

function distances([x, y], name) {
  return classes.map((each) => {
    const [[xx, xy], [, yy]] = matrixOf(each, name);
    const [dx, dy] = [x - each.centre[0], y - each.centre[1]];
    return Math.sqrt(dx ** 2 / xx + (dy - (xy / xx) * dx) ** 2 / (yy - (xy * xy) / xx));
  });
}

const nearest = (values) => values.indexOf(Math.min(...values));

// A class's region is where its distance is below that of every other: the inside of a zero contour.
function regions() {
  if (classes.length < 2) return [];
  const [x, y] = limits.map(([low, high]) => Array.from({ length: GRID + 1 }, (_, step) => low + ((high - low) * step) / GRID));
  const grid = y.map((row) => x.map((column) => distances([column, row], metric)));
  return classes.map((_, index) => ({
    type: "contour", x, y, hoverinfo: "skip", showlegend: false,
    z: grid.map((row) => row.map((values) => values[index] - Math.min(...values.toSpliced(index, 1)))),
    contours: { type: "constraint", operation: ">=", value: 0 }, // Plotly shades where this fails
    fillcolor: faint(hue(index), 0.11),
    line: { color: colour("muted"), width: 0.7 },
  }));
}

function layout() {
  const [x, y] = limits.map((range, index) => axis(features[index], { range: [...range], fixedrange: true, showgrid: false, ticks: "outside", constrain: "domain" }));
  return { xaxis: x, yaxis: toScale ? { ...y, scaleanchor: "x" } : y, hovermode: false, dragmode: false, showlegend: true };
}

function traces() {
  const reach = distances(point, metric);
  const winner = nearest(reach);
  const mark = ([x, y], marker) => ({ x: [x], y: [y], mode: "markers", marker, showlegend: false });
  return [
    ...classes.map(({ name, points }, index) => ({
      x: points.map(([x]) => x), y: points.map(([, y]) => y),
      name: label(name), mode: "markers", marker: { color: faint(hue(index), 0.55), size: 5 },
    })),
    ...classes.flatMap((each, index) => [
      { ...ellipse(each.centre, matrixOf(each, metric), reach[index]), showlegend: false, line: { color: hue(index), width: index === winner ? 2.5 : 1.2, dash: index === winner ? "solid" : "dot" } },
      mark(each.centre, { color: hue(index), size: 13, symbol: "cross", line: { color: colour("card"), width: 1.5 } }),
    ]),
    mark(point, { color: hue(winner), size: 17, line: { color: colour("text"), width: 2.5 } }),
  ];
}

function showNumbers() {
  const names = Object.keys(METRICS);
  const columns = names.map((name) => distances(point, name));
  const cell = (values, index) => element(index === nearest(values) ? "strong" : "span", {}, number(values[index]));
  const body = classes.map(({ name }, index) => ({
    cells: [element("span", {}, element("span", { style: `color: ${hue(index)}` }, "● "), name), ...columns.map((values) => cell(values, index))],
  }));
  fillTable(byId("distances"), ["Class", ...names.map((name) => METRICS[name][0])], body, [1, 2, 3]);
  const { name } = classes[nearest(distances(point, metric))];
  byId("verdict").replaceChildren(`Nearest by ${METRICS[metric][0]} distance: `, element("strong", {}, name));
  byId("about").textContent = METRICS[metric][1];
}

let background = [];
function show() {
  showNumbers();
  return draw(plot, [...background, ...traces()], layout());
}

const inputs = features.map((feature, index) => {
  const input = element("input", { type: "number", step: "any", value: point[index] });
  input.oninput = () => Number.isFinite(input.valueAsNumber) && moveTo(point.with(index, input.valueAsNumber));
  byId("coordinates").append(element("label", {}, feature, input));
  return input;
});

function moveTo(place) {
  point = place;
  show();
}

plot.onpointerdown = plot.onpointermove = (event) => {
  const box = plot.querySelector(".nsewdrag").getBoundingClientRect();
  const fractions = [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height];
  if (event.buttons !== 1 || fractions.some((fraction) => fraction < 0 || fraction > 1)) return;
  plot.setPointerCapture(event.pointerId); // or Plotly's own overlay takes the rest of the drag
  moveTo(limits.map(([low, high], index) => {
    const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(high - low)), 0), 100);
    return (inputs[index].valueAsNumber = Number((low + fractions[index] * (high - low)).toFixed(decimals)));
  }));
};

function useMetric(name) {
  metric = name;
  background = regions();
  show();
}

const drawn = classes.reduce((total, { points }) => total + points.length, 0);
byId("patterns-note").textContent = [
  "Each ring joins the places as far from a centre as the point is. Shading gives the nearest class.",
  drawn < rows ? `${count(drawn)} of ${count(rows)} rows are drawn; all were learned.` : "",
  toScale ? "" : "The axes differ in scale, so circles look like ellipses.",
].join(" ");
onSwitch(byId("metric"), useMetric);
useMetric(metric);
