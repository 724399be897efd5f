// Rows to take away. As in `readers/writing.py`, text that a spreadsheet would run gets a leading apostrophe.
const FORMULA = /^(\s*[=+\-@]|[\t\r])/;
const SIGNED_NUMBER = /^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$/;
const defused = (text) => (FORMULA.test(text) && !SIGNED_NUMBER.test(text) ? `'${text}` : text);
const quoted = (text) => `"${defused(text).replaceAll('"', '""')}"`;

// The heading and the rows, as lists of cells that have been through `spell`.
function cellsOf(fields, points, spell) {
  const columns = fields.all.flatMap((field) => {
    if (field === fields.number) return [["row", (point) => String(field.numbers[point])]];
    const cells = [];
    const own = (point) => (cells[field.codes[point]] ??= spell(field.text(point)));
    if (field !== fields.group) return [[field.role === "kept" ? field.name : field.role, own]];
    return [
      ["manifold", (point) => String(field.groups[field.codes[point]].id)],
      ["name", own],
    ];
  });
  const names = new Set();
  for (let [name] of columns) {
    while (names.has(name)) name += "_";
    names.add(name);
  }
  return [
    [...names].map(spell),
    ...Array.from(points, (point) => columns.map(([, cell]) => cell(point))),
  ];
}

const csvOf = (fields, points, spell) =>
  `${cellsOf(fields, points, spell)
    .map((cells) => cells.join(","))
    .join("\r\n")}\r\n`;

function downloadRows(fields, points) {
  // The mark at the start tells a spreadsheet that the file is in UTF-8.
  const href = URL.createObjectURL(
    new Blob(["\ufeff", csvOf(fields, points, quoted)], { type: "text/csv" }),
  );
  element("a", { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// An editor takes the CSV from the clipboard, and a spreadsheet the table. Pasted text would start a new
// cell at each tab or line break, whatever the quotes, so those become spaces.
function copyRows(fields, points) {
  const flat = (text) => text.replace(/[\t\r\n]+/g, " ");
  const escaped = (text) => defused(flat(text)).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const rows = cellsOf(fields, points, escaped).map(
    (cells) => `<tr><td>${cells.join("</td><td>")}</td></tr>`,
  );
  const forms = {
    "text/plain": csvOf(fields, points, (text) => quoted(flat(text))),
    "text/html": `<table>${rows.join("")}</table>`,
  };
  const blobs = Object.entries(forms).map(([type, content]) => [
    type,
    new Blob([content], { type }),
  ]);
  return navigator.clipboard.write([new ClipboardItem(Object.fromEntries(blobs))]);
}
