// Pan, zoom and search in the routing graph.

const STEP = 1.25;
/** Pixels of the screen to one of the drawing. */
const SCALES = { least: 0.05, readable: 0.5, fitted: 1.15, most: 4 };

/** @param {HTMLElement} frame
 * @param {SVGSVGElement} svg */
function makeMovable(frame, svg) {
  const { width, height } = svg.viewBox.baseVal;
  const view = { x: 0, y: 0, scale: 1 };

  function draw() {
    const [across, down] = [frame.clientWidth / view.scale, frame.clientHeight / view.scale];
    svg.setAttribute("viewBox", `${view.x - across / 2} ${view.y - down / 2} ${across} ${down}`);
  }

  function fit() {
    const scale = Math.min(frame.clientWidth / width, frame.clientHeight / height, SCALES.fitted);
    Object.assign(view, { x: width / 2, y: height / 2, scale });
    draw();
  }

  /** @param {number} right
   * @param {number} down */
  function pan(right, down) {
    view.x += right / view.scale;
    view.y += down / view.scale;
    draw();
  }

  /** The point at this offset from the middle stays where it is.
   * @param {number} factor */
  function zoom(factor, right = 0, down = 0) {
    pan(right, down);
    view.scale = Math.min(Math.max(view.scale * factor, SCALES.least), SCALES.most);
    pan(-right, -down);
  }

  /** @param {SVGGraphicsElement} shape */
  function centre(shape) {
    const box = shape.getBBox();
    Object.assign(view, { x: box.x + box.width / 2, y: box.y + box.height / 2, scale: Math.max(view.scale, 1) });
    draw();
  }

  /** @type {Record<string, () => void>} */
  const actions = {
    in: () => zoom(STEP),
    out: () => zoom(1 / STEP),
    fit,
    "+": () => zoom(STEP),
    "-": () => zoom(1 / STEP),
    0: fit,
    ArrowLeft: () => pan(-60, 0),
    ArrowRight: () => pan(60, 0),
    ArrowUp: () => pan(0, -60),
    ArrowDown: () => pan(0, 60),
  };
  for (const button of document.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => actions[button.getAttribute("data-zoom") ?? ""]?.());
  }
  frame.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const box = frame.getBoundingClientRect();
    zoom(STEP ** -Math.sign(event.deltaY), event.clientX - box.x - box.width / 2, event.clientY - box.y - box.height / 2);
  });
  frame.addEventListener("pointerdown", (event) => {
    if (event.target instanceof Element && !event.target.closest("a")) frame.setPointerCapture(event.pointerId);
  });
  frame.addEventListener("pointermove", (event) => {
    if (frame.hasPointerCapture(event.pointerId)) pan(-event.movementX, -event.movementY);
  });
  frame.addEventListener("focusin", ({ target }) => {
    if (target instanceof SVGGraphicsElement && target.matches(":focus-visible")) centre(target);
  });
  new ResizeObserver(draw).observe(frame);
  fit();
  if (view.scale < SCALES.readable) {
    // Fitted, it could not be read. It opens at the traced path, or else at a dead binding, or else at the top.
    const places = [".edge.lit text", ".queue.lit", ".dead text"].map((selector) => svg.querySelector(selector));
    const place = places.find((shape) => shape instanceof SVGGraphicsElement);
    const scale = Math.min(Math.max(frame.clientWidth / width, SCALES.readable), 1);
    Object.assign(view, { x: frame.clientWidth / scale / 2, y: place?.getBBox().y ?? frame.clientHeight / scale / 2, scale });
    draw();
  }
  return centre;
}

/** Enter goes from one match to the next.
 * @param {HTMLInputElement} input
 * @param {SVGSVGElement} svg
 * @param {(shape: SVGGraphicsElement) => void} centre */
function makeSearchable(input, svg, centre) {
  /** @type {SVGGElement[]} */
  let found = [];
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    const holds = (/** @type {Element} */ text) => wanted !== "" && (text.textContent ?? "").toLowerCase().includes(wanted);
    found = [...svg.querySelectorAll("g")].filter((shape) =>
      shape.classList.toggle("found", [...shape.querySelectorAll("text:not(.caption), title")].some(holds)),
    );
    found.reverse();
    document.getElementById("found")?.replaceChildren(wanted === "" ? "" : `${found.length} found`);
    if (found[0]) centre(found[0]);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    found.push(...found.splice(0, 1));
    if (found[0]) centre(found[0]);
  });
}

const frame = document.getElementById("graph");
const svg = frame?.querySelector("svg");
const input = document.getElementById("find");
if (frame && svg && input instanceof HTMLInputElement) makeSearchable(input, svg, makeMovable(frame, svg));
for (const tick of document.querySelectorAll(".controls [type=checkbox]")) {
  tick.addEventListener("change", () => document.getElementById(document.querySelector(".tracing") ? "trace" : "draw")?.click());
}
