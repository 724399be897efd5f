// Paints the points. They are blended straight into the pixels, which is many times faster than a
// path for each, and needs no graphics card.
class Scatter {
  static OPACITY = 0.85;
  static INK = 0.032; // the points' squared radii together, as a share of the canvas
  static LARGEST = 4; // radius, in pixels
  static PASSED_OVER_TINT = 0.2; // how much of its colour a point keeps when it is not chosen

  constructor(canvas, view, selection) {
    Object.assign(this, {
      canvas,
      view,
      selection,
      context: canvas.getContext("2d", { alpha: false }),
    });
    // Kept in the order of painting, so that a frame reads its way straight through them.
    this.order = Scatter.shuffled(view.x.length);
    [this.x, this.y] = [view.x, view.y].map((values) => Scatter.taken(values, this.order));
    this.layers = Array.from({ length: 3 }, () => ({
      points: new Uint32Array(view.x.length),
      places: new Int32Array(view.x.length),
    }));
  }

  // Paint with a colouring. The points for which `stressed` holds go in front, and larger.
  draw({ codes, palette }, stressed) {
    const { canvas, view } = this;
    const [width, height] = [view.width, view.height].map((side) =>
      Math.max(1, Math.round(side * devicePixelRatio)),
    );
    if (width !== this.image?.width || height !== this.image.height) {
      Object.assign(canvas, { width, height });
      this.image = new ImageData(width, height);
    }
    const paper = getComputedStyle(canvas).backgroundColor.match(/\d+/g).map(Number);
    const pixels = new Int32Array(this.image.data.buffer).fill(Scatter.pixel(paper));
    const [behind, chosen, front] = this.inView(stressed);
    const radius = (...layers) =>
      clamp(
        Math.sqrt(
          (Scatter.INK * view.width * view.height) /
            layers.reduce((sum, { points }) => sum + points.length, 0),
        ),
        0.7,
        Scatter.LARGEST,
      );
    const usual = radius(behind, chosen, front);
    const stronger = (...layers) => clamp(radius(...layers), usual, 1.4 * usual + 0.6);
    const faded = palette.map((colour) =>
      rampColour([paper.slice(0, 3), colour], Scatter.PASSED_OVER_TINT),
    );
    this.paint(pixels, behind, codes, faded, usual);
    this.paint(pixels, chosen, codes, palette, stronger(chosen, front));
    this.paint(pixels, front, codes, palette, stronger(front));
    this.context.putImageData(this.image, 0, 0);
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    return [front.points, chosen.points];
  }

  // The points to draw, each with its place among the pixels, in three layers from back to front.
  inView(stressed) {
    const {
      order,
      x,
      y,
      view,
      layers,
      selection: { states },
      image: { width, height },
    } = this;
    const [scale, west, north] = [view.scale, view.leftOf(0), view.topOf(0)].map(
      (pixels) => pixels * devicePixelRatio,
    );
    const rim = Math.ceil(Scatter.LARGEST * devicePixelRatio);
    const counts = new Uint32Array(layers.length);
    for (let at = 0; at < order.length; at++) {
      const column = west + x[at] * scale + 0.5;
      const row = north - y[at] * scale + 0.5;
      if (column < rim || column >= width - rim || row < rim || row >= height - rim) continue;
      const point = order[at];
      if (states[point] === UNSEEN) continue;
      const layer = states[point] === PASSED_OVER ? 0 : stressed?.(point) ? 2 : 1;
      layers[layer].points[counts[layer]] = point;
      layers[layer].places[counts[layer]++] = (row | 0) * width + (column | 0);
    }
    return layers.map(({ points, places }, layer) => ({
      points: points.subarray(0, counts[layer]),
      places,
    }));
  }

  paint(pixels, { points, places }, codes, palette, radius) {
    const [offsets, covers] = Scatter.disc(radius * devicePixelRatio, this.image.width);
    const paints = Int32Array.from(palette, Scatter.pixel);
    for (let at = 0; at < points.length; at++) {
      // Red and blue lie far enough apart in a pixel to be blended at once.
      const paint = paints[codes[points[at]]];
      for (let part = 0; part < offsets.length; part++) {
        const place = places[at] + offsets[part];
        const old = pixels[place];
        const cover = covers[part];
        const redBlue =
          (Math.imul(paint & 0xff00ff, cover) + Math.imul(old & 0xff00ff, 256 - cover)) >> 8;
        const green =
          (Math.imul(paint & 0xff00, cover) + Math.imul(old & 0xff00, 256 - cover)) >> 8;
        pixels[place] = (0xff << 24) | (redBlue & 0xff00ff) | (green & 0xff00);
      }
    }
  }

  static taken(values, order) {
    const taken = new Float32Array(order.length);
    for (let at = 0; at < order.length; at++) taken[at] = values[order[at]];
    return taken;
  }

  static pixel([red, green, blue]) {
    return 0xff000000 | (blue << 16) | (green << 8) | red;
  }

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
