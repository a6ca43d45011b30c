// Charts. Those of one view share a `frame`: {axis, range, gaps, spans, describe, onZoom}.

const FEW_POINTS = 80;
const MOST_GAP_LABELS = 3;
const isTouch = matchMedia("(pointer: coarse)").matches;

const joined = (stretches, valueOf) => stretches.flatMap((stretch) => [...stretch.map(valueOf), null]);
const isIn =
  ([from, to]) =>
  ({ x }) =>
    x >= from && x <= to;

function extent(values) {
  const known = values.filter(Number.isFinite);
  return [Math.min(...known), Math.max(...known)];
}

function padded([low, high], share) {
  const room = share * (high - low) || Math.abs(high) * 1e-3 || 1;
  return [low - room, high + room];
}

// A figure is kept from one drawing to the next, so that a refresh does not move the page.
function figuresIn(parent, captions) {
  while (parent.children.length > captions.length) {
    Plotly.purge(parent.lastChild.lastChild);
    parent.lastChild.remove();
  }
  while (parent.children.length < captions.length) {
    parent.append(element("figure", {}, element("figcaption"), element("div", { className: "plot" })));
  }
  captions.forEach((caption, index) => parent.children[index].firstChild.replaceChildren(...caption));
  return [...parent.children].map((figure) => figure.lastChild);
}

function dots(points, { axis }, marker) {
  return {
    x: points.map(({ x }) => axis.toPlot(x)),
    y: points.map(({ y }) => y),
    mode: "markers",
    marker,
    hoverinfo: "skip",
  };
}

// A line through the points with `y`, and a dot on each that is flagged and to blame.
function lineOf(points, frame, name, textOf, isToBlame = () => true) {
  const stretches = stretchesOf(points, frame.gaps);
  const isSparse = points.filter(isIn(frame.range)).length < FEW_POINTS;
  const alone = stretches.filter((stretch) => isSparse || stretch.length === 1).flat();
  const flagged = points.filter((point) => point.score > 1 && isToBlame(point));
  return [
    {
      name,
      x: joined(stretches, ({ x }) => frame.axis.toPlot(x)),
      y: joined(stretches, ({ y }) => y),
      text: joined(stretches, (point) => `${frame.describe(point)}<br>${textOf(point)}`),
      hoverinfo: "text",
      mode: "lines",
      line: { color: colour("ink"), width: 1.3 },
    },
    dots(alone, frame, { color: colour("ink"), size: 4 }),
    {
      name: "Flagged",
      ...dots(
        flagged.filter(({ isMuted }) => !isMuted),
        frame,
        { color: colour("alarm"), size: 5.5 },
      ),
    },
    {
      name: "Muted",
      ...dots(
        flagged.filter(({ isMuted }) => isMuted),
        frame,
        { color: colour("muted"), size: 6, symbol: "circle-open" },
      ),
    },
  ];
}

