// The groups' names on the map: coarse ones from afar, finer ones from near, and never two that touch.
class Names {
  static OPENING_RADIUS = 64; // pixels, past which a group shows the names of its parts instead
  static OPENING_ZOOM = 1.5; // until which no name is finer than those of the legend
  static HEIGHT = 20;
  static GAP = 4;
  static LIFT = 6;
  static LONGEST = 32; // characters; the legend has the whole name

  // `pictureOf(group, side)` may give a picture to stand before the name.
  constructor(levels, view, selection, pictureOf) {
    Object.assign(this, {
      view,
      selection,
      pictureOf,
      placed: [],
      node: element("div", { className: "names", ariaHidden: true }),
    });
    this.ruler = new OffscreenCanvas(1, 1).getContext("2d");
    this.levels = levels.map((field) => ({
      field,
      entries: field.groups.map((group, code) => ({
        field,
        group,
        code,
        parts: [],
        chosen: 0,
        member: -1,
      })),
    }));
    for (const { field, entries } of this.levels) {
      for (let point = 0; point < field.codes.length; point++)
        entries[field.codes[point]].member = point;
    }
    this.levels.slice(1).forEach(({ entries }, above) => {
      for (const entry of entries)
        this.levels[above].entries[levels[above].codes[entry.member]]?.parts.push(entry);
    });
    selection.listen(() => this.count());
  }

  count() {
    for (const { field, entries } of this.levels) {
      const counts = field.counts(this.selection.points);
      for (const entry of entries) entry.chosen = counts[entry.code];
    }
  }

  // The entries that stand for a group at this scale.
  opened(entry) {
    const { group, parts, field } = entry;
    if (!entry.chosen || group.id < 0 || !group.place) return [];
    const isLarge =
      group.place[2] * this.view.scale > Names.OPENING_RADIUS &&
      (!field.own || this.view.scale > Names.OPENING_ZOOM * this.view.scaleFor(this.view.whole));
    const inner =
      isLarge || parts.length === 1 || this.hides(entry)
        ? parts.flatMap((part) => this.opened(part))
        : [];
    // Of several levels' names for the same rows, the rest of the page uses that of the map's own.
    if (!inner.length || (field.own && inner.length === 1 && parts.length === 1)) return [entry];
    return group.new ? [entry, ...inner] : inner;
  }

  // Whether a part of it is new, or picked, and so is to be named at any scale.
  hides({ parts }) {
    return parts.some(
      (part) =>
        part.group.new || this.selection.picked(part.field).includes(part.code) || this.hides(part),
    );
  }

  draw(visible, colouring) {
    const wanted = visible ? this.levels[0].entries.flatMap((entry) => this.opened(entry)) : [];
    // Where names compete for room, new groups win. In a selection, those with most of its rows do.
    wanted.sort(
      (a, b) => (!this.selection.filters.size && b.group.new - a.group.new) || b.chosen - a.chosen,
    );
    this.placed = [];
    for (const entry of wanted) this.place(entry);
    for (const { entry } of this.placed) this.tint(entry, colouring);
    fill(this.node, ...this.placed.map(({ entry }) => entry.node));
  }

  // A name takes on the colour of its points, where they all have one.
  tint({ node, field, member }, { field: coloured, codes, palette }) {
    const colour = coloured?.groups && coloured.size <= field.size && css(palette[codes[member]]);
    node.style.color = colour ? `color-mix(in srgb, ${colour} 55%, var(--ink))` : "";
  }

  // Just above the middle of its group if there is room, so that a tiny group is not hidden.
  // Else below it, or to one side.
  place(entry) {
    const { view, placed } = this;
    const [middle, level] = [view.leftOf(entry.group.place[0]), view.topOf(entry.group.place[1])];
    if (middle < 0 || middle > view.width || level < 0 || level > view.height) return;
    const [width, height, gap] = [this.width(entry), Names.HEIGHT, Names.GAP];
    const [centred, above, below] = [
      middle - width / 2,
      level - height - Names.LIFT,
      level + Names.LIFT,
    ];
    const corner = [centred, middle, middle - width]
      .flatMap((left) =>
        [above, below, level - height / 2].map((top) => [
          Math.round(clamp(left, 2, view.width - width - 2)),
          Math.round(clamp(top, 2, view.height - height - 2)),
        ]),
      )
      .find(([left, top]) =>
        placed.every(
          (other) =>
            Math.abs(other.top - top) >= height + gap / 2 ||
            left >= other.left + other.width + gap ||
            other.left >= left + width + gap,
        ),
      );
    if (!corner) return;
    const [left, top] = corner;
    placed.push({ entry, left, top, width });
    Object.assign(entry.node.style, { left: `${left}px`, top: `${top}px`, width: `${width}px` });
  }

  width(entry) {
    if (entry.node) return entry.width;
    const text = shortened(entry.group.name, Names.LONGEST);
    this.ruler.font = `600 12px ${getComputedStyle(this.node).fontFamily}`;
    const picture = this.pictureOf(entry.group, Names.HEIGHT);
    entry.node = element("span", {}, picture, isolated(text), entry.group.new && newBadge());
    return (entry.width =
      Math.ceil(this.ruler.measureText(text).width) +
      12 +
      (picture ? picture.width + 4 : 0) +
      (entry.group.new ? 38 : 0));
  }

  at(left, top) {
    return this.placed.find(
      (box) =>
        left >= box.left &&
        left <= box.left + box.width &&
        top >= box.top &&
        top <= box.top + Names.HEIGHT,
    )?.entry;
  }
}

const newBadge = () => element("mark", {}, "new");
