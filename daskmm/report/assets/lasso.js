// The outline that is being drawn around some points, in the canvas's pixels.
class Lasso {
  constructor() {
    this.corners = [];
    this.outline = shape("polygon", {});
    this.node = shape("svg", { class: "lasso" }, this.outline);
  }

  add(left, top) {
    this.corners.push([left, top]);
    this.outline.setAttribute("points", this.corners.join(" "));
  }

  // Rub the outline out, and give its corners.
  finish() {
    this.outline.setAttribute("points", "");
    return this.corners.splice(0);
  }
}

// A test of whether a place is within a polygon: an odd number of its edges pass to the left.
// The edges are first sorted into rows of pixels, so that a place meets only those of its own row.
function enclosure(corners) {
  const north = Math.floor(corners.reduce((least, [, top]) => Math.min(least, top), Infinity));
  const rows = [];
  corners.forEach((corner, at) => {
    const [[x0, y0], [x1, y1]] = [corner, corners.at(at - 1)].sort((a, b) => a[1] - b[1]);
    for (let row = Math.floor(y0); row <= y1 && y0 < y1; row++)
      (rows[row - north] ??= []).push(x0, y0, y1, (x1 - x0) / (y1 - y0));
  });
  return (left, top) => {
    const edges = top >= north && top - north < rows.length && rows[Math.floor(top - north)];
    let inside = false;
    for (let at = 0; edges && at < edges.length; at += 4) {
      const crosses = edges[at + 1] <= top && top < edges[at + 2];
      if (crosses && edges[at] + (top - edges[at + 1]) * edges[at + 3] < left) inside = !inside;
    }
    return inside;
  };
}
