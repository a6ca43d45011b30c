// The view of one incident, one key or all keys. `view` is {place, incident, key}, with null for what is not held.

const SHARE_WORTH_A_CHART = 0.05;
const SHARE_OUTSIDE_A_USEFUL_ELLIPSE = 0.1;
const ROWS_BESIDE_A_JAGGED_BAND = 50;
let zooming = null; // the ranges of the view that is drawn, for the buttons

function rowsOf(columns, axis, [first, last]) {
  const muted = new Set(columns?.muted);
  return placed(pointsOf(columns), axis).map((row) => ({ ...row, isMuted: muted.has(row.index), isDuring: row.index >= first && row.index <= last }));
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
  const named = (gap) => ({ ...gap, text: axis.isDated ? `No records for ${duration(gap.to - gap.from)}` : "No records" });
  const unnamed = gapsIn(rows, axis).filter(isNew).map(named);
  return { ofReadings: [...cuts, ...paused, ...unnamed], ofScores: [...paused, ...unnamed, ...gapsIn(whole, axis).filter(isNew)] };
}

// A band that follows a cycle needs a day in view to make sense. One that follows other readings from row to
// row can only be told from the line close up.
function rowsInView(incident, rows) {
  const [{ expected, reach } = {}] = incident?.during ? incident.rows.features : [];
  if (!expected) return rows;
  const steps = expected.slice(1).flatMap((centre, index) => (centre === null || !reach[index] ? [] : [Math.abs(centre - expected[index]) / reach[index]]));
  const [first, last] = incident.during;
  const isJagged = quantile(ascending(steps), 0.5) > 0.2;
  return rows.filter(({ index }) => !isJagged || (index >= first - ROWS_BESIDE_A_JAGGED_BAND && index <= last + ROWS_BESIDE_A_JAGGED_BAND));
}

// As for a running total, whose band is no thicker than its line.
function hasThinBand(incident, rows) {
  const [{ expected, reach } = {}] = incident?.during && !isSilence(incident) ? incident.rows.features : [];
  if (!expected) return false;
  const [low, high] = extent(rows.map(({ index }) => expected[index]));
  const usual = quantile(ascending(rows.map(({ index }) => reach[index]).filter(Boolean)), 0.5);
  return usual < (high - low) / 100;
}

function captionOf({ name, is_forecast }, cause, asDifference) {
  const [observed, expected] = cause ? apart(cause.observed, cause.expected) : [];
  const peak = cause ? `${observed} at the peak, expected ${expected} · ${percent(cause.share)} of the cause` : "";
  return [element("strong", {}, name, asDifference ? ", less what was expected" : ""), note([peak, is_forecast && "forecast from its recent past"].filter(Boolean).join(" · "))];
}

