// The keyboard on a map.
const KEY_HELP =
  "Arrows move, + and − zoom, 0 fits. Enter shows the row at the cross, N the next nearest. " +
  "S selects all in view, Esc clears.";

function listenToKeys(map) {
  const { canvas, view, card, selection } = map;
  const visited = new Set();
  const inspect = () => {
    const accepts = (point) => selection.states[point] === CHOSEN && !visited.has(point);
    const point = view.nearest(view.width / 2, view.height / 2, Infinity, accepts);
    visited.add(point);
    if (point >= 0 && !view.holds(point)) view.centre(point);
    card.pin(point);
  };
  const step =
    (right, down) =>
    ({ shiftKey }) =>
      view.pan(...[right, down].map((way) => way * (shiftKey ? 8 : 48)));
  const actions = {
    arrowleft: step(1, 0),
    arrowright: step(-1, 0),
    arrowup: step(0, 1),
    arrowdown: step(0, -1),
    "+": () => view.zoom(1.6),
    "=": () => view.zoom(1.6),
    "-": () => view.zoom(1 / 1.6),
    0: () => view.fit(),
    enter: inspect,
    n: inspect,
    s: () =>
      map.enclose(
        [
          [0, 0],
          [view.width, 0],
          [view.width, view.height],
          [0, view.height],
        ],
        "area",
      ),
    escape: () => (card.pinned >= 0 ? card.pin(-1) : selection.clear()),
  };
  canvas.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (!Object.hasOwn(actions, key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (key !== "n") visited.clear();
    actions[key](event);
  });
}
