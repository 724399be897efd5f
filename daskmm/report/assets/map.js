// The map, with its colourings, hover card and table of sub-manifolds.
sectionKinds.map = (root, data) => new MapSection(root, data);

class MapSection {
  static MOST_LEGEND_ENTRIES = 40;
  static PICTURE_SIDE = 36;
  static PICTURES_TRIED = 5000;
  static CARD_PICTURE_SIDE = 112;

  constructor(root, data) {
    this.data = data;
    for (const name of ["manifold", "number", "novelty", "batch"]) {
      this[name] = data[name] && unpack(data[name]);
    }
    this.label = data.labels && unpack(data.labels.code);
    this.manifoldColours = new Map(
      data.manifolds.map(({ id }, index) => [id, id < 0 ? GREY : classColour(index)]));

    const canvas = element("canvas", { role: "img", ariaLabel: "The map of all rows" });
    this.card = element("div", { className: "card", hidden: true });
    this.ring = element("div", { className: "ring", hidden: true });
    this.legend = element("div", { className: "legend" });
    this.status = element("p", { className: "status", ariaLive: "polite" });
    const plot = element("div", { className: "plot" }, canvas, this.ring, this.card);
    const figure = element("div", { className: "panel" }, this.toolbar(), plot, this.legend);
    this.side = element("div", { className: "panel side" }, this.table());
    root.append(this.status, element("div", { className: "columns" }, figure, this.side));

    this.scatter = new Scatter(canvas, unpack(data.x), unpack(data.y), {
      onHover: (...where) => this.hover(...where),
      overlay: (...drawing) => this.drawPictures(...drawing),
    });
    this.sheet = data.thumbnails && new Sheet(data.thumbnails);
    this.sheet?.loaded.then(() => this.scatter.redraw());
    if (data.changes) {
      const { batches, lineage, novel } = data.changes;
      root.append(panelRow([
        drawPanel(batches),
        lineagePanel(lineage, (id) => this.manifoldColours.get(id) ?? GREY),
        this.novelPanel(novel),
      ]));
    }
    this.colourBy(this.label && data.manifolds.length === 1 ? "Label" : "Sub-manifold");
    this.focus(null);
  }

  // Each colouring gives the colour of a point, its legend, and perhaps which points go in front.
  colourings() {
    return {
      "Sub-manifold": () => [
        (point) => this.manifoldColours.get(this.manifold[point]),
        ["Scroll to zoom, drag to move, point at a row to see it. " +
          "Choose a sub-manifold in the table to see it alone."],
      ],
      ...(this.label && { Label: () => (this.data.labels.quantity ? this.byValue() : this.byClass()) }),
      Arrival: () => {
        const [noun, order] = this.batch ? ["batch", this.batch] : ["row", this.number];
        const last = order.reduce((a, b) => Math.max(a, b));
        return [
          (point) => rampColour(RAMP, (order[point] - 1) / Math.max(1, last - 1)),
          [rampLegend(RAMP, [`${noun} 1`, `${noun} ${whole(last)}`])],
        ];
      },
      ...(this.novelty && {
        Novelty: () => [
          (point) => rampColour(ALERT_RAMP, 0.5 + Math.log2(this.novelty[point]) / 4),
          [rampLegend(ALERT_RAMP, ["≤ 0.25", "1", "≥ 4"]),
            "Above 1, a row was on no known sub-manifold when it arrived."],
          (point) => this.novelty[point] > 1,
        ],
      }),
    };
  }

  byClass() {
    const { names, counts } = this.data.labels;
    const colours = names.map((name, code) => (name === "" ? GREY : classColour(code)));
    const listed = [...names.keys()]
      .sort((a, b) => counts[b] - counts[a])
      .slice(0, MapSection.MOST_LEGEND_ENTRIES)
      .sort((a, b) => a - b);
    const entries = listed.map((code) =>
      element("span", { className: "entry", title: counted(counts[code], "row") },
        swatch(colours[code]), element("bdi", {}, names[code] || "no label")));
    if (listed.length < names.length) entries.push(`and ${whole(names.length - listed.length)} more`);
    return [(point) => colours[this.label[point]], entries];
  }

