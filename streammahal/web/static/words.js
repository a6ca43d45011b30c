// Numbers, times and incidents in words.

const ENDINGS = {
  recovery: "Recovered",
  new_normal: "New normal",
  silence: "Fell silent",
  eviction: "Key dropped",
  end_of_input: "Open at the end",
  reset: "Reset",
  retired: "Retired",
  moved: "Key moved",
};
const REASONS = {
  level: "Outside the range expected for that time and for the other readings.",
  jump: "A sudden change, against a forecast from its recent past.",
  shift: "A lasting shift. It runs to one side, though single readings may lie inside the band.",
  stuck: "It has repeated one value for much longer than it ever did.",
  silence: "It has sent nothing for much longer than usual.",
};

const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
const multiple = (score) => `${number(score, score < 100 ? 2 : 3)}×`;
const percent = (share) => `${Math.floor(100 * share)}%`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const badge = (text, tone) => element("span", { className: `badge ${tone}` }, text);
const note = (...parts) => element("span", { className: "note" }, ...parts);

// A time is in seconds since the epoch or, if it is too small for that, a plain count.
const isDate = (time) => time !== null && Math.abs(time) >= 1e8 && Math.abs(time) < 2.5e11;
const iso = (time) => new Date(time * 1000).toISOString();
const dateOf = (time) => iso(time).replace("T", " ").slice(0, 19);

function duration(seconds) {
  const [days, hours, minutes] = [86_400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days >= 2) return `${count(days)} days`;
  if (hours >= 1) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  if (minutes >= 2 && minutes < 5 && seconds % 60 >= 1) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return minutes >= 2 ? `${minutes} min` : `${number(seconds, 2)} s`;
}

const positionWord = (run) => (run.row_word === "window" ? "window" : run.has_offsets ? "offset" : "row");

function when({ time, position }, run) {
  if (time !== null) return isDate(time) ? dateOf(time) : `time ${number(time)}`;
  return position === null ? "in an earlier run" : `${positionWord(run)} ${count(position)}`;
}

const isSilence = ({ reason }) => reason === "silence";
const isUnresolved = ({ ended_by }) => !ended_by || ended_by === "end_of_input";

// A window's time is that of its start.
function endOf(incident, run) {
  const { time, position } = incident.end;
  return { position, time: time === null || isSilence(incident) ? time : time + run.row_seconds };
}

function secondsOf(incident, run) {
  const [start, end] = [incident.start.time, endOf(incident, run).time];
  return isDate(start) && isDate(end) ? end - start : null;
}

function stateOf(incident) {
  if (incident.ended_by) return badge(ENDINGS[incident.ended_by], isUnresolved(incident) ? "alarm" : "quiet");
  return badge(incident.status === "escalated" ? "Escalated" : "Open", "alarm");
}

// Both numbers with enough digits to show their difference.
function apart(observed, expected) {
  const needed = Math.ceil(Math.log10(Math.abs(observed / (observed - expected)))) + 1;
  const digits = Number.isFinite(needed) ? Math.min(Math.max(needed, 3), 17) : 3;
  return [observed, expected].map((value) => number(value, digits));
}

function sentenceOf(incident) {
  const [cause] = incident.causes;
  if (isSilence(incident)) return "Stopped reporting";
  if (!cause) return "Far from the usual";
  const [observed, expected] = apart(cause.observed, cause.expected);
  const isHigh = cause.observed > cause.expected;
  if (incident.test === "stuck") return `${cause.feature} stuck at ${number(cause.observed, 12)}`;
  const verbs = { jump: ["dropped to", "jumped to"], shift: ["ran low at", "ran high at"], level: ["was", "was"] };
  return `${cause.feature} ${(verbs[incident.test] ?? verbs.level)[Number(isHigh)]} ${observed}, expected ${expected}`;
}
