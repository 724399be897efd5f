// Thumbnails on the map: as many as fit without touching, each framed in its point's colour.
class Pictures {
  static SIDE = 36;
  static FRAME = 2;
  static GAP = 4;
  static TRIED = 5000;

  constructor(sheet, view) {
    Object.assign(this, { sheet, view, placed: [] });
    [this.width, this.height] = sheet.size(Pictures.SIDE).map((side) => side + 2 * Pictures.FRAME);
  }

  // `layers` are lists of the points in view, those with the first claim to a picture first.
  draw(context, layers, { codes, palette }) {
    const { width, height, view } = this;
    const { FRAME, GAP, TRIED } = Pictures;
    this.placed = [];
    for (const point of layers.flatMap((points) => [...points.subarray(0, TRIED)])) {
      const [left, top] = [
        Math.round(view.left(point) - width / 2),
        Math.round(view.top(point) - height / 2),
      ];
      if (
        this.placed.some(
          (box) =>
            Math.abs(box.left - left) < width + GAP && Math.abs(box.top - top) < height + GAP,
        )
      )
        continue;
      this.placed.push({ point, left, top });
      context.fillStyle = css(palette[codes[point]]);
      context.fillRect(left, top, width, height);
      this.sheet.draw(
        context,
        point,
        left + FRAME,
        top + FRAME,
        width - 2 * FRAME,
        height - 2 * FRAME,
      );
    }
  }

  // The point whose picture covers a place, if any.
  at(left, top) {
    return this.placed.find(
      (box) =>
        left >= box.left &&
        left <= box.left + this.width &&
        top >= box.top &&
        top <= box.top + this.height,
    )?.point;
  }
}
