// Shows shapes over the picture, and lets the mouse or a finger draw and move their points.
// Points are [x, y], as fractions of the frame.

// In screen pixels.
const HANDLE = 7;
const SNAP = 12;

export function element(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// As a pose's angle: 0 is down the picture, towards the camera, and 90 is to its right.
function angleOf(across, down) {
  return (Math.round((Math.atan2(across, down) * 180) / Math.PI / 5) * 5 + 360) % 360;
}

export class Editor {
  #canvas;
  #layer;
  #changed;
  #shapes = [];
  #size = [4, 3];
  #dragged = null;
  #pointer = null;
  // What is being drawn: its kind (zone, mask, line or arrow), its points so far, and who gets the result.
  sketch = null;

  constructor(canvas, layer, changed) {
    [this.#canvas, this.#layer, this.#changed] = [canvas, layer, changed];
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("dblclick", () => this.finish());
    new ResizeObserver(() => this.#render()).observe(canvas);
    document.addEventListener("keydown", (event) => {
      if (!this.sketch || event.target.matches("input")) return;
      if (event.key === "Enter") this.finish();
      else if (event.key === "Escape") this.cancel();
      else if (event.key === "Backspace") this.sketch.points.pop();
      else return;
      event.preventDefault();
      this.#changed();
    });
  }

  resize(width, height) {
    if (width === this.#size[0] && height === this.#size[1]) return;
    this.#size = [width, height];
    this.#canvas.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#render();
  }

  // Each shape has a kind and points (an arrow: one point and an angle), and may have a label or be selected.
  show(shapes) {
    this.#shapes = shapes;
    this.#render();
  }

  begin(kind, done) {
    this.sketch = { kind, points: [], done };
    this.#canvas.scrollIntoView({ block: "nearest" });
    this.#changed();
  }

  get canFinish() {
    return this.sketch?.points.length >= (this.sketch?.kind === "line" ? 2 : 3);
  }

  finish() {
    if (this.canFinish) this.#deliver(this.sketch.points);
  }

  cancel() {
    this.sketch = null;
    this.#changed();
  }

  #deliver(result) {
    this.sketch.done(result);
    this.cancel();
  }

  #place(event) {
    const box = this.#canvas.getBoundingClientRect();
    const fractions = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    // Near an edge means the edge, or heads in the sliver beyond would be left out.
    return fractions.map((value) => (value < 0.01 ? 0 : value > 0.99 ? 1 : Math.round(value * 1000) / 1000));
  }

  #offset(from, to) {
    const box = this.#canvas.getBoundingClientRect();
    return [(to[0] - from[0]) * box.width, (to[1] - from[1]) * box.height];
  }

  #near(one, other) {
    return other !== undefined && Math.hypot(...this.#offset(one, other)) < SNAP;
  }

  #press(event) {
    if (event.button !== 0) return;
    const place = (this.#pointer = this.#place(event));
    this.#canvas.setPointerCapture(event.pointerId);
    if (!this.sketch) {
      const movable = this.#shapes.filter((shape) => shape.selected && shape.kind !== "arrow");
      this.#dragged = movable.flatMap((shape) => shape.points).find((point) => this.#near(place, point));
      return;
    }
    const { kind, points } = this.sketch;
    if (this.#near(place, points.at(-1))) return;
    if (kind === "arrow" && points.length) return;
    if (points.length >= 3 && this.#near(place, points[0])) {
      this.#deliver(kind === "line" ? [...points, [...points[0]]] : points);
    } else {
      points.push(place);
      this.#changed();
    }
  }

  #move(event) {
    this.#pointer = this.#place(event);
    if (this.#dragged) {
      this.#dragged.splice(0, 2, ...this.#pointer);
      this.#changed();
    } else if (this.sketch) this.#render();
  }

  // A drag draws a whole arrow, line or rectangle at once.
  #release(event) {
    this.#dragged = null;
    const [start, end] = [this.sketch?.points[0], this.#place(event)];
    if (this.sketch?.points.length !== 1 || this.#near(end, start)) return;
    if (this.sketch.kind === "arrow") this.#deliver(angleOf(...this.#offset(start, end)));
    else if (this.sketch.kind === "line") this.#deliver([start, end]);
    else this.#deliver([start, [end[0], start[1]], end, [start[0], end[1]]]);
  }

  #render() {
    const [width, height] = this.#size;
    const pixel = width / (this.#canvas.clientWidth || width);
    const shapes = [...this.#shapes];
    if (this.sketch?.points.length) {
      const kind = this.sketch.kind === "arrow" ? "line" : this.sketch.kind;
      shapes.push({ kind, points: [...this.sketch.points, this.#pointer], selected: true });
    }
    const nodes = shapes.flatMap(({ kind, points, angle, label, selected }) => {
      const at = points.map(([x, y]) => [x * width, y * height]);
      const style = `shape ${kind} ${selected || kind === "mask" ? "" : "faint"}`;
      if (kind === "arrow") {
        const transform = `translate(${at[0]}) rotate(${-angle}) scale(${pixel})`;
        return [element("path", { class: style, transform, d: "M0-24V24M-10 12L0 24L10 12" })];
      }
      const outline = element(kind === "line" ? "polyline" : "polygon", { class: style, points: at.join(" ") });
      const handles = at.map(([cx, cy]) => element("circle", { class: "handle", cx, cy, r: HANDLE * pixel }));
      const [x, y] = [at[0][0] + 10 * pixel, at[0][1] + 20 * pixel];
      const text = element("text", { x, y, "font-size": 14 * pixel }, label?.slice(0, 24));
      return [outline, text, ...(selected ? handles : [])];
    });
    this.#layer.replaceChildren(...nodes);
    this.#canvas.classList.toggle("drawing", this.sketch !== null);
  }
}
