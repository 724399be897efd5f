// Paints the points. They are blended straight into the pixels, which is many times faster than a
// path for each, and needs no graphics card.
class Scatter {
  static OPACITY = 0.85;
  static PASSED_OVER_TINT = 0.2; // how much of its colour a point keeps when it is not chosen

  constructor(canvas, view, selection) {
    Object.assign(this, { canvas, view, selection, context: canvas.getContext("2d", { alpha: false }) });
    this.order = Scatter.shuffled(view.x.length);
    this.layers = Array.from({ length: 3 }, () => new Uint32Array(view.x.length));
  }

  // Paint with a colouring. The points for which `stressed` holds go in front, and larger.
  draw({ codes, palette }, stressed) {
    const { canvas, view } = this;
    const [width, height] = [view.width, view.height].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
    if (width !== this.image?.width || height !== this.image.height) {
      Object.assign(canvas, { width, height });
      this.image = new ImageData(width, height);
    }
    const paper = getComputedStyle(canvas).backgroundColor.match(/\d+/g).map(Number);
    const pixels = new Uint32Array(this.image.data.buffer).fill(Scatter.pixel(paper));
    const [behind, chosen, front] = this.inView(stressed);
    const radius = (count) => clamp(130 / Math.sqrt(count), 0.7, 4);
    const usual = radius(behind.length + chosen.length + front.length);
    const stronger = (count) => clamp(radius(count), usual, 1.6 * usual + 0.6);
    const faded = palette.map((colour) => rampColour([paper.slice(0, 3), colour], Scatter.PASSED_OVER_TINT));
    this.paint(pixels, behind, codes, faded, usual);
    this.paint(pixels, chosen, codes, palette, stronger(chosen.length + front.length));
    this.paint(pixels, front, codes, palette, stronger(front.length));
    this.context.putImageData(this.image, 0, 0);
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    return [front, chosen];
  }

  // The points to draw, in three layers from back to front.
  inView(stressed) {
    const { order, view, layers, selection: { states } } = this;
    const counts = [0, 0, 0];
    for (let at = 0; at < order.length; at++) {
      const point = order[at];
      if (states[point] === UNSEEN || !view.holds(point)) continue;
      const layer = states[point] === PASSED_OVER ? 0 : stressed?.(point) ? 2 : 1;
      layers[layer][counts[layer]++] = point;
    }
    return layers.map((points, layer) => points.subarray(0, counts[layer]));
  }

  paint(pixels, points, codes, palette, radius) {
    const { view, image: { width, height } } = this;
    const ratio = devicePixelRatio;
    const reach = Math.ceil(radius * ratio);
    const [offsets, covers] = Scatter.disc(radius * ratio, width);
    const paints = Int32Array.from(palette, Scatter.pixel);
    for (let at = 0; at < points.length; at++) {
      const point = points[at];
      const column = (view.left(point) * ratio + 0.5) | 0;
      const row = (view.top(point) * ratio + 0.5) | 0;
      if (column < reach || column >= width - reach || row < reach || row >= height - reach) continue;
      // Red and blue lie far enough apart in a pixel to be blended at once.
      const redBlue = paints[codes[point]] & 0xff00ff;
      const green = paints[codes[point]] & 0xff00;
      for (let part = 0; part < offsets.length; part++) {
        const place = row * width + column + offsets[part];
        const old = pixels[place];
        const cover = covers[part];
        const outer = (Math.imul(redBlue, cover) + Math.imul(old & 0xff00ff, 256 - cover)) >>> 8;
        const inner = (Math.imul(green, cover) + Math.imul(old & 0xff00, 256 - cover)) >>> 8;
        pixels[place] = 0xff000000 | (outer & 0xff00ff) | (inner & 0xff00);
      }
    }
  }

  static pixel([red, green, blue]) { return 0xff000000 | (blue << 16) | (green << 8) | red; }

  // The offset of each pixel of a disc with a soft edge, and its cover out of 256.
  static disc(radius, width) {
    const [offsets, covers, reach] = [[], [], Math.ceil(radius)];
    for (let row = -reach; row <= reach; row++) {
      for (let column = -reach; column <= reach; column++) {
        const cover = Math.min(1, radius + 0.4 - Math.hypot(row, column));
        if (cover <= 0.12) continue;
        offsets.push(row * width + column);
        covers.push(256 * cover * Scatter.OPACITY);
      }
    }
    return [Int32Array.from(offsets), Int32Array.from(covers)];
  }

  // The same random order on every visit, so that no batch or class is painted over the others.
  static shuffled(count) {
    const order = new Uint32Array(count);
    for (let point = 0, seed = 1; point < count; point++) {
      seed = (Math.imul(seed, 1664525) + 1013904223) | 0;
      const other = Math.floor(((seed >>> 0) / 2 ** 32) * (point + 1));
      order[point] = order[other];
      order[other] = point;
    }
    return order;
  }
}
