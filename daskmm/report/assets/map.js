// A map's section. It lays out the parts, which meet in its view and its selection.
sectionKinds.map = (root, data) => new MapSection(root, data);

class MapSection {
  static REACH = 12; // pixels from the pointer within which a point is meant

  constructor(root, data) {
    Object.assign(this, { data, lassoing: false, showsNames: true, showsPictures: false });
    const fields = (this.fields = new Fields(data));
    const view = (this.view = new View(unpack(data.x), unpack(data.y), () => this.redraw()));
    const selection = (this.selection = new RowSelection(view.x.length));
    this.canvas = element("canvas", {
      tabIndex: 0,
      role: "application",
      ariaLabel: `The map. ${KEY_HELP}`,
    });
    this.sheet = data.thumbnails && new Sheet(data.thumbnails);
    this.pictures = this.sheet && new Pictures(this.sheet, view);
    this.scatter = new Scatter(this.canvas, view, selection);
    this.names = new Names(
      fields.levels,
      view,
      selection,
      ({ examples: [number] }, side) =>
        number && this.sheet?.picture(fields.number.pointOf(number), side),
    );
    this.card = new Card(fields, this.sheet, view);
    this.lasso = new Lasso();
    this.legend = new Legend(selection, () => this.keepInSight());
    this.table = new RowTable(this);
    this.slider = TimeSlider.field(fields) && new TimeSlider(TimeSlider.field(fields), selection);
    this.layOut(root);

    listenToPointers(this);
    listenToKeys(this);
    root.addEventListener("keydown", ({ key }) => key === "Escape" && this.card.pin(-1));
    selection.listen(() => {
      if (selection.states[this.card.pinned] === UNSEEN) this.card.pin(-1);
      this.redraw();
    });
    this.colour();
    selection.update();
    DARK.addEventListener("change", () => this.colour());
    this.sheet?.loaded.then(() => this.showsPictures && this.redraw());
    new ResizeObserver(() => {
      view.resize(this.canvas.clientWidth, this.canvas.clientHeight);
      this.draw();
    }).observe(this.canvas);
  }

  layOut(root) {
    const { data, fields } = this;
    this.choices = colourings(fields);
    this.chooser = element(
      "select",
      { onchange: () => this.colour() },
      ...this.choices.map(({ name }) => new Option(name)),
    );
    // One group alone would say nothing. The labels, if any, are the second choice.
    this.chooser.selectedIndex = fields.label && fields.group.size < 2 ? 1 : 0;
    this.hints = element("div", { className: "hint" });
    const plot = element(
      "div",
      { className: "plot" },
      this.canvas,
      element("div", { className: "keys" }, element("p", {}, KEY_HELP)),
      this.names.node,
      this.lasso.node,
      this.hints,
      this.card.ring,
      this.card.node,
    );
    this.figure = element(
      "div",
      { className: "panel" },
      mapToolbar(this),
      plot,
      selectionLine(this),
      this.slider?.node,
    );
    const side = element(
      "div",
      { className: "panel side" },
      element("label", { className: "toolbar" }, element("span", {}, "Colour by"), this.chooser),
      this.legend.node,
      new GroupPane(this).node,
    );
    const news = data.news && newsPanel(data.news, this);
    if (data.news?.title)
      root.before(element("section", {}, element("h2", {}, data.news.title), news));
    else if (news) root.append(news);
    root.append(
      element("p", { className: "status" }, this.summary()),
      element("div", { className: "columns" }, this.figure, side),
      this.table.node,
    );
    if (data.changes)
      root.append(
        panelRow([drawPanel(data.changes.batches), ...lineagePanel(data.changes.lineage, this)]),
      );
  }