function drawOverTime(target, traces, yaxis, frame, more = []) {
  const {
    axis: { toPlot, isDated, read },
    range: [low, high],
  } = frame;
  const column = ({ from, to }) => ({
    type: "rect",
    x0: toPlot(from),
    x1: toPlot(to),
    yref: "paper",
    y0: 0,
    y1: 1,
    layer: "below",
  });
  const spans = frame.spans.map((span) => ({
    ...column(span),
    fillcolor: colour("alarm"),
    line: { color: colour("alarm"), width: 3 },
    opacity: 0.1,
  }));
  const width = ({ from, to }) => Math.min(to, high) - Math.max(from, low);
  const gaps = frame.gaps
    .filter(
      (gap) => gap.text && width(gap) > 0 && (width(gap) > (high - low) / 10 || (gap.from > low && gap.to < high)),
    )
    .sort((a, b) => width(b) - width(a))
    .slice(0, MOST_GAP_LABELS);
  const labels = gaps.map(({ from, to, text }, rank) => ({
    text,
    x: toPlot((Math.max(from, low) + Math.min(to, high)) / 2),
    yref: "paper",
    y: 1 - 0.17 * rank,
    yanchor: "top",
    showarrow: false,
    bgcolor: faint(colour("card"), 0.8),
  }));
  draw(
    target,
    traces,
    {
      xaxis: {
        type: isDated ? "date" : "linear",
        range: [toPlot(low), toPlot(high)],
        showgrid: false,
        zeroline: false,
        ticks: "outside",
        tickcolor: colour("line"),
        tickangle: 0,
        exponentformat: "none",
        fixedrange: isTouch,
      },
      yaxis: axis("", { nticks: 5, fixedrange: true, ...yaxis }),
      margin: { l: 58, r: 8, t: 4, b: isDated ? 40 : 26 },
      shapes: [
        ...spans,
        ...gaps.map((gap) => ({
          ...column(gap),
          fillcolor: faint(colour("muted"), 0.08),
          line: { color: faint(colour("muted"), 0.3), width: 1 },
        })),
        ...more,
      ],
      annotations: labels,
      showlegend: false,
      hovermode: "x",
      hoverlabel: {
        bgcolor: colour("card"),
        bordercolor: colour("line"),
        font: { color: colour("text") },
        align: "left",
      },
      // On a touch screen a drag scrolls the page, and the buttons zoom.
      dragmode: isTouch ? false : "zoom",
    },
    { doubleClick: false },
  );
  target.removeAllListeners("plotly_relayout");
  target.removeAllListeners("plotly_doubleclick");
  target.on(
    "plotly_relayout",
    (change) =>
      "xaxis.range[0]" in change && frame.onZoom([0, 1].map((end) => read(String(change[`xaxis.range[${end}]`])))),
  );
  target.on("plotly_doubleclick", () => frame.onZoom(null));
}

// One feature's readings, over the band that was expected. As a `difference`, the band is level.
function drawReadings(target, rows, { value, expected, reach }, frame, difference) {
  const points = rows
    .filter(({ index }) => value[index] !== null)
    .flatMap((row) => {
      const [reading, centre, half] = [value[row.index], expected[row.index], reach[row.index]];
      if (difference && centre === null) return [];
      return [
        { ...row, reading, centre, half, y: difference ? reading - centre : reading, middle: difference ? 0 : centre },
      ];
    });
  // A feature may be missing from rows that others have, so it has gaps of its own.
  const own = { ...frame, gaps: [...frame.gaps, ...gapsIn(points, frame.axis)] };
  const isJudged = ({ centre, half }) => centre !== null && half !== null;
  const unjudged = points.filter((point) => !isJudged(point)).map(({ x }) => ({ from: x, to: x }));
  const bands = stretchesOf(points.filter(isJudged), [...own.gaps, ...unjudged]);
  const outlines = bands.map((band) => [
    ...band.map(({ x, middle, half }) => ({ x, y: middle + half })),
    ...band.toReversed().map(({ x, middle, half }) => ({ x, y: middle - half })),
  ]);
  const xOf = ({ x }) => frame.axis.toPlot(x);
  const quiet = { mode: "lines", hoverinfo: "skip" };
  const textOf = (point) => {
    if (!isJudged(point)) return `<b>${number(point.reading)}</b>${point.score === null ? ", in warm-up" : ""}`;
    const [reading, centre] = apart(point.reading, point.centre);
    return `<b>${reading}</b>, expected ${centre} ± ${number(point.half, 2)}`;
  };
  // Another feature's fault flags the whole row, but must not look like this one's.
  const isToBlame = ({ reading, centre, half, isDuring }) =>
    isDuring || (half !== null && (centre === null || Math.abs(reading - centre) > half));
  const seen = [...points, ...outlines.flat()].filter(isIn(frame.range));
  drawOverTime(
    target,
    [
      {
        name: "Band",
        ...quiet,
        x: joined(outlines, xOf),
        y: joined(outlines, ({ y }) => y),
        fill: "toself",
        fillcolor: faint(colour("accent"), 0.2),
        line: { width: 0 },
      },
      {
        name: "Expected",
        ...quiet,
        x: joined(bands, xOf),
        y: joined(bands, ({ middle }) => middle),
        line: { color: faint(colour("accent"), 0.75), width: 1 },
      },
      ...lineOf(points, own, "Reading", textOf, isToBlame),
    ],
    { range: seen.length ? padded(extent(seen.map(({ y }) => y)), 0.06) : [0, 1], exponentformat: "SI" },
    own,
  );
}

