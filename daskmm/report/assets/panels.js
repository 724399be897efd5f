// Charts and tables, as `panels.py` describes them.
sectionKinds.panels = (root, { summary, panels }) =>
  root.append(element("p", { className: "status" }, summary), panelRow(panels.map(drawPanel)));

const panelRow = (panels) => element("div", { className: "panels" }, ...panels);

function drawPanel(panel) {
  const content = panel.kind === "chart" ? chart(panel) : [listing(panel)];
  return titledPanel(panel.title, panel.note, ...content);
}

function titledPanel(title, note, ...content) {
  const heading = element("h3", {}, title, note ? element("small", {}, note) : null);
  return element("div", { className: "panel" }, heading, ...content);
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A drawing whose shapes are made anew by `draw(width)` whenever its width changes.
function drawing(label, height, draw) {
  const svg = shape("svg", { height, role: "img", "aria-label": label });
  const frame = element("div", { className: "drawing" }, svg);
  new ResizeObserver(() => svg.replaceChildren(...draw(frame.clientWidth))).observe(frame);
  return frame;
}

// About `count` round numbers from `low` to `high`, at least `least` apart.
function ticks(low, high, count, least = 0) {
  const rough = Math.max((high - low) / Math.max(1, count), least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-6) - first + 1 }, (_, at) => (first + at) * step);
}

// The numbers of the steps along the foot of a drawing.
function stepAxis(noun, first, last, x, width, top) {
  const numbers = ticks(first, last, width / 70, 1)
    .map((step) => shape("text", { x: x(step), y: top + 16, class: "middle" }, whole(step)));
  return [...numbers, shape("text", { x: x((first + last) / 2), y: top + 32, class: "middle" }, noun)];
}

function chart({ title, noun, first, last, run, percent, series }) {
  const [height, east, north, south] = [260, 18, 12, 222];
  const count = series[0].values.length;
  const colour = (line) => (line.colour < 0 ? GREY : classColour(line.colour));
  const measured = series.filter((line) => line.mark !== "flag");
  const highest = Math.max(...measured.flatMap((line) => line.values)) || 1;
  const ceiling = percent ? Math.min(1, highest * 1.15) : highest * 1.08;
  const y = (value) => south - (Math.min(value, ceiling) / ceiling) * (south - north);
  const spelt = (value) => (percent ? `${Number((100 * value).toFixed(1))}%` : whole(value));
  const west = Math.max(62, 16 + 7 * spelt(Math.ceil(ceiling)).length);
  const cursor = shape("rect", { y: north, height: south - north, class: "cursor" });
  let band = 1;
  const x = (at) => west + (at + 0.5) * band;

  const marks = ({ mark, values }, paint) => {
    if (mark === "bar") {
      const width = Math.min(48, band * (band > 4 ? 0.76 : 1));
      return values.map((value, at) =>
        shape("rect", { x: x(at) - width / 2, y: y(value), width, height: south - y(value), fill: paint }));
    }
    if (mark === "flag") {
      return values.flatMap((value, at) => (value ? [shape("path", {
        d: `M${x(at)} ${south}V${north + 2}l-4 -8h8l-4 8`, stroke: paint, fill: paint, class: mark,
      })] : []));
    }
    const points = values.map((value, at) => `${x(at)},${y(value)}`).join(" ");
    const dots = band < 12 ? [] :
      values.map((value, at) => shape("circle", { cx: x(at), cy: y(value), r: 2.5, fill: paint }));
    return [shape("polyline", { points, stroke: paint, class: mark }), ...dots];
  };
  const frame = drawing(title, height, (width) => {
    band = Math.max(1, width - west - east) / count;
    return [
      cursor,
      ...ticks(0, ceiling, 6, percent ? 0.001 : 1).flatMap((value) => [
        shape("path", { d: `M${west} ${y(value)}H${width - east}`, class: "grid" }),
        shape("text", { x: west - 8, y: y(value) + 4, class: "end" }, spelt(value))]),
      ...stepAxis(noun, first, last, (step) => x((step - first + 0.5) / run - 0.5), width, south),
      ...series.flatMap((line) => marks(line, css(colour(line)))),
    ];
  });

  // The legend doubles as the readout of the step pointed at.
  const legend = element("div", { className: "legend" });
  const read = (at) => {
    const pointing = at >= 0 && at < count;
    cursor.setAttribute("x", pointing ? x(at) - band / 2 : 0);
    cursor.setAttribute("width", pointing ? band : 0);
    const ends = new Set([first + at * run, Math.min(last, first + (at + 1) * run - 1)].map(whole));
    const entries = series
      .filter(({ mark, values }) => mark !== "flag" || (pointing ? values[at] : values.some(Boolean)))
      .map((line) => element("span", {}, swatch(colour(line)), line.name,
        pointing && line.mark !== "flag" ? element("strong", {}, ` ${spelt(line.values[at])}`) : null));
    legend.replaceChildren(...entries, pointing ? `${noun} ${[...ends].join(" to ")}` : "");
  };
  frame.onpointermove = (event) => read(Math.floor((event.clientX - frame.getBoundingClientRect().left - west) / band));
  frame.onpointerleave = () => read(-1);
  read(-1);
  return [frame, legend];
}

function listing({ headings, lines, thumbnails, prose }) {
  const sheet = thumbnails && new Sheet(thumbnails);
  const cell = (content) => {
    if (typeof content === "string") return element("td", { title: content }, element("bdi", {}, content));
    if ("picture" in content) return element("td", {}, sheet.picture(content.picture, 56));
    if ("loadings" in content) return element("td", { className: "loadings" }, ...content.loadings.map(loading));
    if ("histogram" in content) return element("td", { className: "histogram" }, smallHistogram(content.histogram));
    const bar = shape("svg", { width: 70, height: 9, class: "share" },
      shape("rect", { width: 70 * content.bar, height: 9, rx: 2, fill: css(classColour(0)) }));
    return element("td", {}, content.text, bar);
  };
  const rows = lines.map((line) => element("tr", {}, ...line.map(cell)));
  return element("div", { className: `scroll ${prose ? "prose" : ""}` }, tableOf(headings, rows));
}

function tableOf(headings, rows) {
  const cells = headings.map((text) => element("th", { scope: "col" }, text));
  return element("table", {}, element("thead", {}, element("tr", {}, ...cells)), element("tbody", {}, ...rows));
}

function loading([name, weight], _, [[, largest]]) {
  const chip = element("bdi", { className: "chip", title: `${name}: ${weight}` }, name);
  const strength = 0.06 + 0.36 * Math.abs(weight / (largest || 1));
  chip.style.background = `rgb(${classColour(weight > 0 ? 0 : 1).join(" ")} / ${strength})`;
  return chip;
}

function smallHistogram(counts) {
  const [step, height, most] = [4, 18, Math.max(...counts)];
  const bars = counts.map((count, at) => {
    const size = Math.ceil((height * count) / most);
    return shape("rect", { x: at * step, y: height - size, width: step - 1, height: size });
  });
  return shape("svg", { width: step * counts.length, height, fill: css(classColour(0)) }, ...bars);
}