  summary() {
    const {
      data: { rows, components },
      fields: { group },
      view: { x },
    } = this;
    const unplaced = group.groups.find(({ id }) => id < 0);
    return [
      `${counted(rows, "row")} in ${counted(group.size, "group")}${unplaced ? `, with ${whole(unplaced.size)} in none` : ""}.`,
      x.length < rows &&
        `The page holds a sample of ${whole(x.length)}; the groups' sizes count all.`,
      components > 2 && `The map shows the first 2 of ${components} components.`,
    ]
      .filter(Boolean)
      .join(" ");
  }

  colour() {
    this.colouring = this.choices[this.chooser.selectedIndex].make();
    this.legend.show(this.colouring);
    this.redraw();
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.pending);
    this.pending = null;
    const chosen = this.scatter.draw(
      this.colouring,
      this.slider?.stressed ?? this.colouring.stressed,
    );
    this.pictures?.draw(this.scatter.context, this.showsPictures ? chosen : [], this.colouring);
    this.names.draw(this.showsNames, this.colouring);
    this.card.follow();
    this.canvas.classList.toggle("lassoing", this.lassoing);
  }

  // A picture hides the points below it, and a chosen point those that are passed over.
  pointAt(left, top) {
    const nearest = (state) =>
      this.view.nearest(
        left,
        top,
        MapSection.REACH,
        (point) => this.selection.states[point] === state,
      );
    const point = this.pictures?.at(left, top) ?? nearest(CHOSEN);
    return point < 0 && this.selection.filters.size ? nearest(PASSED_OVER) : point;
  }

  hover(left, top) {
    const name = this.names.at(left, top);
    this.canvas.classList.toggle("pointing", Boolean(name));
    this.card.hover(name ? -1 : this.pointAt(left, top));
  }

  click(left, top) {
    const name = this.names.at(left, top);
    this.card.pin(name ? -1 : this.pointAt(left, top));
    if (name)
      this.selection.pick(
        name.field,
        this.selection.picked(name.field).includes(name.code) ? [] : [name.code],
      );
  }

  enclose(corners, name) {
    const [within, { view, selection }] = [enclosure(corners), this];
    selection.set("area", {
      name,
      passes: selection.flags((point) => within(view.left(point), view.top(point))),
    });
  }

  hint(text) {
    this.hints.textContent = text;
    this.hints.animate({ opacity: [1, 1, 0] }, 1500);
  }

  keepInSight() {
    const {
      view,
      selection: { points },
    } = this;
    if (points.length && !points.some((point) => view.holds(point))) view.fit();
  }

  // Pin one row's card, wherever the row is.
  reveal(point) {
    if (this.selection.states[point] === UNSEEN) this.slider.finish();
    if (!this.view.holds(point)) this.view.centre(point);
    this.canvas.scrollIntoView({ block: "nearest" });
    this.card.pin(point);
  }

  // What a name in the news leads to, if it is on this map.
  link(part) {
    const {
      fields,
      selection,
      data: { recent },
    } = this;
    const showing = (select) => () => {
      this.slider?.finish();
      this.card.pin(-1);
      selection.clear();
      select();
      this.keepInSight();
      this.figure.scrollIntoView({ block: "nearest" });
    };
    if ("row" in part) {
      const point = fields.number.pointOf(part.row);
      return {
        text: fields.summary(point, 70),
        picture: this.sheet?.picture(point, 20),
        follow: () => this.reveal(point),
      };
    }
    if ("group" in part) {
      const code = fields.group.codeOf(part.group);
      return (
        code >= 0 && {
          colour: classColour(part.group),
          follow: showing(() => selection.pick(fields.group, [code])),
        }
      );
    }
    const among = (name, total, test) =>
      selection.set("news", {
        name,
        total,
        passes: selection.flags((point) => point >= recent.first && test(point)),
      });
    if (part.recent) return { follow: showing(() => among(recent.name, recent.total, () => true)) };
    return (
      part.odd && {
        follow: showing(() => {
          among("odd rows", recent.odd, (point) => fields.novelty.text(point) > 1);
          this.table.sort(fields.novelty, true);
        }),
      }
    );
  }
}
