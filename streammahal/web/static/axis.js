// The x axis that a view's charts share, and the gaps in their lines.

const DAY = 86_400;
const MOST_UNDATED_IN_A_ROW = 5;
const STEPS_IN_A_GAP = 5;

const ascending = (values) => values.toSorted((a, b) => a - b);
const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))];
const pointsOf = (columns) =>
  (columns?.position ?? []).map((position, index) => ({
    index,
    position,
    time: columns.time[index],
    score: columns.score[index],
  }));

// It goes by time. A few rows whose times are unknown, or far from all others, are put between their
// neighbours. With more than a few that would be guesswork, so then it goes by row. So it does if
// most rows share a time with others, as after a burst into a topic.
function axisOf(wholeRun, detail) {
  const points = [...wholeRun, ...detail].sort((a, b) => a.position - b.position);
  const times = ascending(
    (wholeRun.length >= 20 ? wholeRun : points).map(({ time }) => time).filter((time) => time !== null),
  );
  const [low, high] = [0.25, 0.75].map((share) => quantile(times, share));
  const slack = Math.max(20 * (high - low), DAY);
  const isUsable = (time) => time !== null && time >= low - slack && time <= high + slack;
  const dated = points.filter(({ time }) => isUsable(time));
  const distinct = points.filter(({ position }, index) => position !== points[index - 1]?.position);
  let undated = 0;
  const isTooCoarse = 4 * new Set(detail.map(({ time }) => time)).size < detail.length;
  const byTime =
    dated.length > 0 &&
    !isTooCoarse &&
    distinct.every(({ time }) => (undated = isUsable(time) ? 0 : undated + 1) <= MOST_UNDATED_IN_A_ROW);
  const isDated = byTime && isDate(dated[0].time);

  function between(position) {
    const next = dated.findIndex((each) => each.position >= position);
    if (next <= 0) return dated.at(next).time;
    const [before, after] = [dated[next - 1], dated[next]];
    return (
      before.time + ((after.time - before.time) * (position - before.position)) / (after.position - before.position)
    );
  }

  return {
    byTime,
    isDated,
    whyByRow: !times.length
      ? ""
      : dated.length === points.length
        ? "many share one time"
        : "some times are unknown or far from the rest",
    misplaced: byTime ? distinct.filter(({ time }) => !isUsable(time)).length : 0,
    // Null for a row of an earlier run that cannot be placed.
    place: ({ time, position }) =>
      !byTime ? position : isUsable(time) ? time : position === null ? null : between(position),
    toText: (x) => (isDated ? iso(x) : String(Number(x.toPrecision(12)))),
    toPlot: (x) => (isDated ? iso(x).replace("T", " ").slice(0, -1) : x),
    // From an address or from Plotly; NaN if it is for another kind of axis.
    read: (text) =>
      isDated
        ? /^\d{4}-/.test(text)
          ? Date.parse(`${text.replace(" ", "T").replace("Z", "")}Z`) / 1000
          : NaN
        : Number(text),
  };
}

const placed = (points, axis) => points.map((point) => ({ ...point, x: axis.place(point) })).sort((a, b) => a.x - b.x);

// Each pair of neighbours that lie much further apart than most, as {from, to}.
function gapsIn(points, axis) {
  const steps = points.slice(1).map(({ x }, index) => ({ from: points[index].x, to: x }));
  const usual = quantile(ascending(steps.map(({ from, to }) => to - from).filter(Boolean)), 0.9);
  return axis.byTime ? steps.filter(({ from, to }) => to - from > STEPS_IN_A_GAP * usual) : [];
}

// Pauses by the wall clock. If the records' own times ran on, they were only late, and there is no gap.
function gapsOfPauses(pauses, axis) {
  return pauses.flatMap(({ seconds, times, positions }) => {
    const [from, to] = (axis.byTime ? times : positions) ?? [null, null];
    const isGap = from !== null && to !== null && (!axis.isDated || to - from > seconds / 2);
    return isGap ? [{ from, to, text: `No records for ${duration(axis.isDated ? to - from : seconds)}` }] : [];
  });
}

// The stretches of points between the gaps.
function stretchesOf(points, gaps) {
  const stretches = [];
  points.forEach((point, index) => {
    const before = points[index - 1];
    if (!before || gaps.some(({ from, to }) => before.x <= from && to <= point.x)) stretches.push([]);
    stretches.at(-1).push(point);
  });
  return stretches;
}
