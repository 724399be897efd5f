// What the colours mean. A click on a value selects its rows; with Shift, Ctrl or ⌘, it adds them.
class Legend {
  static MOST_IN_ORDER = 30; // more values than this are listed by their size

  constructor(selection, onPick) {
    Object.assign(this, { selection, onPick });
    this.above = element("div", { className: "above" });
    this.holder = element("div", { role: "group", ariaLabel: "Legend" });
    this.node = element("div", { className: "legend" }, this.above, this.holder);
    this.list = new GrowingList(this.node, this.holder, 100);
    selection.listen(() => this.recount());
  }

  show({ field, colourOf, ramp, note }) {
    fill(this.above, ramp, note && element("p", {}, note));
    Object.assign(this, { field, colourOf, order: [] });
    if (field) {
      this.totals = field.totals ?? field.counts();
      this.order = [...field.values.keys()].sort(this.comparison());
    }
    this.count();
    this.list.show(this.order.length, (at) => this.entry(this.order[at]));
  }

  comparison() {
    const { field: { role, groups, values }, totals } = this;
    if (role === "batch") return (a, b) => b - a;
    const rank = (code) => (groups ? groups[code].new - (groups[code].id < 0) : -!values[code]);
    const bySize = groups || values.length > Legend.MOST_IN_ORDER;
    return (a, b) => rank(b) - rank(a) || (bySize ? totals[b] - totals[a] : 0);
  }

  entry(code) {
    const { field } = this;
    const group = field.groups?.[code];
    const node = element("button", { className: "entry", onclick: (event) => this.pick(code, event) },
      swatch(this.colourOf(code)),
      element("span", {}, isolated(field.title(code)), group?.new && newBadge(), group && element("small", {}, groupGist(group))),
      element("data"));
    return this.marked(node, code);
  }

  pick(code, { shiftKey, ctrlKey, metaKey }) {
    const picked = this.selection.picked(this.field);
    const others = picked.filter((other) => other !== code);
    const adding = shiftKey || ctrlKey || metaKey;
    const dropping = picked.includes(code) && (adding || !others.length);
    this.selection.pick(this.field, [...(adding ? others : []), ...(dropping ? [] : [code])]);
    this.onPick();
  }

  // Other conditions than the legend's own show in the counts.
  count() {
    const { field, selection } = this;
    const isNarrowed = selection.conditions.length > selection.filters.has(field);
    this.counts = field && isNarrowed ? field.counts(selection.points) : null;
  }

  recount() {
    this.count();
    [...this.holder.children].forEach((node, at) => this.marked(node, this.order[at]));
  }

  marked(node, code) {
    const [total, count] = [whole(this.totals[code]), this.counts?.[code]];
    node.lastChild.textContent = count ? `${whole(count)} of ${total}` : total;
    node.ariaPressed = this.selection.picked(this.field).includes(code);
    node.classList.toggle("empty", count === 0);
    return node;
  }

  reveal(field, code) {
    if (field === this.field) this.list.reveal(this.order.indexOf(code));
  }
}
