// What all sections share. Each kind's script adds its drawing function to `sectionKinds`.
const sectionKinds = {};

// Children that are strings become text nodes, never markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

function unpack({ type, base64 }) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new { float32: Float32Array, int32: Int32Array }[type](bytes.buffer);
}

const whole = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

function drawSections() {
  const main = document.querySelector("main");
  for (const section of JSON.parse(document.getElementById("sections").textContent)) {
    const root = element("section");
    if (section.title) root.append(element("h2", {}, section.title));
    if (section.caption) root.append(element("p", { className: "caption" }, section.caption));
    main.append(root);
    sectionKinds[section.kind](root, section.data);
  }
  if (!window.frameElement) return;
  // In a notebook, the frame grows to hold the page.
  document.body.classList.add("framed");
  new ResizeObserver(() => { frameElement.height = document.body.offsetHeight + 1; }).observe(document.body);
}