  byValue() {
    const known = this.data.labels.names.filter((name) => name !== "").map(Number);
    const [low, high] = [known[0], known.at(-1)];
    const colours = this.data.labels.names.map((name) =>
      name === "" ? GREY : rampColour(RAMP, (name - low) / (high - low || 1)));
    const ticks = [low, high].map((value) => String(Number(value.toPrecision(5))));
    return [(point) => colours[this.label[point]], [rampLegend(RAMP, ticks)]];
  }

  colourBy(name) {
    const [colourOf, legend, inFront] = this.colourings()[name]();
    this.scatter.colour(colourOf, inFront);
    this.side.classList.toggle("uncoloured", name !== "Sub-manifold");
    this.legend.replaceChildren(...legend);
    for (const button of this.choices) button.ariaPressed = button.textContent === name;
  }

  toolbar() {
    const button = (text, onclick, ariaLabel = null) => element("button", { onclick, ariaLabel }, text);
    const group = (...buttons) => element("div", { className: "group", role: "group" }, ...buttons);
    this.choices = Object.keys(this.colourings()).map((name) => button(name, () => this.colourBy(name)));
    this.showPictures = element("input", { type: "checkbox", onchange: () => this.scatter.redraw() });
    return element("div", { className: "toolbar" },
      element("span", {}, "Colour by"),
      group(...this.choices),
      this.data.thumbnails && element("label", {}, this.showPictures, "Pictures"),
      group(
        button("−", () => this.scatter.zoom(1 / 1.6), "Zoom out"),
        button("+", () => this.scatter.zoom(1.6), "Zoom in"),
        button("Fit", () => this.scatter.fit())));
  }

  table() {
    const labelled = this.data.manifolds.some((line) => "label" in line);
    const cell = (...content) => element("td", {}, ...content);
    this.lines = new Map(this.data.manifolds.map((line) => {
      const name = element("button", {}, swatch(this.manifoldColours.get(line.id)),
        line.id < 0 ? "unplaced" : String(line.id));
      const row = element("tr", { onclick: () => this.focus(this.focused === line ? null : line) },
        cell(name), cell(whole(line.size)), cell(String(line.dimension ?? "–")),
        cell(MapSection.residual(line)));
      if (labelled) {
        row.append(element("td", { className: "label", title: line.label },
          element("bdi", {}, line.label || "no label"),
          element("small", {}, `${Math.floor(100 * line.share)}%`)));
      }
      return [line, row];
    }));
    const headings = [
      ["Sub-manifold", "A smooth piece of the data"],
      ["Rows", ""],
      ["Dim.", "Intrinsic dimension: in how many ways its rows vary"],
      ["Residual variance", "How much of its distances the map loses: 0 is none"],
      ...(labelled ? [["Main label", "Its commonest label, and the share of rows with it"]] : []),
    ].map(([text, title]) => element("th", { title, scope: "col" }, text));
    return element("table", {},
      element("thead", {}, element("tr", {}, ...headings)),
      element("tbody", {}, ...this.lines.values()));
  }

  static residual({ residual }) {
    if (residual === null || residual === undefined) return "–";
    return residual < 0.0005 ? "< 0.001" : residual.toFixed(3);
  }

  // Show one line of the table alone, or all for null.
  focus(line) {
    this.focused = line;
    const all = Int32Array.from(this.manifold.keys());
    const points = line ? all.filter((point) => this.manifold[point] === line.id) : all;
    this.scatter.show(points);
    for (const [other, row] of this.lines) {
      row.classList.toggle("chosen", other === line);
      row.querySelector("button").ariaPressed = other === line;
    }
    const sampled = points.length < (line?.size ?? this.data.rows);
    this.status.replaceChildren(
      this.describe(line),
      sampled ? ` The map draws a sample of ${whole(points.length)}; the table counts all.` : "",
      this.data.components > 2 ? ` It shows the first 2 of ${this.data.components} components.` : "",
      line ? element("button", { onclick: () => this.focus(null) }, "Show all") : "");
  }

