// The search box. A row matches if each word, or "quoted phrase", is in one of its columns, in any case.
function searchBox(fields, selection) {
  const names = fields.searched.map(({ role, name }) => (role === "kept" ? name : `${role}s`));
  const placeholder = `Search ${names.length ? names.slice(0, 3).join(", ") : "row numbers"}${names.length > 3 ? "…" : ""}`;
  const box = element("input", { type: "search", placeholder, ariaLabel: "Search" });
  const found = new Map(); // by term, since typing changes only the last

  box.oninput = () => {
    const terms = [...box.value.matchAll(/"([^"]+)"?|[^\s"]+/g)].map(
      ([word, phrase]) => phrase ?? word,
    );
    for (const term of found.keys()) if (!terms.includes(term)) found.delete(term);
    for (const term of terms) if (!found.has(term)) found.set(term, holding(term, fields));
    selection.set(
      "search",
      terms.length && { name: `“${box.value.trim()}”`, passes: [...found.values()].reduce(both) },
    );
  };
  selection.listen(() => {
    if (found.size && !selection.filters.has("search")) {
      box.value = "";
      found.clear();
    }
  });
  return box;
}

const both = (some, others) => some.map((flag, point) => flag & others[point]);

// A flag for each point that holds the term. Where rows have no ids, their numbers serve.
function holding(term, fields) {
  // An accent may be stored with its letter, or after it, as in the names of files from a Mac.
  const forms = new Set(
    ["NFC", "NFD"].map((form) => term.normalize(form).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")),
  );
  const pattern = new RegExp([...forms].join("|"), "i");
  const flags = new Uint8Array(fields.number.numbers.length);
  for (const { values, codes } of fields.searched) {
    const matches = new Uint8Array(values.length);
    for (let code = 0; code < values.length; code++) matches[code] = pattern.test(values[code]);
    for (let point = 0; point < flags.length; point++) flags[point] |= matches[codes[point]];
  }
  const numbered = fields.id ? -1 : fields.number.pointOf(Number(term.replaceAll(",", "")));
  if (numbered >= 0) flags[numbered] = 1;
  return flags;
}
