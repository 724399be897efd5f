// Births, fusions and splits: a line for each sub-manifold over the batches, and a list.
function lineagePanel({ batches, lives, events, note }, colourOf) {
  const lane = Math.min(22, Math.max(11, 150 / lives.length));
  const [west, east, north] = [44, 18, 8];
  const south = north + lane * lives.length;
  const lanes = new Map(lives.map(({ id }, at) => [id, north + (at + 0.5) * lane]));
  // The events of one batch stand side by side within it, in their order.
  const moments = new Map(events.map((event) => {
    const peers = events.filter(({ batch }) => batch === event.batch);
    return [event, event.batch - 0.5 + (peers.indexOf(event) + 1) / (peers.length + 1)];
  }));
  const moment = (batch, side, id) =>
    moments.get(events.find((event) => event.batch === batch && event[side].includes(id))) ?? batch;
  const frame = drawing("Sub-manifolds over the batches", south + 40, (width) => {
    const x = (batch) => west + ((batch - 0.5) / batches) * (width - west - east);
    const lines = lives.flatMap(({ id, first, last }) => {
      const [y, paint] = [lanes.get(id), css(colourOf(id))];
      const start = x(moment(first, "results", id));
      const end = x(last === null ? batches + 0.5 : moment(last, "sources", id));
      return [
        shape("text", { x: west - 8, y: y + 4, class: "end" }, String(id)),
        shape("path", { d: `M${start} ${y}H${end}`, stroke: paint, class: "life" }),
        shape("circle", { cx: start, cy: y, r: 4, fill: paint }),
      ];
    });
    const links = events.flatMap((event) => event.sources.flatMap((from) => event.results
      .filter((to) => to !== from && lanes.has(from) && lanes.has(to))
      .map((to) => {
        const [at, start, end] = [x(moments.get(event)), lanes.get(from), lanes.get(to)];
        const back = -4 * Math.sign(end - start);
        const arrow = `M${at} ${start}V${end + back / 2}m-3 ${back}l3 ${-back}l3 ${back}`;
        return shape("path", { d: arrow, class: "link" }, shape("title", {}, eventText(event)));
      })));
    return [...stepAxis("batch", 1, batches, x, width, south), ...lines, ...links];
  });
  const list = events.toReversed().map((event) =>
    element("li", {}, element("span", {}, `batch ${whole(event.batch)}`), eventText(event)));
  return titledPanel("Births, fusions and splits", note,
    element("div", { className: "scroll" }, frame, element("ul", { className: "events" }, ...list)));
}

function eventText({ kind, sources, results }) {
  const [before, after] = [sources, results].map((ids) => new Intl.ListFormat("en-GB").format(ids.map(String)));
  if (kind === "birth") return `${after} ${results.length > 1 ? "were" : "was"} born`;
  return `${before} ${kind === "fusion" ? "fused" : "split"} into ${after || "unplaced rows"}`;
}
