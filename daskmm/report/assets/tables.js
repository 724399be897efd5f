// Tables that stack their cells where they are too narrow, and lists that grow as they are scrolled.
function tableOf(headings, body) {
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
}

const headingCell = (content, className = "") =>
  element("th", { scope: "col", className }, content);

// A stacked cell shows its heading beside its content.
function tableCell(heading, className, ...content) {
  const cell = element("td", { className }, ...content);
  cell.dataset.heading = heading;
  return cell;
}

// Keeps `holder`, which lies within `scroller`, filled a little past what can be seen.
// Its children make one stop for the Tab key, and the arrow keys move among them.
class GrowingList {
  constructor(scroller, holder, step) {
    Object.assign(this, { scroller, holder, step, count: 0 });
    scroller.addEventListener("scroll", () => {
      if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) this.grow();
    });
    holder.addEventListener("keydown", (event) => this.walk(event));
    holder.addEventListener("focusin", ({ target }) => {
      holder.querySelector(":scope > [tabindex='0']").tabIndex = -1;
      target.tabIndex = 0;
    });
  }

  show(count, make) {
    Object.assign(this, { count, make });
    this.holder.replaceChildren();
    this.scroller.scrollTop = 0;
    this.grow();
  }

  grow(upTo = this.holder.childElementCount + this.step) {
    for (let at = this.holder.childElementCount; at < Math.min(upTo, this.count); at++) {
      this.holder.append(Object.assign(this.make(at), { tabIndex: at ? -1 : 0 }));
    }
  }

  // Scroll the list, but not the page, to one child.
  reveal(at) {
    this.grow(at + 1);
    const [child, frame] = [this.holder.children[at], this.scroller].map((node) =>
      node.getBoundingClientRect(),
    );
    this.scroller.scrollTop +=
      Math.min(0, child.top - frame.top) || Math.max(0, child.bottom - frame.bottom);
  }

  walk(event) {
    const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!side) return;
    event.preventDefault();
    if (!event.target.nextElementSibling) this.grow();
    event.target[side]?.focus();
  }
}