function drawScores(target, scored, frame) {
  const points = scored.map((point) => ({ ...point, y: Math.max(point.score, 0.01) }));
  const [low, high] = extent([0.1, 2, ...points.filter(isIn(frame.range)).map(({ y }) => y)]).map(Math.log10);
  const threshold = {
    type: "line",
    xref: "paper",
    x0: 0,
    x1: 1,
    y0: 1,
    y1: 1,
    line: { color: colour("alarm"), width: 1, dash: "dash" },
  };
  const yaxis = {
    type: "log",
    range: padded([low, high], 0.07),
    tick0: 0,
    dtick: Math.ceil((high - low) / 4),
    ticksuffix: "×",
    exponentformat: high > 4 ? "power" : "none",
  };
  drawOverTime(
    target,
    lineOf(points, frame, "Score", ({ score }) => `<b>${multiple(score)}</b> the threshold`),
    yaxis,
    frame,
    [threshold],
  );
}

function drawPair(target, shape, { normal, flagged, peak }) {
  const scatter = (points, name, marker) => ({
    x: points.map(([x]) => x),
    y: points.map(([, y]) => y),
    name,
    marker,
    mode: "markers",
    hoverinfo: "x+y",
  });
  const fixed = { fixedrange: true, exponentformat: "SI" };
  const rings = shape ? [ellipse(shape.mean, shape.covariance, Math.sqrt(shape.threshold_sq))] : [];
  draw(
    target,
    [
      ...rings.map((ring) => ({
        ...ring,
        name: "Threshold",
        line: { color: colour("accent"), width: 1.2 },
        fill: "toself",
        fillcolor: faint(colour("accent"), 0.12),
      })),
      ...rings.map((ring) => ({ ...ring, mode: "markers", opacity: 0, showlegend: false })), // Plotly leaves a margin around markers only
      scatter(normal, "Before", { color: faint(colour("ink"), 0.45), size: 4 }),
      scatter(flagged, "Flagged", { color: faint(colour("alarm"), 0.7), size: 6 }),
      scatter([peak], "Peak", { color: colour("alarm"), size: 13, symbol: "circle-open-dot", line: { width: 2 } }),
    ],
    { xaxis: axis("", fixed), yaxis: axis("", fixed), dragmode: false },
  );
}

function drawCycle(target, { kind, length, values }, isDated) {
  const quarters = [0, 1, 2, 3, 4];
  const [labels, steps] = {
    day: [["00:00", "06:00", "12:00", "18:00", "24:00"], 4],
    week: [["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], 7],
    period: [quarters.map((step) => (isDated && step ? duration : number)((length * step) / 4)), 4],
  }[kind];
  const x = values.map((_, slot) => ((slot + 0.5) * steps) / values.length);
  draw(
    target,
    [{ x, y: values, mode: "lines", connectgaps: true, line: { color: colour("accent"), width: 1.6 }, hoverinfo: "y" }],
    {
      xaxis: axis("", { range: [0, steps], tickvals: [...labels.keys()], ticktext: labels, fixedrange: true }),
      yaxis: axis("", { nticks: 4, fixedrange: true, exponentformat: "SI" }),
      margin: { l: 58, r: 20, t: 4, b: 26 },
      dragmode: false,
    },
  );
}
