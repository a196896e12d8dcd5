// Lets the user pan, zoom and search the routing graph.

const ZOOM_STEP = 1.25;
const PAN_STEP_PIXELS = 60;

// A scale is the number of screen pixels for one unit of the drawing.
const MIN_SCALE = 0.05;
const MAX_SCALE = 4;
/** A label is 12 units high, and so gets 11 pixels. */
const MIN_READABLE_SCALE = 0.92;
/** "Fit" does not enlarge a small graph beyond this. */
const MAX_FIT_SCALE = 1.15;

/** Where a large graph opens, best first: at the traced path, or else at a fault. */
const STARTING_POINTS = [".edge.lit text", ".queue.lit", ".dead text", ".down text", ".exchange"];

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/** The part of the drawing that the frame shows. */
class Viewport {
  /**
   * @param {HTMLElement} frame
   * @param {SVGSVGElement} svg
   */
  constructor(frame, svg) {
    this.frame = frame;
    this.svg = svg;
    this.drawingWidth = svg.viewBox.baseVal.width;
    this.drawingHeight = svg.viewBox.baseVal.height;
    // The point of the drawing that is in the centre of the frame.
    this.x = 0;
    this.y = 0;
    this.scale = 1;
  }

  /**
   * Shows a newer drawing at the same place.
   * @param {SVGSVGElement} svg
   */
  replaceDrawing(svg) {
    this.svg = svg;
    this.drawingWidth = svg.viewBox.baseVal.width;
    this.drawingHeight = svg.viewBox.baseVal.height;
    this.draw();
  }

  draw() {
    const width = this.frame.clientWidth / this.scale;
    const height = this.frame.clientHeight / this.scale;
    const left = this.x - width / 2;
    const top = this.y - height / 2;
    this.svg.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} scale
   */
  moveTo(x, y, scale) {
    this.x = x;
    this.y = y;
    this.scale = scale;
    this.draw();
  }

  fit() {
    const scaleForWidth = this.frame.clientWidth / this.drawingWidth;
    const scaleForHeight = this.frame.clientHeight / this.drawingHeight;
    const scale = Math.min(scaleForWidth, scaleForHeight, MAX_FIT_SCALE);
    this.moveTo(this.drawingWidth / 2, this.drawingHeight / 2, scale);
  }

  /** Shows the complete graph if that is readable. Otherwise it shows the most useful part. */
  showFirstView() {
    this.fit();
    if (this.scale >= MIN_READABLE_SCALE) return;
    const scale = clamp(this.frame.clientWidth / this.drawingWidth, MIN_READABLE_SCALE, 1);
    const xForLeftEdge = this.frame.clientWidth / scale / 2;
    const yForTopEdge = this.frame.clientHeight / scale / 2;
    const shapes = STARTING_POINTS.map((selector) => this.svg.querySelector(selector));
    const start = shapes.find((shape) => shape instanceof SVGGraphicsElement);
    const yForBottomEdge = this.drawingHeight - yForTopEdge;
    const wantedY = start ? start.getBBox().y : yForTopEdge;
    const fitsHeight = yForBottomEdge < yForTopEdge;
    const y = fitsHeight ? this.drawingHeight / 2 : clamp(wantedY, yForTopEdge, yForBottomEdge);
    this.moveTo(xForLeftEdge, y, scale);
  }

  /**
   * Moves by so many screen pixels.
   * @param {number} right
   * @param {number} down
   */
  pan(right, down) {
    this.moveTo(this.x + right / this.scale, this.y + down / this.scale, this.scale);
  }

  /**
   * Zooms around the point that is `right` and `down` pixels from the centre of the frame.
   * @param {number} factor
   */
  zoom(factor, right = 0, down = 0) {
    this.pan(right, down);
    this.scale = clamp(this.scale * factor, MIN_SCALE, MAX_SCALE);
    this.pan(-right, -down);
  }

  /** @param {SVGGraphicsElement} shape */
  centreOn(shape) {
    const box = shape.getBBox();
    this.moveTo(box.x + box.width / 2, box.y + box.height / 2, Math.max(this.scale, 1));
  }
}

/**
 * @param {Viewport} viewport
 * @param {boolean} isFull
 */
function setFullWindow(viewport, isFull) {
  if (document.body.classList.contains("full-window") === isFull) return;
  document.body.classList.toggle("full-window", isFull);
  viewport.showFirstView();
}

/** @param {Viewport} viewport */
function listenToButtons(viewport) {
  const actions = {
    in: () => viewport.zoom(ZOOM_STEP),
    out: () => viewport.zoom(1 / ZOOM_STEP),
    fit: () => viewport.fit(),
    window: () => setFullWindow(viewport, !document.body.classList.contains("full-window")),
  };
  for (const [name, action] of Object.entries(actions)) {
    document.querySelector(`[data-zoom=${name}]`)?.addEventListener("click", action);
  }
}

