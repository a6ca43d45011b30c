// The view of one incident, one key or all keys. `view` is {place, incident, key}, with null for what is not held.

const SHARE_OUTSIDE_A_USEFUL_ELLIPSE = 0.1;

function factsOf(incident, run) {
  const at = (index) => ({ position: incident.rows.position[index], time: incident.rows.time[index] });
  const seconds = secondsOf(incident, run);
  const last = when(endOf(incident, run), run);
  const lastFlag =
    incident.is_earlier && incident.end.time === null && incident.during ? when(at(incident.during[1]), run) : last;
  const flags = plural(incident.count, `flagged ${run.row_word}`);
  const start = incident.is_earlier ? "before this run" : "";
  const end = isUnresolved(incident)
    ? [incident.ended_by ? "Open at the end" : "Still open", isSilence(incident) ? "" : `last flag ${lastFlag}`]
    : [lastFlag, ENDINGS[incident.ended_by].toLowerCase()];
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
  const where = (fits) =>
    [...rows.score.keys()]
      .filter(fits)
      .map(pointAt)
      .filter((point) => !point.includes(null));
  const normal = where((index) => index < during[0] && rows.score[index] !== null && rows.score[index] <= 1);
  // Under a cycle or another mode the ellipse was elsewhere for the earlier rows, and would mislead.
  const hasEllipse =
    shape &&
    incident.test === "level" &&
    normal.filter((point) => !isInside(point, shape)).length < SHARE_OUTSIDE_A_USEFUL_ELLIPSE * normal.length;
  if (!hasEllipse && !(incident.causes[1]?.share >= SHARE_WORTH_A_CHART)) return;
  byId("ellipse-note").hidden = !hasEllipse;
  byId("pair").hidden = false;
  const [caption, target] = byId("pair").querySelector("figure").children;
  caption.replaceChildren(
    note("across"),
    element("strong", {}, first.name),
    note("up"),
    element("strong", {}, second.name),
  );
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
  const targets = figuresIn(
    byId("cycles"),
    cycles.map(({ feature, kind }) => [
      element("strong", {}, nameOf(feature)),
      note(kind === "period" ? "through its period" : `through the ${kind}, in UTC`),
    ]),
  );
  cycles.forEach((cycle, index) => drawCycle(targets[index], cycle, key.rows.time.some(isDate)));
  const usual = ({ mean, std }, j) =>
    mean[j] === null
      ? "–"
      : std[j]
        ? `${apart(mean[j], mean[j] + std[j])[0]} ± ${number(std[j], 2)}`
        : `always ${number(mean[j])}`;
  const headings = modes.map(({ is_present }, index) =>
    modes.length > 1 ? `Mode ${index + 1}${is_present ? " (now)" : ""}` : "Usual",
  );
  fillTable(
    byId("modes"),
    ["Feature", ...headings],
    features.map((name, j) => ({ cells: [nameOf(name), ...modes.map((mode) => usual(mode, j))] })),
    modes.map((_, index) => index + 1),
  );
}

function remarkOn({ place, incident, key }, run) {
  if (incident) return REASONS[incident.test] ?? "";
  if (place.incident)
    return `That incident is not ${embedded ? "in this report" : "held here: it is an old one, or another worker or an earlier run had it"}.`;
  if (!key) return embedded ? "This report has no model of this key." : "This key has no model here.";
  if (key.warmup < 1) return `Warm-up is ${percent(key.warmup)} done. Nothing is judged until it ends.`;
  return key.timeline?.score.length
    ? ""
    : `No ${run.row_word} has been judged in this run${run.finished ? "" : " yet"}.`;
}

function showView(view, run, wantsDifference) {
  const { place, incident, key } = view;
  const name = incident?.name ?? key?.name ?? place.key ?? "";
  const subject = run.has_keys ? (place.key === undefined ? "All keys" : name) : "";
  const link = element(
    "a",
    { href: addressOf(place.key === undefined ? { view: "all" } : { key: place.key }) },
    subject || "The stream",
  );
  fill(
    byId("subject"),
    ...(incident ? [subject ? link : "", subject ? ": " : "", sentenceOf(incident)] : [subject || "The stream"]),
  );
  const listed = run.keys.find((each) => each.key === place.key);
  const states = incident
    ? [
        badge(capital(incident.severity), incident.severity === "critical" ? "alarm" : "warn"),
        stateOf(incident),
        subject ? "" : link,
      ]
    : [listed ? keyState(listed, run) : ""];
  fill(byId("subject-state"), ...states);
  byId("sentence").textContent = remarkOn(view, run);
  const fact = ([term, text, remark = ""]) =>
    element("div", {}, element("dt", {}, term), element("dd", {}, text, note(remark)));
  fill(byId("facts"), ...(incident ? factsOf(incident, run) : []).map(fact));
  const notes = showCharts(view, run, wantsDifference);
  const isBare = incident && !incident.rows?.position.length && incident.key !== null;
  const bare = incident?.is_earlier
    ? "Its readings came before this run."
    : "Its readings were not kept: only the strongest incidents have theirs.";
  const partial =
    embedded && !incident && key && place.key !== undefined && !key.rows
      ? "A report has the readings and the model of its foremost keys only."
      : "";
  byId("view-note").textContent = [isBare ? bare : "", partial, ...notes].filter(Boolean).join(" ");
  showPair(incident);
  showLearned(incident ? null : key);
}
