// Colours are [red, green, blue] from 0 to 255.
const fromHex = (text) =>
  text.split(" ").map((hex) => [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16)));
const css = (colour) => `rgb(${colour.join(" ")})`;

const DARK = matchMedia("(prefers-color-scheme: dark)");
const [GREY] = fromHex("9aa0a8");
const FIRST_COLOURS = fromHex(
  "3b7ddd f08a24 27a25b e04554 9466d6 17b3c1 d1ab0c e56db1 a8703f 8dbd2f " +
    "7fb2f2 c9541a 148f80 f2968e 6a63d9 5cc79a c23f87 c79be8 85921f cfa574",
);
// Then hues step by the golden angle, at three lightnesses, so that near numbers differ.
const CLASS_COLOURS = [
  ...FIRST_COLOURS,
  ...Array.from({ length: 3 * 89 }, (_, index) =>
    [1.05, 0.8, 1.1].map((swing, channel) =>
      clamp(
        Math.round(
          126 +
            20 * (index % 3) +
            76 * swing * Math.cos(index * 2.39996 + (channel * 2 * Math.PI) / 3),
        ),
        0,
        255,
      ),
    ),
  ),
];
const classColour = (index) => (index < 0 ? GREY : CLASS_COLOURS[index % CLASS_COLOURS.length]);

// Both ends of a ramp must stand out from the paper, so each theme has its own.
const orderRamp = () =>
  fromHex(
    DARK.matches
      ? "8f7fe8 4f9bdc 2fb7ad 6bcf6a c9df3c ffd83d"
      : "46307e 365f9e 22909a 3fae68 9bbd28 e0a400",
  );
const alertRamp = () =>
  fromHex(
    DARK.matches ? "55708f 7fa3d1 f0c24b f2803a ff4d5e" : "a9c0de 7fa3d1 f0c24b e8702a c2182f",
  );

function rampColour(ramp, share) {
  const position = clamp(share, 0, 1) * (ramp.length - 1);
  const below = Math.min(Math.floor(position), ramp.length - 2);
  return ramp[below].map((value, channel) =>
    Math.round(value + (position - below) * (ramp[below + 1][channel] - value)),
  );
}

function swatch(colour) {
  const dot = element("span", { className: "swatch" });
  dot.style.color = css(colour);
  return dot;
}

function rampLegend(ramp, ticks) {
  const bar = element("div", { className: "bar" });
  bar.style.background = `linear-gradient(to right, ${ramp.map(css).join(", ")})`;
  return element(
    "div",
    { className: "ramp" },
    bar,
    element("div", { className: "ticks" }, ...ticks.map((tick) => isolated(tick))),
  );
}