  describe(line) {
    if (!line) {
      const { rows, manifolds } = this.data;
      const unplaced = manifolds.find(({ id }) => id < 0);
      const placed = counted(manifolds.length - Boolean(unplaced), "sub-manifold");
      return `${counted(rows, "row")} on ${placed}${unplaced ? `, ${whole(unplaced.size)} unplaced` : ""}.`;
    }
    if (line.id < 0) return `${counted(line.size, "row")} on no sub-manifold.`;
    return `Sub-manifold ${line.id}: ${counted(line.size, "row")}, dimension ${line.dimension}, ` +
      `residual variance ${MapSection.residual(line)}.`;
  }

  novelPanel(points) {
    const { ids, labels, texts } = this.data;
    const columns = Object.entries({
      "": this.sheet && ((point) => this.sheet.picture(point, 28)),
      [ids ? "Id" : "Row"]: (point) => ids?.[point] || whole(this.number[point]),
      Text: texts && ((point) => texts[point]),
      Label: labels && ((point) => labels.names[this.label[point]]),
      Novelty: (point) => MapSection.novelty(this.novelty[point]),
      "Now on": (point) => (this.manifold[point] < 0 ? "none" : String(this.manifold[point])),
    }).filter(([, content]) => content);
    const rows = points.map((point) =>
      element("tr", { onclick: () => this.reveal(point), tabIndex: 0,
        onkeydown: ({ key }) => key === "Enter" && this.reveal(point) },
      ...columns.map(([, content]) => element("td", {}, element("bdi", {}, content(point))))));
    return titledPanel("Most novel rows of the last batch", points.length ? "" : "There are none.",
      element("div", { className: `scroll novel ${texts ? "texts" : ids ? "wordy" : ""}` },
        tableOf(columns.map(([name]) => name), rows)));
  }

  static novelty(value) {
    return value >= 100 && value < 1e6 ? whole(Math.round(value)) : value.toPrecision(3);
  }

  // Point at one row on the whole map.
  reveal(point) {
    this.focus(null);
    this.scatter.canvas.scrollIntoView({ block: "nearest" });
    this.hover(point, this.scatter.left(point), this.scatter.top(point));
  }

  hover(point, left, top) {
    this.card.hidden = this.ring.hidden = point < 0;
    if (point < 0) return;
    const { ids, labels, texts } = this.data;
    const facts = {
      id: ids?.[point],
      row: whole(this.number[point]),
      label: labels?.names[this.label[point]],
      "sub-manifold": this.manifold[point] < 0 ? "none" : String(this.manifold[point]),
      batch: this.batch?.[point].toString(),
      novelty: this.novelty && MapSection.novelty(this.novelty[point]),
    };
    const list = Object.entries(facts).filter(([, value]) => value)
      .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
    this.card.replaceChildren(
      this.sheet ? this.sheet.picture(point, MapSection.CARD_PICTURE_SIDE) : "",
      element("dl", {}, ...list),
      texts ? element("p", {}, texts[point]) : "");
    const beside = (at, size, room) => Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14);
    this.card.style.left = `${beside(left, this.card.offsetWidth, this.scatter.width)}px`;
    this.card.style.top = `${beside(top, this.card.offsetHeight, this.scatter.height)}px`;
    Object.assign(this.ring.style, { left: `${left}px`, top: `${top}px` });
  }

  // As many pictures as fit without touching, each framed in its point's colour.
  drawPictures(context, points) {
    if (!this.showPictures.checked) return;
    const [width, height] = this.sheet.size(MapSection.PICTURE_SIDE);
    const placed = [];
    for (const point of points.slice(0, MapSection.PICTURES_TRIED)) {
      const left = Math.round(this.scatter.left(point) - width / 2);
      const top = Math.round(this.scatter.top(point) - height / 2);
      if (placed.some(([x, y]) => Math.abs(x - left) < width + 8 && Math.abs(y - top) < height + 8)) continue;
      placed.push([left, top]);
      context.fillStyle = css(this.scatter.colours.subarray(3 * point, 3 * point + 3));
      context.fillRect(left - 2, top - 2, width + 4, height + 4);
      this.sheet.draw(context, point, left, top, width, height);
    }
  }
}