/** @param {Viewport} viewport */
function listenToKeyboard(viewport) {
  /** @type {Record<string, () => void>} */
  const actions = {
    "+": () => viewport.zoom(ZOOM_STEP),
    "-": () => viewport.zoom(1 / ZOOM_STEP),
    0: () => viewport.fit(),
    ArrowLeft: () => viewport.pan(-PAN_STEP_PIXELS, 0),
    ArrowRight: () => viewport.pan(PAN_STEP_PIXELS, 0),
    ArrowUp: () => viewport.pan(0, -PAN_STEP_PIXELS),
    ArrowDown: () => viewport.pan(0, PAN_STEP_PIXELS),
  };
  viewport.frame.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    const isBrowserShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!action || isBrowserShortcut) return;
    event.preventDefault();
    action();
  });
  // The Tab key can move the focus to a box that is outside the frame.
  viewport.frame.addEventListener("focusin", ({ target }) => {
    if (target instanceof SVGGraphicsElement && target.matches(":focus-visible")) {
      viewport.centreOn(target);
    }
  });
}

/** @param {Viewport} viewport */
function listenToPointer(viewport) {
  const { frame } = viewport;
  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const box = frame.getBoundingClientRect();
    const right = event.clientX - box.x - box.width / 2;
    const down = event.clientY - box.y - box.height / 2;
    viewport.zoom(ZOOM_STEP ** -Math.sign(event.deltaY), right, down);
  });
  frame.addEventListener("pointerdown", (event) => {
    // Capturing the pointer on a link would swallow the click.
    if (event.target instanceof Element && !event.target.closest("a")) {
      frame.setPointerCapture(event.pointerId);
    }
  });
  frame.addEventListener("pointermove", (event) => {
    if (frame.hasPointerCapture(event.pointerId)) {
      viewport.pan(-event.movementX, -event.movementY);
    }
  });
}

/**
 * Highlights the boxes and arrows whose label contains the text, and returns them.
 * @param {SVGSVGElement} svg
 * @param {string} text in lower case
 */
function highlightMatches(svg, text) {
  const matches = [];
  for (const shape of svg.querySelectorAll("g")) {
    const labels = [...shape.querySelectorAll("text:not(.caption), title")];
    const hasText = labels.some((label) => label.textContent?.toLowerCase().includes(text));
    const isMatch = text !== "" && hasText;
    shape.classList.toggle("found", isMatch);
    if (isMatch) matches.push(shape);
  }
  // The SVG has the arrows first, but people usually look for a box.
  return matches.reverse();
}

/**
 * Typing shows the first match, and Enter shows the next one.
 * @param {Viewport} viewport
 * @param {HTMLInputElement} input
 */
function listenToSearch(viewport, input) {
  /** @type {SVGGElement[]} */
  let matches = [];
  let current = 0;
  input.addEventListener("input", () => {
    const text = input.value.trim().toLowerCase();
    matches = highlightMatches(viewport.svg, text);
    current = 0;
    const summary = text === "" ? "" : `${matches.length} found`;
    document.getElementById("found")?.replaceChildren(summary);
    if (matches.length > 0) viewport.centreOn(matches[current]);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    // A refresh may have replaced the drawing.
    matches = highlightMatches(viewport.svg, input.value.trim().toLowerCase());
    if (matches.length === 0) return;
    current = (current + 1) % matches.length;
    viewport.centreOn(matches[current]);
  });
}

/** @type {Viewport | null} */
let shown = null;

/** A refresh can bring the first graph, or a newer drawing of it. */
function setUpGraph() {
  const frame = document.getElementById("graph");
  const svg = frame?.querySelector("svg");
  const searchInput = document.getElementById("find");
  if (!frame || !svg || !(searchInput instanceof HTMLInputElement)) {
    document.body.classList.remove("full-window");
    return;
  }
  if (shown?.frame === frame) {
    if (shown.svg === svg) return;
    shown.replaceDrawing(svg);
    highlightMatches(svg, searchInput.value.trim().toLowerCase());
    return;
  }

  shown = new Viewport(frame, svg);
  listenToButtons(shown);
  listenToKeyboard(shown);
  listenToPointer(shown);
  listenToSearch(shown, searchInput);
  new ResizeObserver(() => shown?.draw()).observe(frame);
  shown.showFirstView();
}

/** Sends the form again. If a key is being traced, it stays traced. */
function redraw() {
  const isTracing = document.querySelector(".tracing") !== null;
  document.getElementById(isTracing ? "trace" : "draw")?.click();
}

setUpGraph();
// A long form can push the answer out of the window.
document.querySelector("#trace-result > .notice")?.scrollIntoView({ block: "nearest" });
document.addEventListener("page-updated", setUpGraph);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && shown) setFullWindow(shown, false);
});
for (const checkbox of document.querySelectorAll(".controls [type=checkbox]")) {
  checkbox.addEventListener("change", redraw);
}
