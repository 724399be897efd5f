// Sections of charts and tables, as `panels.py` describes them.
sectionKinds.panels = (root, { summary, panels }) =>
  root.append(element("p", { className: "status" }, summary), panelRow(panels.map(drawPanel)));

const panelRow = (panels) => element("div", { className: "panels" }, ...panels);

function drawPanel(panel) {
  const content = panel.kind === "chart" ? chart(panel) : [listing(panel)];
  return titledPanel(panel.title, panel.note, ...content);
}

function titledPanel(title, note, ...content) {
  const heading = element("h3", {}, title, note && element("small", {}, note));
  return element("div", { className: "panel" }, heading, ...content);
}

function listing({ headings, lines, thumbnails, prose }) {
  const sheet = thumbnails && new Sheet(thumbnails);
  const drawn = (content) => {
    if (typeof content === "string") return ["", isolated(content)];
    if ("picture" in content) return ["", sheet.picture(content.picture, 56)];
    if ("loadings" in content) return ["loadings", ...content.loadings.map(loading)];
    if ("histogram" in content) return ["histogram", smallHistogram(content.histogram)];
    const bar = shape(
      "svg",
      { width: 70, height: 9, class: "share" },
      shape("rect", { width: 70 * content.bar, height: 9, rx: 2, fill: css(classColour(0)) }),
    );
    return ["", content.text, bar];
  };
  const rows = lines.map((line) =>
    element("tr", {}, ...line.map((content, at) => tableCell(headings[at], ...drawn(content)))),
  );
  return element(
    "div",
    { className: `scroll listing ${prose ? "prose" : ""}` },
    tableOf(
      headings.map((text) => headingCell(text)),
      element("tbody", {}, ...rows),
    ),
  );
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
