// The lists of incidents and keys.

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
  wanted.forEach(
    (link, index) => list.children[index] === link || list.insertBefore(link, list.children[index] ?? null),
  );
  if (wanted.includes(focused) && document.activeElement !== focused) focused.focus({ preventScroll: true });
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
  return incidents.toSorted(
    (a, b) => isUnresolved(b) - isUnresolved(a) || compare(a, b) || start(b) - start(a) || collator.compare(a.id, b.id),
  );
}

const placeOf = ({ key, id }) => (key === null ? { incident: id } : { key, incident: id });

function showIncidents(run, { order, most, find }, currentId) {
  const item = (incident) => {
    const seconds = secondsOf(incident, run);
    const figures = [
      when(incident.start, run),
      seconds ? duration(seconds) : "",
      isSilence(incident) ? "" : `peak ${multiple(incident.peak)}`,
    ];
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
  byId("incident-note").textContent = !all
    ? none
    : listed.length < all
      ? `${count(listed.length)} of ${count(all)}.${isChoice}`
      : "";
  byId("more-incidents").hidden =
    listed.length >= (embedded ? run.incidents.length : Math.min(run.incidents_found, MOST_LISTED));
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
  const keys = run.keys.toSorted(
    (a, b) =>
      isSought(b) - isSought(a) ||
      b.has_incident - a.has_incident ||
      flags(b) - flags(a) ||
      collator.compare(a.name, b.name),
  );
  const row = (name, flagged, state) => [
    element("span", {}, name),
    element("span", { className: "figures" }, note(flagged === null ? "" : plural(flagged, "flag")), state),
  ];
  const items = keys
    .slice(0, most.keys)
    .map((key) => ({
      place: { key: key.key },
      isCurrent: key.key === place.key && !place.incident,
      parts: row(key.name, key.flags, keyState(key, run)),
    }));
  const all = { place: { view: "all" }, isCurrent: place.view === "all", parts: row("All keys", run.flagged, "") };
  fillList(byId("key-list"), find ? items : [all, ...items]);
  const isPartial = embedded && embedded.run.keys.length < embedded.run.keys_found;
  const reach = isPartial ? ` This report has the first ${count(embedded.run.keys.length)} keys.` : "";
  byId("key-note").textContent =
    (find && !items.length
      ? "No such key."
      : items.length < run.keys_found
        ? `${count(items.length)} of ${count(run.keys_found)}.`
        : "") + reach;
  byId("more-keys").hidden = items.length >= (embedded ? keys.length : Math.min(run.keys_found, MOST_LISTED));
}
