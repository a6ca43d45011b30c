// Shared by every page. Users' text is only ever put into text nodes, or escaped for Plotly.

const byId = (id) => document.getElementById(id);
const PALETTE = ["#2f74d0", "#e2801c", "#1a9c6b", "#cc4778", "#8561c5", "#1aa3b8", "#a07855", "#8a9a1b", "#d43f3a", "#6b7686"];

async function unpack(id) {
  const { body } = await fetch(`data:;base64,${byId(id).textContent}`);
  return new Response(body.pipeThrough(new DecompressionStream("gzip"))).text();
}

const embedded = JSON.parse(await unpack("data"));
document.head.append(element("script", {}, await unpack("library")));

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faint = (hex, opacity) => hex + Math.round(255 * opacity).toString(16).padStart(2, "0");
const count = (value) => value.toLocaleString("en");

// Plotly reads tags and entities in labels.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function number(value, digits = 4) {
  if (value === null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-4 && size > 0)) return value.toExponential(digits - 1);
  const wholeDigits = Math.floor(Math.log10(size || 1)) + 1;
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, wholeDigits) });
}

// `columns` are headings, and `numeric` their indices to align right. A row is {cells, chosen?}.
function fillTable(table, columns, rows, numeric = []) {
  const line = (tag, cells) =>
    element("tr", {}, ...cells.map((cell, index) => element(tag, { className: numeric.includes(index) ? "number" : "" }, cell)));
  const body = rows.map(({ cells, chosen }) => Object.assign(line("td", cells), { ariaCurrent: String(Boolean(chosen)) }));
  table.replaceChildren(element("thead", {}, line("th", columns)), element("tbody", {}, ...body));
  return table;
}

// A row of buttons of which one is pressed; each has a `value`.
function onSwitch(group, choose) {
  for (const button of group.children) {
    button.onclick = () => {
      for (const other of group.children) other.ariaPressed = String(other === button);
      choose(button.value);
    };
  }
}

function axis(title, settings = {}) {
  const text = label(title);
  return { title: { text, standoff: 8 }, gridcolor: colour("line"), zeroline: false, automargin: true, ...settings };
}

function draw(target, traces, layout, config = {}) {
  const base = {
    margin: { l: 50, r: 10, t: 10, b: 30 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  return Plotly.react(target, traces, { ...base, ...layout }, { responsive: true, displayModeBar: false, showTips: false, ...config });
}

// The points at Mahalanobis distance `radius`: a circle, mapped by the covariance's Cholesky factor.
function ellipse([x, y], [[xx, xy], [, yy]], radius) {
  const across = Math.sqrt(xx);
  const tilt = across && xy / across;
  const rest = Math.sqrt(Math.max(yy - tilt * tilt, 0));
  const angles = Array.from({ length: 121 }, (_, step) => (step * Math.PI) / 60);
  return {
    x: angles.map((angle) => x + radius * across * Math.cos(angle)),
    y: angles.map((angle) => y + radius * (tilt * Math.cos(angle) + rest * Math.sin(angle))),
    mode: "lines",
    hoverinfo: "skip",
  };
}