function showCharts({ place, incident, key }, run, wantsDifference) {
  const columns = incident ? incident.rows : key?.rows;
  const axis = axisOf(pointsOf(key?.timeline), pointsOf(columns));
  const [rows, whole] = [rowsOf(columns, axis, incident?.during ?? []), placed(pointsOf(key?.timeline), axis)];
  byId("charts").hidden = !rows.length && !whole.length;
  if (byId("charts").hidden) return [];

  const held = extent([...whole, ...rows].map(({ x }) => x));
  const marked = incident ? [incident] : (key.incidents ?? run.incidents.filter((each) => each.key === place.key));
  const spans = marked.flatMap((each) => spanOf(each, rows, axis, held, run));
  const ends = spans.flatMap(({ from, to }) => [from, to]);
  const everything = padded(extent([...held, ...ends]), 0.01);
  const inView = rowsInView(incident, rows);
  const asDifference = wantsDifference ?? hasThinBand(incident, inView);
  byId("difference").ariaPressed = String(asDifference);
  const detail = rows.length ? padded(extent([...inView.map(({ x }) => x), ...(incident ? ends : [])]), 0.01) : null;
  const around = spans.length ? padded(extent([...ends, ...ends.map((x) => x - (held[1] - held[0]) / 20)]), 0.5) : everything;
  const asked = [place.from, place.to].map((text) => axis.read(text ?? "none"));
  const zoom = asked[0] < asked[1] && asked.every((x) => !axis.isDated || isDate(x)) ? asked : null;
  const range = zoom ?? (incident ? (detail ?? around) : everything);
  const onZoom = (to) => zoomTo(to && to.map(axis.toText));
  zooming = { range, everything, onZoom, anchor: Math.max(range[0], Math.min(incident && spans.length ? spans[0].from : held[1], range[1])) };
  byId("zoom-reset").hidden = !zoom;

  const describe = (point) => [when(point, run), point.time === null ? "" : `${positionWord(run)} ${count(point.position)}`].filter(Boolean).join(" · ");
  const gaps = gapsOf(columns, rows, whole, key?.pauses ?? [], axis);
  const frame = { axis, range, spans, describe, onZoom };
  const causeOf = ({ name }) => incident?.causes.find(({ feature }) => feature === name);
  const features = (rows.length ? columns.features : []).filter((each, rank) => !rank || !(causeOf(each)?.share < SHARE_WORTH_A_CHART));
  const targets = figuresIn(byId("readings"), features.map((each) => captionOf(each, causeOf(each), asDifference)));
  byId("readings").classList.toggle("has-leader", Boolean(incident));
  features.forEach((each, index) => drawReadings(targets[index], rows, each, { ...frame, range: zoom ?? detail, gaps: gaps.ofReadings }, asDifference));

  // The rows that are held take the place of the coarser points of the whole run.
  const stretches = stretchesOf(rows, gaps.ofReadings.filter(({ text }) => text === "Not kept"));
  const coarse = whole.filter((point) => !stretches.some((each) => isIn([each[0].x, each.at(-1).x])(point)));
  const scored = [...coarse, ...rows.filter(({ score }) => score !== null)].sort((a, b) => a.x - b.x);
  const each = key?.timeline?.each > 1 && coarse.filter(isIn(range)).length > FEW_POINTS / 4 ? ` · a point is the highest of up to ${plural(key.timeline.each, run.row_word)}` : "";
  byId("scores").hidden = !scored.length;
  byId("scores").className = !features.length ? "alone" : incident ? "" : "apart";
  byId("scores").firstChild.replaceChildren(element("strong", {}, incident || zoom ? "Score" : "Score over the whole run"), note(`flagged above 1×${each}`));
  if (scored.length) drawScores(byId("scores").lastChild, scored, { ...frame, gaps: gaps.ofScores });
  showLegend(features.length > 0, rows.some(({ isMuted, score }) => isMuted && score > 1), spans.length > 0, run);

  return [
    !incident && features.length ? `The readings are its latest ${plural(rows.length, run.row_word)}.` : "",
    !incident && key.feature_count > features.length && features.length ? `${features.length} of ${count(key.feature_count)} features are shown.` : "",
    axis.isDated ? "Times are UTC." : axis.byTime ? "" : `The axis counts ${positionWord(run)}s${axis.whyByRow && `, since ${axis.whyByRow}`}.`,
    axis.misplaced ? `Drawn between their neighbours, since their times are unknown or far from the rest: ${plural(axis.misplaced, "point")}.` : "",
    zoom && !run.finished ? "While zoomed, the charts do not follow the stream." : isTouch ? "" : "Drag to zoom.",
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

function factsOf(incident, run) {
  const at = (index) => ({ position: incident.rows.position[index], time: incident.rows.time[index] });
  const seconds = secondsOf(incident, run);
  const last = when(endOf(incident, run), run);
  const lastFlag = incident.is_earlier && incident.end.time === null && incident.during ? when(at(incident.during[1]), run) : last;
  const flags = plural(incident.count, `flagged ${run.row_word}`);
  const start = incident.is_earlier ? "before this run" : "";
  const end = isUnresolved(incident) ? [incident.ended_by ? "Open at the end" : "Still open", isSilence(incident) ? "" : `last flag ${lastFlag}`] : [lastFlag, ENDINGS[incident.ended_by].toLowerCase()];
  if (isSilence(incident)) {
    const length = !seconds ? [] : [["Duration", `${isUnresolved(incident) ? "at least " : ""}${duration(seconds)}`]];
    return [["Last record", when(incident.start, run), start], ["End", ...end], ...length];
  }
  const strength = `${multiple(incident.peak)} the threshold`;
  return [
    ["Start", when(incident.start, run), incident.start.time === null ? "" : start],
    ["Peak", ...((incident.peak_index ?? null) === null ? [strength] : [when(at(incident.peak_index), run), strength])],
    ["End", ...end],
    ["Duration", ...(seconds ? [duration(seconds), flags] : [flags])],
  ];
}

function isInside([x, y], { mean, covariance: [[xx, xy], [, yy]], threshold_sq }) {
  const [dx, dy] = [x - mean[0], y - mean[1]];
  return dx ** 2 / xx + (dy - (xy / xx) * dx) ** 2 / (yy - (xy * xy) / xx) <= threshold_sq;
}

function showPair(incident) {
  const { ellipse: shape, rows, during, peak_index } = incident ?? {};
  byId("pair").hidden = true;
  if (!["level", "shift"].includes(incident?.test) || !(rows?.features.length >= 2) || peak_index === null) return;
  const [first, second] = rows.features;
  const pointAt = (index) => [first.value[index], second.value[index]];
  const where = (fits) => [...rows.score.keys()].filter(fits).map(pointAt).filter((point) => !point.includes(null));
  const normal = where((index) => index < during[0] && rows.score[index] !== null && rows.score[index] <= 1);
  // Under a cycle or another mode the ellipse was elsewhere for the earlier rows, and would mislead.
  const hasEllipse = shape && incident.test === "level" && normal.filter((point) => !isInside(point, shape)).length < SHARE_OUTSIDE_A_USEFUL_ELLIPSE * normal.length;
  if (!hasEllipse && !(incident.causes[1]?.share >= SHARE_WORTH_A_CHART)) return;
  byId("ellipse-note").hidden = !hasEllipse;
  byId("pair").hidden = false;
  const [caption, target] = byId("pair").querySelector("figure").children;
  caption.replaceChildren(note("across"), element("strong", {}, first.name), note("up"), element("strong", {}, second.name));
  const flagged = where((index) => index >= during[0] && index <= during[1] && rows.score[index] > 1);
  drawPair(target, hasEllipse && shape, { normal, flagged, peak: pointAt(peak_index) });
}

function showLearned(key) {
  const { features, feature_count, is_rate, modes, cycles, cycle_count } = key?.learned ?? {};
  byId("learned").hidden = !modes;
  if (!modes) return;
  const kinds = { day: "a daily cycle", week: "a weekly cycle", period: "the cycle of its period" };
  const found = [...new Set(cycles.map(({ kind }) => kinds[kind]))].join(" and ");
  byId("learned-note").textContent = [
    found ? `It follows ${found}.` : "It follows no cycle. One is taken up once it has shown itself at least twice.",
    cycle_count > cycles.length ? `${cycles.length} of ${count(cycle_count)} cycles are drawn.` : "",
    modes.length > 1 ? `It knows ${modes.length} modes, and a change between them is normal.` : "It knows one mode.",
    `The table has each mean and standard deviation${found ? ", apart from the cycle" : ""}${feature_count > features.length ? `, for ${features.length} of ${count(feature_count)} features` : ""}.`,
  ].join(" ");
  const nameOf = (name) => (is_rate[features.indexOf(name)] ? `${name}, as a rate` : name);
  const targets = figuresIn(byId("cycles"), cycles.map(({ feature, kind }) => [element("strong", {}, nameOf(feature)), note(kind === "period" ? "through its period" : `through the ${kind}, in UTC`)]));
  cycles.forEach((cycle, index) => drawCycle(targets[index], cycle, key.rows.time.some(isDate)));
  const usual = ({ mean, std }, j) => (mean[j] === null ? "–" : std[j] ? `${apart(mean[j], mean[j] + std[j])[0]} ± ${number(std[j], 2)}` : `always ${number(mean[j])}`);
  const headings = modes.map(({ is_present }, index) => (modes.length > 1 ? `Mode ${index + 1}${is_present ? " (now)" : ""}` : "Usual"));
  fillTable(byId("modes"), ["Feature", ...headings], features.map((name, j) => ({ cells: [nameOf(name), ...modes.map((mode) => usual(mode, j))] })), modes.map((_, index) => index + 1));
}

function remarkOn({ place, incident, key }, run) {
  if (incident) return REASONS[incident.test] ?? "";
  if (place.incident) return `That incident is not ${embedded ? "in this report" : "held here: it is an old one, or another worker or an earlier run had it"}.`;
  if (!key) return embedded ? "This report has no model of this key." : "This key has no model here.";
  if (key.warmup < 1) return `Warm-up is ${percent(key.warmup)} done. Nothing is judged until it ends.`;
  return key.timeline?.score.length ? "" : `No ${run.row_word} has been judged in this run${run.finished ? "" : " yet"}.`;
}

function showView(view, run, wantsDifference) {
  const { place, incident, key } = view;
  const name = incident?.name ?? key?.name ?? place.key ?? "";
  const subject = run.has_keys ? (place.key === undefined ? "All keys" : name) : "";
  const link = element("a", { href: addressOf(place.key === undefined ? { view: "all" } : { key: place.key }) }, subject || "The stream");
  fill(byId("subject"), ...(incident ? [subject ? link : "", subject ? ": " : "", sentenceOf(incident)] : [subject || "The stream"]));
  const listed = run.keys.find((each) => each.key === place.key);
  const states = incident ? [badge(capital(incident.severity), incident.severity === "critical" ? "alarm" : "warn"), stateOf(incident), subject ? "" : link] : [listed ? keyState(listed, run) : ""];
  fill(byId("subject-state"), ...states);
  byId("sentence").textContent = remarkOn(view, run);
  const fact = ([term, text, remark = ""]) => element("div", {}, element("dt", {}, term), element("dd", {}, text, note(remark)));
  fill(byId("facts"), ...(incident ? factsOf(incident, run) : []).map(fact));
  const notes = showCharts(view, run, wantsDifference);
  const isBare = incident && !incident.rows?.position.length && incident.key !== null;
  const bare = incident?.is_earlier ? "Its readings came before this run." : "Its readings were not kept: only the strongest incidents have theirs.";
  const partial = embedded && !incident && key && place.key !== undefined && !key.rows ? "A report has the readings and the model of its foremost keys only." : "";
  byId("view-note").textContent = [isBare ? bare : "", partial, ...notes].filter(Boolean).join(" ");
  showPair(incident);
  showLearned(incident ? null : key);
}
