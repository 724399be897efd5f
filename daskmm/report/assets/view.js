// Which part of the map a canvas shows. Both axes share one scale.
class View {
  static MARGIN = 28;

  constructor(x, y, onChange) {
    Object.assign(this, {
      x,
      y,
      onChange,
      width: 1,
      height: 1,
      scale: 1,
      centreX: 0,
      centreY: 0,
      moved: false,
    });
    this.whole = this.bounds();
  }

  leftOf(x) {
    return this.width / 2 + (x - this.centreX) * this.scale;
  }
  topOf(y) {
    return this.height / 2 - (y - this.centreY) * this.scale;
  }
  left(point) {
    return this.leftOf(this.x[point]);
  }
  top(point) {
    return this.topOf(this.y[point]);
  }

  holds(point) {
    const left = this.left(point);
    const top = this.top(point);
    return left >= 0 && left <= this.width && top >= 0 && top <= this.height;
  }

  resize(width, height) {
    Object.assign(this, { width: Math.max(1, width), height: Math.max(1, height) });
    if (this.moved) this.onChange();
    else this.fit();
  }

  // Show some points, or all.
  fit(points) {
    const bounds = points?.length ? this.bounds(points) : this.whole;
    const { west, east, south, north } = bounds;
    // A few points that lie together should still be seen among their neighbours.
    this.scale = Math.min(this.scaleFor(bounds), 40 * this.scaleFor(this.whole));
    if (!Number.isFinite(this.scale)) this.scale = 1;
    Object.assign(this, {
      centreX: (west + east) / 2,
      centreY: (south + north) / 2,
      moved: bounds !== this.whole,
    });
    this.onChange();
  }

  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const fitted = Math.min(this.scaleFor(this.whole), 1e9);
    const scale = clamp(this.scale * factor, Math.min(this.scale, fitted / 4), fitted * 1e5);
    const shift = 1 - scale / this.scale;
    this.scale = scale;
    this.pan((left - this.width / 2) * shift, (top - this.height / 2) * shift);
  }

  // Move the points by so many pixels.
  pan(right, down) {
    this.centreX -= right / this.scale;
    this.centreY += down / this.scale;
    this.moved = true;
    this.onChange();
  }

  centre(point) {
    this.pan(this.width / 2 - this.left(point), this.height / 2 - this.top(point));
  }

  // The nearest point within `reach` pixels for which `accepts` holds, or -1.
  nearest(left, top, reach, accepts) {
    let [best, least] = [-1, reach ** 2];
    for (let point = 0; point < this.x.length; point++) {
      const distance = (this.left(point) - left) ** 2 + (this.top(point) - top) ** 2;
      if (distance < least && accepts(point)) [best, least] = [point, distance];
    }
    return best;
  }

  scaleFor({ west, east, south, north }) {
    const room = (side) => Math.max(1, side - 2 * View.MARGIN);
    return Math.min(room(this.width) / (east - west), room(this.height) / (north - south));
  }

  bounds(points) {
    const { x, y } = this;
    let [west, east, south, north] = [Infinity, -Infinity, Infinity, -Infinity];
    for (let at = 0; at < (points ?? x).length; at++) {
      const point = points ? points[at] : at;
      west = Math.min(west, x[point]);
      east = Math.max(east, x[point]);
      south = Math.min(south, y[point]);
      north = Math.max(north, y[point]);
    }
    return { west, east, south, north };
  }
}
