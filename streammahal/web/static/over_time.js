// A view's charts over time: what they show, and over which range.

const SHARE_WORTH_A_CHART = 0.05;
const ROWS_BESIDE_A_JAGGED_BAND = 50;
let drawnFrame = null;

function rowsOf(columns, axis, [first, last]) {
  const muted = new Set(columns?.muted);
  return placed(pointsOf(columns), axis).map((row) => ({
    ...row,
    isMuted: muted.has(row.index),
    isDuring: row.index >= first && row.index <= last,
  }));
}

// An incident's first and last row, as they are known in this run.
function boundsOf(incident, rows) {
  const [first, last] = (incident.during ?? []).map((index) => rows.find((row) => row.index === index));
  const start = { ...incident.start, position: incident.start.position ?? first?.position ?? null };
  return [start, { ...incident.end, position: incident.end.position ?? last?.position ?? null }];
}

function spanOf(incident, rows, axis, [earliest], run) {
  const [start, end] = boundsOf(incident, rows);
  const [from, to] = [axis.place(start), axis.place(axis.byTime ? endOf({ ...incident, end }, run) : end)];
  const isShown = to !== null && to >= earliest && !(incident.is_earlier && !incident.during && !axis.byTime);
  return isShown ? [{ from: Math.max(from ?? earliest, earliest), to }] : [];
}

function gapsOf(columns, rows, whole, pauses, axis) {
  const cuts = (columns?.after_cuts ?? []).map((index) => {
    const [from, to] = [index - 1, index].map((each) => rows.find((row) => row.index === each).x);
    return { from, to, text: "Not kept" };
  });
  const paused = gapsOfPauses(pauses, axis);
  const isNew = (gap) => ![...cuts, ...paused].some(({ from, to }) => from < gap.to && gap.from < to);
  const named = (gap) => ({
    ...gap,
    text: axis.isDated ? `No records for ${duration(gap.to - gap.from)}` : "No records",
  });
  const unnamed = gapsIn(rows, axis).filter(isNew).map(named);
  return {
    cuts,
    readingGaps: [...cuts, ...paused, ...unnamed],
    scoreGaps: [...paused, ...unnamed, ...gapsIn(whole, axis).filter(isNew)],
  };
}

// A band that follows a cycle needs a day in view to make sense. One that follows other readings from row to
// row can only be told from the line close up.
function rowsInView(incident, rows) {
  const [{ expected, reach } = {}] = incident?.during ? incident.rows.features : [];
  if (!expected) return rows;
  const steps = expected
    .slice(1)
    .flatMap((centre, index) =>
      centre === null || !reach[index] ? [] : [Math.abs(centre - expected[index]) / reach[index]],
    );
  const [first, last] = incident.during;
  const isJagged = quantile(ascending(steps), 0.5) > 0.2;
  return rows.filter(
    ({ index }) =>
      !isJagged || (index >= first - ROWS_BESIDE_A_JAGGED_BAND && index <= last + ROWS_BESIDE_A_JAGGED_BAND),
  );
}

// As for a running total, whose band is no thicker than its line.
function hasThinBand(incident, rows) {
  const [{ expected, reach } = {}] = incident?.during && !isSilence(incident) ? incident.rows.features : [];
  if (!expected) return false;
  const centres = ascending(rows.map(({ index }) => expected[index]).filter(Number.isFinite));
  const [low, high] = [0.1, 0.9].map((share) => quantile(centres, share));
  const usual = quantile(ascending(rows.map(({ index }) => reach[index]).filter(Boolean)), 0.5);
  return usual < (high - low) / 100;
}

function captionOf({ name, is_forecast }, cause, asDifference) {
  const [observed, expected] = cause ? apart(cause.observed, cause.expected) : [];
  const peak = cause ? `${observed} at the peak, expected ${expected} · ${percent(cause.share)} of the cause` : "";
  return [
    element("strong", {}, name, asDifference ? ", less what was expected" : ""),
    note([peak, is_forecast && "forecast from its recent past"].filter(Boolean).join(" · ")),
  ];
}

// The range that the address asks for, if it fits the axis.
function zoomOf(place, axis) {
  const asked = [place.from, place.to].map((text) => axis.read(text ?? "none"));
  return asked[0] < asked[1] && asked.every((x) => !axis.isDated || isDate(x)) ? asked : null;
}

