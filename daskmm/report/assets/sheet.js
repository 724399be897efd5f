// Thumbnails, cut from the one image that `thumbnails.py` lays them out in.
class Sheet {
  constructor({ url, width, height, across }) {
    Object.assign(this, { width, height, across, image: element("img", { src: url }) });
    this.loaded = new Promise((done) => {
      this.image.onload = done;
    });
  }

  size(longestSide) {
    const { width, height } = this;
    return [width, height].map((side) => Math.ceil((side * longestSide) / Math.max(width, height)));
  }

  draw(context, index, ...box) {
    const { width, height, across } = this;
    context.imageSmoothingEnabled = width > 16;
    const corner = [(index % across) * width, Math.floor(index / across) * height];
    context.drawImage(this.image, ...corner, width, height, ...box);
  }

  picture(index, longestSide) {
    const [width, height] = this.size(longestSide);
    const canvas = element("canvas", { width, height, className: "picture" });
    this.loaded.then(() => this.draw(canvas.getContext("2d"), index, 0, 0, width, height));
    return canvas;
  }
}
