// What the page shows, and where its data comes from. A report holds its data; the live page asks once a second.

const MOST_LISTED = 2000;
const FIRST_LISTED = matchMedia("(max-width: 900px)").matches ? 5 : 100;
const hasAddress = location.protocol !== "about:"; // a notebook's frame has none
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const lists = { find: "", order: "latest", most: { incidents: FIRST_LISTED, keys: FIRST_LISTED } };
let chosen = placeIn(location.hash); // {key, incident, view, from, to}, each optional
let proposed = null; // the incident that is shown until someone chooses
let wantsDifference = null; // until the button is pressed, the view decides
let run = null;
let view = null;
let [heardAt, lostAt] = [Date.now(), null];
let [latestRequest, drawn] = [0, ""];

function addressOf(place) {
  return `#${new URLSearchParams(place)}`;
}

function placeIn(address) {
  return Object.fromEntries(new URLSearchParams(address.slice(1)));
}

async function ask(path, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return (await fetch(`${path}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(8000) })).json();
}

const server = {
  run: () => ask("state", { find: lists.find, most: Math.max(100, ...Object.values(lists.most)) }),
  incident: (key, incident) => ask("incident", { key, incident }),
  key: (key) => ask("key", { key }),
};

const report = {
  run() {
    if (!lists.find) return embedded.run;
    const fits = ({ key }) => key?.toLowerCase().includes(lists.find.toLowerCase());
    const [incidents, keys] = [embedded.run.incidents.filter(fits), embedded.run.keys.filter(fits)];
    return { ...embedded.run, incidents, keys, incidents_found: incidents.length, keys_found: keys.length };
  },
  incident: (_, id) => [...embedded.incidents, ...embedded.run.incidents].find((each) => each.id === id) ?? null,
  key: (key) => (key === undefined ? embedded.overall : (embedded.keys.find(([name]) => name === key)?.[1] ?? null)),
};
const source = embedded ? report : server;

// A live page stays on its incident until that has ended and another is open.
function propose({ incidents, finished }) {
  if (lists.find && !finished) return proposed;
  const [first] = ordered(incidents, finished ? "strongest" : "latest", { row_seconds: 0 });
  const present = incidents.find(({ id }) => id === proposed?.id);
  if (present && isUnresolved(present)) return present;
  return first && (finished || isUnresolved(first)) ? first : proposed;
}

async function load() {
  const next = await source.run();
  const isChosen = ["key", "incident", "view"].some((part) => part in chosen);
  if (!isChosen) proposed = propose(next);
  const place = isChosen || !proposed ? { ...chosen } : placeOf(proposed);
  const incident = place.incident ? await source.incident(place.key, place.incident) : null;
  if (incident && incident.key !== null) place.key = incident.key;
  if (!next.has_keys) place.key = "";
  return [next, { place, incident, key: await source.key(place.key) }];
}

async function refresh() {
  const request = ++latestRequest;
  try {
    const loaded = await load();
    if (request !== latestRequest) return;
    [run, view] = loaded;
    [heardAt, lostAt] = [Date.now(), null];
  } catch (error) {
    if (embedded) throw error;
    lostAt = heardAt;
  }
  show();
}

function show() {
  showStatus(run, lostAt);
  if (!run || document.hidden) return;
  showNotices(run, lostAt);
  showTotals(run, lostAt);
  showSetAside(run);
  showIncidents(run, lists, view.place.incident);
  showKeys(run, lists, view.place);
  // Drawing again would end a hover, a click or a drag.
  const content = JSON.stringify([
    view,
    wantsDifference,
    darkScheme.matches,
    run.finished,
    run.quiet === null,
    run.row_word,
    run.keys.length,
  ]);
  if (content === drawn || document.querySelector(".dragcover")) return;
  drawn = content;
  showView(view, run, wantsDifference);
}

function go(place, { replace = false } = {}) {
  chosen = place;
  if (hasAddress) history[replace ? "replaceState" : "pushState"](null, "", addressOf(place));
  return refresh();
}

// A zoom needs no new data, so it works when the server is gone too.
function zoomTo(range) {
  const { from, to, ...place } = view.place;
  const whole = place.key === undefined && !place.incident ? { view: "all" } : place;
  view.place = range ? { ...whole, from: range[0], to: range[1] } : whole;
  go(view.place, { replace: true });
}

function zoomBy(factor) {
  const { range, everything, anchor, onZoom } = drawnFrame;
  const [from, to] = range.map((end) => anchor + factor * (end - anchor));
  onZoom([Math.max(from, everything[0]), Math.min(to, everything[1])]);
}

function reveal() {
  const { top } = byId("view").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("view").scrollIntoView();
}

document.querySelector("main").onclick = async (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || (hasAddress && (event.ctrlKey || event.metaKey || event.shiftKey))) return;
  event.preventDefault();
  wantsDifference = null;
  await go(placeIn(link.getAttribute("href")));
  reveal();
};
addEventListener("hashchange", () => {
  chosen = placeIn(location.hash);
  refresh();
});
document.addEventListener("visibilitychange", () => run && show());
darkScheme.onchange = () => run && show();
byId("find").oninput = ({ target }) => {
  lists.find = target.value.trim();
  refresh();
};
onSwitch(byId("order"), (order) => {
  lists.order = order;
  show();
});
for (const list of ["incidents", "keys"]) {
  byId(`more-${list}`).onclick = () => {
    lists.most[list] = Math.min(Math.max(3 * lists.most[list], 30), MOST_LISTED);
    refresh();
  };
}
byId("zoom-in").onclick = () => zoomBy(1 / 3);
byId("zoom-out").onclick = () => zoomBy(3);
byId("zoom-all").onclick = () => drawnFrame.onZoom(drawnFrame.everything);
byId("zoom-reset").onclick = () => {
  zoomTo(null);
  byId("zoom-in").focus();
};
byId("difference").onclick = ({ target }) => {
  wantsDifference = target.ariaPressed !== "true";
  show();
};

await refresh();
if (chosen.incident || chosen.key) reveal();
while (!embedded) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  await refresh();
}