// What a view's charts share. `rows` are at full resolution, and `whole` has the peaks of the whole run.
function frameOf({ place, incident, key }, run) {
  const columns = incident ? incident.rows : key?.rows;
  const axis = axisOf(pointsOf(key?.timeline), pointsOf(columns));
  const rows = rowsOf(columns, axis, incident?.during ?? []);
  const whole = placed(pointsOf(key?.timeline), axis);
  if (!rows.length && !whole.length) return null;

  const held = extent([...whole, ...rows].map(({ x }) => x));
  const marked = incident ? [incident] : (key.incidents ?? run.incidents.filter((each) => each.key === place.key));
  const spans = marked.flatMap((each) => spanOf(each, rows, axis, held, run));
  const ends = spans.flatMap(({ from, to }) => [from, to]);
  const everything = padded(extent([...held, ...ends]), 0.01);
  const shown = [...rowsInView(incident, rows).map(({ x }) => x), ...(incident ? ends : [])];
  const around = padded(extent([...ends, ends[0] - (held[1] - held[0]) / 20]), 0.5);
  const close = rows.length ? padded(extent(shown), 0.01) : ends.length ? around : everything;
  const zoom = zoomOf(place, axis);
  const range = zoom ?? (incident ? close : everything);
  const anchor = Math.max(range[0], Math.min(incident && ends.length ? ends[0] : held[1], range[1]));
  const describe = (point) =>
    when(point, run) + (point.time === null ? "" : ` · ${positionWord(run)} ${count(point.position)}`);
  const onZoom = (to) => zoomTo(to && to.map(axis.toText));
  const gaps = gapsOf(columns, rows, whole, key?.pauses ?? [], axis);
  return { columns, rows, whole, axis, spans, zoom, range, close, everything, anchor, ...gaps, describe, onZoom };
}

// Gives the features that were drawn.
function showReadings(incident, frame, wantsDifference) {
  const { columns, rows, zoom, close, readingGaps } = frame;
  const causeOf = ({ name }) => incident?.causes.find(({ feature }) => feature === name);
  const matters = (feature, rank) => !rank || !(causeOf(feature)?.share < SHARE_WORTH_A_CHART);
  const features = rows.length ? columns.features.filter(matters) : [];
  const asDifference = wantsDifference ?? hasThinBand(incident, rowsInView(incident, rows));
  byId("difference").ariaPressed = String(asDifference);
  byId("readings").classList.toggle("has-leader", Boolean(incident));
  const captions = features.map((each) => captionOf(each, causeOf(each), asDifference));
  figuresIn(byId("readings"), captions).forEach((target, index) =>
    drawReadings(target, rows, features[index], { ...frame, range: zoom ?? close, gaps: readingGaps }, asDifference),
  );
  return features;
}

// The rows that are held take the place of the coarser points of the whole run.
function showScores({ incident, key }, run, frame) {
  const { rows, whole, range, zoom, cuts, scoreGaps } = frame;
  const stretches = stretchesOf(rows, cuts);
  const coarse = whole.filter((point) => !stretches.some((each) => isIn([each[0].x, each.at(-1).x])(point)));
  const scored = [...coarse, ...rows.filter(({ score }) => score !== null)].sort((a, b) => a.x - b.x);
  const isCoarse = key?.timeline?.each > 1 && coarse.filter(isIn(range)).length > FEW_POINTS / 4;
  const each = isCoarse ? ` · a point is the highest of up to ${plural(key.timeline.each, run.row_word)}` : "";
  const title = element("strong", {}, incident || zoom ? "Score" : "Score over the whole run");
  Object.assign(byId("scores"), {
    hidden: !scored.length,
    className: !rows.length ? "alone" : incident ? "" : "apart",
  });
  byId("scores").firstChild.replaceChildren(title, note(`flagged above 1×${each}`));
  if (scored.length) drawScores(byId("scores").lastChild, scored, { ...frame, gaps: scoreGaps });
}

// Gives the notes that belong under them.
function showCharts(view, run, wantsDifference) {
  const frame = (drawnFrame = frameOf(view, run));
  byId("charts").hidden = !frame;
  if (!frame) return [];
  const { rows, axis, spans, zoom } = frame;
  const features = showReadings(view.incident, frame, wantsDifference).length;
  showScores(view, run, frame);
  showLegend(
    features > 0,
    rows.some(({ isMuted, score }) => isMuted && score > 1),
    spans.length > 0,
    run,
  );
  byId("zoom-reset").hidden = !zoom;

  const isLatest = features && !view.incident;
  const strays = "Drawn between their neighbours, since their times are unknown or far from the rest";
  return [
    isLatest && `The readings are its latest ${plural(rows.length, run.row_word)}.`,
    isLatest &&
      view.key.feature_count > features &&
      `${features} of ${count(view.key.feature_count)} features are shown.`,
    axis.isDated && "Times are UTC.",
    !axis.byTime && `The axis counts ${positionWord(run)}s${axis.whyByRow && `, since ${axis.whyByRow}`}.`,
    axis.misplaced && `${strays}: ${plural(axis.misplaced, "point")}.`,
    zoom && !run.finished ? "While zoomed, the charts do not follow the stream." : !isTouch && "Drag to zoom.",
  ];
}

function showLegend(hasReadings, hasMuted, hasSpans, run) {
  const entry = (mark, text) => element("span", {}, element("i", { className: mark }), text);
  fill(
    byId("legend"),
    ...(hasReadings ? [entry("line", "Reading"), entry("band", "Expected")] : []),
    entry("flag", "Flagged"),
    hasMuted ? entry("flag hollow", run.row_word === "window" ? "Muted or cut short" : "Muted") : "",
    hasSpans ? entry("span", "Incident") : "",
  );
  byId("difference").hidden = !hasReadings;
}
