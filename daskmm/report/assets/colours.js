// Colours are [red, green, blue] from 0 to 255.
const fromHex = (hex) => [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16));
const css = (colour) => `rgb(${colour.join(" ")})`;

const GREY = fromHex("9aa0a8");
const CLASS_COLOURS = (
  "2f74d0 f08a24 27a25b dd3f4e 8e5cd0 17b3c1 d9b310 e56db1 94613a 8dbd2f " +
  "7fb2f2 b8480f 0f7568 f59c94 5446a8 6fd0a4 9c2a6b c79be8 6e7a1c d6b083"
).split(" ").map(fromHex);
const RAMP = "46307e 365f9e 22909a 45b86f b5d334 f5c518".split(" ").map(fromHex);
const ALERT_RAMP = "b9cde6 7fa3d1 f0c24b e8702a c2182f".split(" ").map(fromHex);

// Past the fixed colours, hues step by the golden angle so that neighbours differ.
function classColour(index) {
  if (index < CLASS_COLOURS.length) return CLASS_COLOURS[index];
  const middle = 110 + 30 * (index % 3);
  return [0, 1, 2].map((channel) =>
    Math.round(middle + 80 * Math.cos(index * 2.39996 + (channel * 2 * Math.PI) / 3)));
}

function rampColour(ramp, share) {
  const position = Math.min(Math.max(share, 0), 1) * (ramp.length - 1);
  const below = Math.min(Math.floor(position), ramp.length - 2);
  return ramp[below].map((value, channel) =>
    Math.round(value + (position - below) * (ramp[below + 1][channel] - value)));
}

function swatch(colour) {
  const dot = element("span", { className: "swatch" });
  dot.style.background = css(colour);
  return dot;
}

function rampLegend(ramp, ticks) {
  const bar = element("div", { className: "bar" });
  bar.style.background = `linear-gradient(to right, ${ramp.map(css).join(", ")})`;
  const marks = element("div", { className: "ticks" }, ...ticks.map((t) => element("span", {}, t)));
  return element("div", { className: "ramp" }, bar, marks);
}
