// A canvas of points that can be zoomed, dragged and pointed at. Both axes share one scale.
class Scatter {
  static MARGIN = 28;
  static REACH = 12; // pixels from the pointer within which a point is hovered
  static OPACITY = 0.85;

  // `onHover(point, left, top)` gets -1 for no point. `overlay(context)` draws above the points.
  constructor(canvas, x, y, { onHover, overlay }) {
    Object.assign(this, { canvas, x, y, onHover, overlay });
    this.colours = new Uint8Array(3 * x.length);
    this.points = Int32Array.from(x.keys());
    this.moved = false;
    this.listen();
    new ResizeObserver(() => this.resize()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    this.resize();
  }

  left(point) { return this.width / 2 + (this.x[point] - this.centreX) * this.scale; }
  top(point) { return this.height / 2 - (this.y[point] - this.centreY) * this.scale; }

  // Points for which `inFront` holds are drawn last.
  colour(colourOf, inFront) {
    this.inFront = inFront;
    for (let point = 0; point < this.x.length; point++) this.colours.set(colourOf(point), 3 * point);
    this.redraw();
  }

  show(points) {
    this.points = points;
    this.fit();
  }

  fit() {
    const range = (values) => this.points.reduce(
      ([low, high], point) => [Math.min(low, values[point]), Math.max(high, values[point])],
      [Infinity, -Infinity]);
    const [[west, east], [south, north]] = [range(this.x), range(this.y)];
    const room = (side) => Math.max(1, side - 2 * Scatter.MARGIN);
    const scale = Math.min(room(this.width) / (east - west), room(this.height) / (north - south));
    this.scale = this.fittedScale = Number.isFinite(scale) ? scale : 1;
    [this.centreX, this.centreY] = [(west + east) / 2, (south + north) / 2];
    this.moved = false;
    this.redraw();
  }

  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const scale = Math.min(Math.max(this.scale * factor, this.fittedScale / 4), this.fittedScale * 1e5);
    const shift = 1 / this.scale - 1 / scale;
    this.centreX += (left - this.width / 2) * shift;
    this.centreY -= (top - this.height / 2) * shift;
    this.scale = scale;
    this.moved = true;
    this.redraw();
  }

  nearest(left, top) {
    let [best, least] = [-1, Scatter.REACH ** 2];
    for (const point of this.points) {
      const distance = (this.left(point) - left) ** 2 + (this.top(point) - top) ** 2;
      if (distance <= least) [best, least] = [point, distance];
    }
    return best;
  }

  resize() {
    this.width = Math.max(1, this.canvas.clientWidth);
    this.height = Math.max(1, this.canvas.clientHeight);
    if (this.moved) this.redraw();
    else this.fit();
  }

  listen() {
    const on = (name, handler) => this.canvas.addEventListener(name, handler, { passive: false });
    let grip = null;
    const hover = ({ offsetX, offsetY }) => {
      const point = this.nearest(offsetX, offsetY);
      this.onHover(point, this.left(point), this.top(point));
    };
    on("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-pixels / 400), event.offsetX, event.offsetY);
    });
    on("pointerdown", (event) => {
      if (event.button !== 0) return;
      grip = event;
      this.canvas.setPointerCapture(event.pointerId);
      hover(event);
    });
    on("pointermove", (event) => {
      if (!grip) return hover(event);
      this.centreX -= (event.clientX - grip.clientX) / this.scale;
      this.centreY += (event.clientY - grip.clientY) / this.scale;
      [grip, this.moved] = [event, true];
      this.redraw();
    });
    on("lostpointercapture", () => { grip = null; });
    on("mouseleave", () => this.onHover(-1));
    on("dblclick", () => this.fit());
  }

  redraw() {
    this.onHover(-1);
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.draw();
    });
  }

  // Points are blended straight into the pixels, which is many times faster than a path for each.
  draw() {
    const ratio = devicePixelRatio;
    const width = (this.canvas.width = Math.round(this.width * ratio));
    const height = (this.canvas.height = Math.round(this.height * ratio));
    const context = this.canvas.getContext("2d");
    const image = context.createImageData(width, height);
    const pixels = new Uint8Array(image.data.buffer);
    const paper = getComputedStyle(this.canvas).backgroundColor.match(/\d+/g).slice(0, 3);
    new Uint32Array(pixels.buffer).fill(new Uint32Array(Uint8Array.of(...paper, 255).buffer)[0]);

    const inView = this.inView();
    const radius = ratio * Math.min(4, Math.max(1, 130 / Math.sqrt(inView.length)));
    const disc = Scatter.disc(radius);
    const { colours } = this;
    for (const point of inView) {
      const left = Math.round(this.left(point) * ratio);
      const top = Math.round(this.top(point) * ratio);
      for (let part = 0; part < disc.length; part += 3) {
        const column = left + disc[part];
        const row = top + disc[part + 1];
        if (column < 0 || column >= width || row < 0 || row >= height) continue;
        const at = 4 * (row * width + column);
        for (let channel = 0; channel < 3; channel++) {
          const old = pixels[at + channel];
          pixels[at + channel] = old + (((colours[3 * point + channel] - old) * disc[part + 2]) >> 8);
        }
      }
    }
    context.putImageData(image, 0, 0);
    context.scale(ratio, ratio);
    this.overlay(context, inView);
  }

  inView() {
    const [behind, front] = [[], []];
    for (const point of this.points) {
      const left = this.left(point);
      const top = this.top(point);
      if (left < -4 || left > this.width + 4 || top < -4 || top > this.height + 4) continue;
      (this.inFront?.(point) ? front : behind).push(point);
    }
    return behind.concat(front);
  }

  // Triples of column offset, row offset and cover out of 256, with a soft edge.
  static disc(radius) {
    const parts = [];
    const reach = Math.ceil(radius);
    for (let row = -reach; row <= reach; row++) {
      for (let column = -reach; column <= reach; column++) {
        const cover = Math.min(1, radius + 0.4 - Math.hypot(row, column));
        if (cover > 0) parts.push(column, row, 256 * cover * Scatter.OPACITY);
      }
    }
    return Int32Array.from(parts);
  }
}
