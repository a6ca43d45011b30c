// The top of the page, and the lists of incidents and keys.

const collator = new Intl.Collator("en", { numeric: true });
const signatures = new WeakMap();

// Leaves a node alone if nothing has changed, so that a selection or a click in it survives a refresh.
function fill(node, ...children) {
  const made = element("div", {}, ...children);
  if (signatures.get(node) === made.innerHTML) return;
  signatures.set(node, made.innerHTML);
  node.replaceChildren(...made.childNodes);
}

// An item keeps its link from one refresh to the next, and with it the focus.
function fillList(list, items) {
  const links = new Map([...list.children].map((link) => [link.getAttribute("href"), link]));
  const wanted = items.map(({ place, isCurrent, parts }) => {
    const link = links.get(addressOf(place)) ?? element("a", { href: addressOf(place) });
    link.ariaCurrent = String(isCurrent);
    fill(link, ...parts);
    return link;
  });
  const focused = document.activeElement;
  for (const link of links.values()) if (!wanted.includes(link)) link.remove();
  wanted.forEach((link, index) => list.children[index] === link || list.insertBefore(link, list.children[index] ?? null));
  if (wanted.includes(focused) && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

// `lostAt` is when the server last answered, if it has stopped.
function statusOf(run, lostAt) {
  if (embedded) return ["Report", "quiet"];
  if (lostAt && !run) return ["Not connected", "warn"];
  if (lostAt) return [`Not connected. All figures are as of ${dateOf(run.now)} UTC, ${duration(Math.round((Date.now() - lostAt) / 1000))} ago`, "warn"];
  if (run.finished) return ["Finished", "quiet"];
  if (run.problem) return [run.problem, "alarm"];
  return run.quiet ? [`No records for ${duration(Math.floor(run.quiet))}`, "warn"] : ["Live", "good"];
}

function showStatus(run, lostAt) {
  const [text, tone] = statusOf(run, lostAt);
  Object.assign(byId("status"), { textContent: text, className: `badge ${tone}`, hidden: false });
  document.body.classList.toggle("lost", Boolean(lostAt));
  const open = run?.unresolved ? `${count(run.unresolved)} open` : "";
  const doubt = lostAt ? "Not connected" : run.problem ? "Unhealthy" : run.quiet ? "No records" : "";
  document.title = [lostAt ? "" : open, doubt, document.querySelector("h1").textContent, "streammahal"].filter(Boolean).join(" · ");
}

function noticesOf(run, lostAt) {
  const { unresolved, finished, models, warming } = run;
  const isUnjudged = !run.judged && warming === models;
  const notices = [];
  if (unresolved) {
    const verb = lostAt ? (unresolved === 1 ? "was" : "were") : unresolved === 1 ? "is" : "are";
    const open = `${plural(unresolved, "incident")} ${verb} open${lostAt ? ` at ${dateOf(run.now)} UTC` : ""}`;
    notices.push([finished ? `The run ended with ${plural(unresolved, "incident")} still open` : open, "alarm"]);
  }
  if (!run.rows && (finished || isUnjudged)) notices.push([finished ? "Nothing was judged: there was no usable record" : `No ${run.row_word} has been read yet`, "warn"]);
  else if (isUnjudged) {
    const progress = `${percent(run.warmup)} done${models > 1 ? " at most" : ""}`;
    notices.push([finished ? `Nothing was judged: the run ended in warm-up, which was ${progress}` : `Nothing is judged yet: warm-up is ${progress}`, "warn"]);
  } else if (warming) notices.push([`In warm-up, so not judged: ${count(warming)} of ${plural(models, "key")}`, "warn"]);
  if (run.quiet && run.rows && !lostAt) notices.push([`No ${run.rejected ? "usable " : ""}records for ${duration(Math.floor(run.quiet))}`, "warn"]);
  if (!notices.length && !run.problem) {
    const calm = finished ? (run.opened ? `${plural(run.opened, "incident")}, and none open at the end` : "No incidents") : "No incident is open";
    notices.push(lostAt ? [`No incident was open at ${dateOf(run.now)} UTC`, "quiet"] : [calm, finished && run.opened ? "quiet" : "good"]);
  }
  return [...(run.problem ? [[run.problem, "alarm"]] : []), ...notices];
}

function showNotices(run, lostAt) {
  const notices = noticesOf(run, lostAt).map(([text, tone]) => element("p", { className: tone }, text));
  fill(byId("notices"), ...notices, run.mutes.length ? element("p", { id: "mutes", className: "warn" }, `Muted: ${run.mutes.join("; ")}`) : "");
}

function showTotals(run, lostAt) {
  const rows = `${run.row_word}s`;
  const total = (name, value, remark, tone = "") =>
    element("div", {}, note(name), element("strong", { className: tone }, value === null ? "unknown" : count(value)), note(remark));
  const share = (part, whole, noun) => `${number((100 * part) / (whole || 1), 2)}% of ${noun}`;
  const rate = run.finished ? "in all" : lostAt ? "when last heard" : `${number(run.rate, 2)} a second`;
  // A worker that has lost its broker holds no state until it is back.
  const open = run.problem && !run.models ? "unknown how many are open" : `${count(run.unresolved)} open${run.finished ? " at the end" : lostAt ? " then" : ""}`;
  const keys = [run.warming && `${count(run.warming)} in warm-up`, run.evictions && `${count(run.evictions)} evicted`].filter(Boolean).join(", ");
  fill(
    byId("totals"),
    total("Records", run.records, rate),
    run.row_word === "record" ? "" : total(capital(rows), run.rows, [run.row_seconds && `of ${duration(run.row_seconds)}`, run.cut_short && `${count(run.cut_short)} cut short`].filter(Boolean).join("; ")),
    total("Judged", run.judged, share(run.judged, run.rows, rows), run.rows && !run.judged ? "warn" : ""),
    total("Flagged", run.flagged, run.judged ? share(run.flagged, run.rows, rows) : "none was judged"),
    total("Incidents", run.opened, open, run.unresolved ? "alarm" : ""),
    run.has_keys ? total("Keys", run.models, keys) : "",
    run.left_out ? total("Left out", run.left_out, `${rows} with no model`, "warn") : "",
    run.muted || run.mutes.length ? total("Muted", run.muted, `${rows}; ${count(run.mutes.length)} in force`, "warn") : "",
    total("Set aside", run.rejected, share(run.rejected, run.records + run.rejected, "records"), run.rejected ? "warn" : ""),
    run.has_lag ? total("Lag", lostAt ? null : run.lag, "records not yet read") : "",
  );
}

function showSetAside({ rejected, set_aside }) {
  const reason = (amount, text, place) => element("p", { className: "item" }, element("span", {}, text), element("strong", {}, count(amount)), note(place));
  const others = rejected - set_aside.reduce((sum, kind) => sum + kind.count, 0);
  byId("set-aside").hidden = !rejected;
  fill(byId("reasons"), ...set_aside.map((kind) => reason(kind.count, kind.reason, `The latest: ${kind.place}`)), others > 0 ? reason(others, "Other reasons", "") : "");
}

// Unresolved incidents come first in every order.
function ordered(incidents, order, run) {
  const start = (incident) => incident.start.time ?? incident.start.position ?? -1;
  const length = (incident) => secondsOf(incident, run) ?? incident.count;
  const compare = {
    latest: () => 0,
    strongest: (a, b) => b.strength - a.strength,
    longest: (a, b) => length(b) - length(a),
    key: (a, b) => collator.compare(a.name, b.name),
  }[order];
  return incidents.toSorted((a, b) => isUnresolved(b) - isUnresolved(a) || compare(a, b) || start(b) - start(a) || collator.compare(a.id, b.id));
}

const placeOf = ({ key, id }) => (key === null ? { incident: id } : { key, incident: id });

function showIncidents(run, { order, most, find }, currentId) {
  const item = (incident) => {
    const seconds = secondsOf(incident, run);
    const figures = [when(incident.start, run), seconds ? duration(seconds) : "", isSilence(incident) ? "" : `peak ${multiple(incident.peak)}`];
    const severity = incident.severity === "critical" ? element("span", { className: "alarm" }, " · critical") : "";
    const name = run.has_keys ? [element("strong", {}, incident.key === null ? "All keys" : incident.name)] : [];
    const [first, ...rest] = [...name, element("span", {}, sentenceOf(incident))];
    const parts = [first, stateOf(incident), ...rest, note(figures.filter(Boolean).join(" · "), severity)];
    return { place: placeOf(incident), isCurrent: incident.id === currentId, parts };
  };
  const listed = ordered(run.incidents, order, run).slice(0, most.incidents);
  fillList(byId("incident-list"), listed.map(item));
  const all = find ? run.incidents_found : Math.max(run.opened, run.incidents_found);
  const isChoice = run.incidents.length < all ? " The strongest and the latest are kept." : "";
  const none = find ? "None of such a key." : run.finished ? "None." : "None so far.";
  byId("incident-note").textContent = !all ? none : listed.length < all ? `${count(listed.length)} of ${count(all)}.${isChoice}` : "";
  byId("more-incidents").hidden = listed.length >= (embedded ? run.incidents.length : Math.min(run.incidents_found, MOST_LISTED));
  byId("order").hidden = run.incidents.length < 2;
  byId("order").lastElementChild.hidden = !run.has_keys;
}

function keyState({ has_incident, is_silent, is_muted, warmup }, run) {
  if (has_incident) return badge(is_silent ? "Silent" : run.finished ? "Open at the end" : "Incident", "alarm");
  if (is_muted) return badge("Muted", "warn");
  if (warmup === null) return badge("No model", "warn");
  if (warmup < 1) return badge(`Warm-up ${percent(warmup)}`, "warn");
  return run.quiet || run.problem ? badge(run.problem ? "Not read" : "No records", "quiet") : badge("Ready", "good");
}

function showKeys(run, { most, find }, place) {
  byId("keys").hidden = byId("find").hidden = !run.has_keys;
  const flags = (key) => (run.finished ? (key.flags ?? 0) : 0);
  const isSought = ({ key }) => key === find;
  const keys = run.keys.toSorted((a, b) => isSought(b) - isSought(a) || b.has_incident - a.has_incident || flags(b) - flags(a) || collator.compare(a.name, b.name));
  const row = (name, flagged, state) => [element("span", {}, name), element("span", { className: "figures" }, note(flagged === null ? "" : plural(flagged, "flag")), state)];
  const items = keys.slice(0, most.keys).map((key) => ({ place: { key: key.key }, isCurrent: key.key === place.key && !place.incident, parts: row(key.name, key.flags, keyState(key, run)) }));
  const all = { place: { view: "all" }, isCurrent: place.view === "all", parts: row("All keys", run.flagged, "") };
  fillList(byId("key-list"), find ? items : [all, ...items]);
  const isPartial = embedded && embedded.run.keys.length < embedded.run.keys_found;
  const reach = isPartial ? ` This report has the first ${count(embedded.run.keys.length)} keys.` : "";
  byId("key-note").textContent = (find && !items.length ? "No such key." : items.length < run.keys_found ? `${count(items.length)} of ${count(run.keys_found)}.` : "") + reach;
  byId("more-keys").hidden = items.length >= (embedded ? keys.length : Math.min(run.keys_found, MOST_LISTED));
}
