// The state of the run: the status, the notices, the totals and what was set aside.

// `lostAt` is when the server last answered, if it has stopped.
function statusOf(run, lostAt) {
  if (embedded) return ["Report", "quiet"];
  if (lostAt && !run) return ["Not connected", "warn"];
  if (lostAt)
    return [
      `Not connected. All figures are as of ${dateOf(run.now)} UTC, ${duration(Math.round((Date.now() - lostAt) / 1000))} ago`,
      "warn",
    ];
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
  document.title = [lostAt ? "" : open, doubt, document.querySelector("h1").textContent, "streammahal"]
    .filter(Boolean)
    .join(" · ");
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
  if (!run.rows && (finished || isUnjudged))
    notices.push([
      finished ? `Nothing was judged: there was no usable ${run.row_word}` : `No ${run.row_word} has been read yet`,
      "warn",
    ]);
  else if (isUnjudged) {
    const progress = `${percent(run.warmup)} done${models > 1 ? " at most" : ""}`;
    notices.push([
      finished
        ? `Nothing was judged: the run ended in warm-up, which was ${progress}`
        : `Nothing is judged yet: warm-up is ${progress}`,
      "warn",
    ]);
  } else if (warming)
    notices.push([`In warm-up, so not judged: ${count(warming)} of ${plural(models, "key")}`, "warn"]);
  if (run.quiet && run.rows && !lostAt)
    notices.push([`No ${run.rejected ? "usable " : ""}records for ${duration(Math.floor(run.quiet))}`, "warn"]);
  if (!notices.length && !run.problem) {
    const calm = finished
      ? run.opened
        ? `${plural(run.opened, "incident")}, and none open at the end`
        : "No incidents"
      : "No incident is open";
    notices.push(
      lostAt
        ? [`No incident was open at ${dateOf(run.now)} UTC`, "quiet"]
        : [calm, finished && run.opened ? "quiet" : "good"],
    );
  }
  return [...(run.problem ? [[run.problem, "alarm"]] : []), ...notices];
}

function showNotices(run, lostAt) {
  const notices = noticesOf(run, lostAt).map(([text, tone]) => element("p", { className: tone }, text));
  fill(
    byId("notices"),
    ...notices,
    run.mutes.length ? element("p", { id: "mutes", className: "warn" }, `Muted: ${run.mutes.join("; ")}`) : "",
  );
}

function showTotals(run, lostAt) {
  const rows = `${run.row_word}s`;
  const total = (name, value, remark, tone = "") =>
    element(
      "div",
      {},
      note(name),
      element("strong", { className: tone }, value === null ? "unknown" : count(value)),
      note(remark),
    );
  const share = (part, whole, noun) => `${number((100 * part) / (whole || 1), 2)}% of ${noun}`;
  const rate = run.finished ? "in all" : lostAt ? "when last heard" : `${number(run.rate, 2)} a second`;
  // A worker that has lost its broker holds no state until it is back.
  const open =
    run.problem && !run.models
      ? "unknown how many are open"
      : `${count(run.unresolved)} open${run.finished ? " at the end" : lostAt ? " then" : ""}`;
  const keys = [run.warming && `${count(run.warming)} in warm-up`, run.evictions && `${count(run.evictions)} evicted`]
    .filter(Boolean)
    .join(", ");
  fill(
    byId("totals"),
    total("Records", run.records, rate),
    run.row_word === "record"
      ? ""
      : total(
          capital(rows),
          run.rows,
          [run.row_seconds && `of ${duration(run.row_seconds)}`, run.cut_short && `${count(run.cut_short)} cut short`]
            .filter(Boolean)
            .join("; "),
        ),
    total("Judged", run.judged, share(run.judged, run.rows, rows), run.rows && !run.judged ? "warn" : ""),
    total("Flagged", run.flagged, run.judged ? share(run.flagged, run.rows, rows) : "none was judged"),
    total("Incidents", run.opened, open, run.unresolved ? "alarm" : ""),
    run.has_keys ? total("Keys", run.models, keys) : "",
    run.left_out ? total("Left out", run.left_out, `${rows} with no model`, "warn") : "",
    run.muted || run.mutes.length
      ? total("Muted", run.muted, `${rows}; ${count(run.mutes.length)} in force`, "warn")
      : "",
    total(
      "Set aside",
      run.rejected,
      share(run.rejected, run.records + run.rejected, "records"),
      run.rejected ? "warn" : "",
    ),
    run.has_lag ? total("Lag", lostAt ? null : run.lag, "records not yet scored") : "",
  );
}

function showSetAside({ rejected, set_aside }) {
  const reason = (amount, text, place) =>
    element("p", { className: "item" }, element("span", {}, text), element("strong", {}, count(amount)), note(place));
  const others = rejected - set_aside.reduce((sum, kind) => sum + kind.count, 0);
  byId("set-aside").hidden = !rejected;
  fill(
    byId("reasons"),
    ...set_aside.map((kind) => reason(kind.count, kind.reason, `The latest: ${kind.place}`)),
    others > 0 ? reason(others, "Other reasons", "") : "",
  );
}
