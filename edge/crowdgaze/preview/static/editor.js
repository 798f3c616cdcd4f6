// Shows shapes over the picture, and lets the mouse or a finger draw, select and move them.
// Points are [x, y], as fractions of the frame.

// In screen pixels.
const HANDLE = 6;
const REACH = { mouse: 10, pen: 14, touch: 20 };
const STILL = 4; // a press that moves less is a click
const OPEN = ["line", "door"];

export function element(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

export const middleOf = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
export const rounded = (value) => Math.round(Math.min(Math.max(value, 0), 1) * 1000) / 1000;

// As a pose's angle: 0 is down the picture, towards the camera, and 90 is to its right.
function angleOf(across, down) {
  return (Math.round((Math.atan2(across, down) * 180) / Math.PI / 5) * 5 + 360) % 360;
}

const sidesOf = (points) => points.map((point, index) => [points.at(index - 1), point]);
const areaOf = (points) => Math.abs(sidesOf(points).reduce((sum, [[x0, y0], [x1, y1]]) => sum + x0 * y1 - x1 * y0, 0));
const leastBy = (items, measure) => items.toSorted((one, other) => measure(one) - measure(other))[0];

function encloses(points, [x, y]) {
  const crosses = ([[x0, y0], [x1, y1]]) => y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0);
  return sidesOf(points).filter(crosses).length % 2 === 1;
}

export class Editor {
  #canvas;
  #layer;
  #listener;
  #shapes = [];
  #size = [4, 3];
  #reach = REACH.mouse;
  #pressed = null; // the pointer that is down, where it began, and the points that it drags
  #pointer = null;
  // What is being drawn: its kind, its points so far, and who gets the result.
  sketch = null;

  // The listener is told of `moved()` during a drag, `changed()` after anything, and `selected(id, isClick)`.
  constructor(canvas, layer, listener) {
    [this.#canvas, this.#layer, this.#listener] = [canvas, layer, listener];
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", (event) => this.#release(event));
    canvas.addEventListener("dblclick", () => this.finish());
    // Browsers ignore `touch-action` on the parts of an SVG. A finger that holds nothing still scrolls the page.
    const holds = () => this.sketch || this.#pressed?.points.length;
    canvas.addEventListener("touchstart", (event) => holds() && event.preventDefault(), { passive: false });
    new ResizeObserver(() => this.#render()).observe(canvas);
  }

  resize(width, height) {
    if (width === this.#size[0] && height === this.#size[1]) return;
    this.#size = [width, height];
    this.#canvas.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#render();
  }

  // Each shape has its owner's id, a kind and points, and may have a label or be selected. An arrow has one
  // point and an angle, and a door a point `inside`. Dragging changes the points in place.
  show(shapes) {
    this.#shapes = shapes;
    this.#render();
  }

  begin(kind, done) {
    this.sketch = { kind, points: [], done };
    this.#canvas.scrollIntoView({ block: "nearest" });
    this.#listener.changed();
  }

  get canFinish() {
    return this.sketch?.points.length >= (OPEN.includes(this.sketch?.kind) ? 2 : 3);
  }

  finish() {
    if (this.canFinish) this.#deliver(this.sketch.points);
  }

  takeBack() {
    this.sketch.points.pop();
    this.#listener.changed();
  }

  cancel() {
    this.sketch = null;
    this.#listener.changed();
  }

  #deliver(result) {
    const { done } = this.sketch;
    this.sketch = null;
    done(result); // which may begin another
    this.#listener.changed();
  }

  #place(event) {
    const box = this.#canvas.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  }

  // Near an edge means the edge, or heads in the sliver beyond would be left out.
  #corner(place) {
    return place.map((value) => (value < 0.01 ? 0 : value > 0.99 ? 1 : rounded(value)));
  }

  #offset(from, to) {
    return [(to[0] - from[0]) * this.#canvas.clientWidth, (to[1] - from[1]) * this.#canvas.clientHeight];
  }

  #distance(one, other) {
    return other ? Math.hypot(...this.#offset(one, other)) : Infinity;
  }

  #distanceToLine(place, points) {
    const distances = sidesOf(points).slice(1).map(([start, end]) => {
      const [[x, y], [dx, dy]] = [this.#offset(start, place), this.#offset(start, end)];
      const along = Math.min(Math.max((x * dx + y * dy) / (dx * dx + dy * dy || 1), 0), 1);
      return Math.hypot(x - along * dx, y - along * dy);
    });
    return Math.min(...distances);
  }

  // The shape at a place, and the points that a drag from there moves: a corner, else a line, else the smallest area.
  #grip(place) {
    const pointsOf = (shape) => (shape.kind === "arrow" ? [] : [...shape.points, ...(shape.inside ? [shape.inside] : [])]);
    const corners = this.#shapes.flatMap((shape) => pointsOf(shape).map((point) => ({ shape, point })));
    const corner = leastBy(
      corners.filter(({ point }) => this.#distance(place, point) < this.#reach),
      ({ shape, point }) => this.#distance(place, point) + (shape.selected ? 0 : this.#reach),
    );
    if (corner) {
      // A line that is joined around a plinth has two points there.
      const points = pointsOf(corner.shape).filter((point) => this.#distance(point, corner.point) === 0);
      return { id: corner.shape.id, points, whole: false };
    }
    const lines = this.#shapes.filter(({ kind }) => OPEN.includes(kind));
    const areas = this.#shapes.filter(({ kind, points }) => !OPEN.includes(kind) && encloses(points, place));
    const shape =
      lines.find(({ points }) => this.#distanceToLine(place, points) < this.#reach) ??
      leastBy(areas, ({ points, selected }) => areaOf(points) * (selected ? 0.99 : 1)) ??
      this.#shapes.find(({ kind, points }) => kind === "arrow" && this.#distance(place, points[0]) < 24);
    return { id: shape?.id, points: shape ? pointsOf(shape) : [], whole: true };
  }

  #press(event) {
    if (event.button !== 0 || !event.isPrimary) return;
    const start = this.#place(event);
    this.#reach = REACH[event.pointerType] ?? REACH.mouse;
    this.#canvas.setPointerCapture(event.pointerId);
    document.activeElement.blur(); // so that keys act on the shape, and a phone's keyboard goes away
    const grip = this.sketch ? { points: [] } : this.#grip(start);
    this.#pressed = { ...grip, start, pointer: event.pointerId, origins: structuredClone(grip.points) };
    if (grip.id) this.#listener.selected(grip.id, false);
    if (this.sketch) this.#add((this.#pointer = this.#corner(start)));
  }

  #add(place) {
    const { kind, points } = this.sketch;
    if (kind === "inside") return this.#deliver(place);
    if (this.#distance(place, points.at(-1)) < this.#reach || (kind === "arrow" && points.length)) return;
    if (points.length >= 3 && this.#distance(place, points[0]) < this.#reach) {
      return this.#deliver(OPEN.includes(kind) ? [...points, [...points[0]]] : points);
    }
    points.push(place);
    this.#listener.changed();
  }

  #move(event) {
    const [place, pressed] = [this.#place(event), this.#pressed];
    if (!event.isPrimary) return;
    this.#pointer = this.#corner(place);
    if (this.sketch) return this.#render();
    if (!pressed) return this.#canvas.classList.toggle("gripping", Boolean(this.#grip(place).id));
    pressed.moved ||= this.#distance(pressed.start, place) >= STILL;
    if (!pressed.moved || !pressed.points.length) return;
    // A whole shape stops at the picture's edge, and keeps its form.
    const shift = [0, 1].map((axis) => {
      const values = pressed.origins.map((point) => point[axis]);
      return Math.min(Math.max(place[axis] - pressed.start[axis], -Math.min(...values)), 1 - Math.max(...values));
    });
    pressed.origins.forEach((origin, index) => {
      const moved = origin.map((value, axis) => value + shift[axis]);
      pressed.points[index].splice(0, 2, ...(pressed.whole ? moved.map(rounded) : this.#corner(moved)));
    });
    this.#listener.moved();
  }

  // A drag draws a whole arrow, line or rectangle at once.
  #release(event) {
    if (event.pointerId !== this.#pressed?.pointer) return;
    if (this.#pressed.id && !this.#pressed.moved) this.#listener.selected(this.#pressed.id, true);
    this.#pressed = null;
    const [start, end] = [this.sketch?.points[0], this.#corner(this.#place(event))];
    const dragged = event.type === "pointerup" && this.sketch?.points.length === 1;
    if (!dragged || this.#distance(end, start) < this.#reach) this.#listener.changed();
    else if (this.sketch.kind === "arrow") this.#deliver(angleOf(...this.#offset(start, end)));
    else if (OPEN.includes(this.sketch.kind)) this.#deliver([start, end]);
    else this.#deliver([start, [end[0], start[1]], end, [start[0], end[1]]]);
  }

  #sketched() {
    const { kind, points } = this.sketch;
    const [start, end] = [points[0], this.#pointer];
    const isBox = this.#pressed && points.length === 1 && ![...OPEN, "arrow"].includes(kind);
    const rest = isBox ? [[end[0], start[1]], end, [start[0], end[1]]] : [end];
    return { kind: kind === "arrow" ? "line" : kind, points: [...points, ...rest], selected: true };
  }

  #render() {
    const [width, height] = this.#size;
    const pixel = width / (this.#canvas.clientWidth || width);
    const scaled = ([x, y]) => [x * width, y * height];
    const handle = ([cx, cy]) => element("circle", { class: "handle", cx, cy, r: HANDLE * pixel });
    // Clear of the picture's right and bottom edges.
    const caption = ([x, y], words = "") => {
      const flipped = x + (10 + 7.5 * words.length) * pixel > width;
      const place = { x: x + (flipped ? -10 : 10) * pixel, y: y + (y > height - 24 * pixel ? -10 : 18) * pixel };
      return element("text", { ...place, "font-size": 13 * pixel, "text-anchor": flipped ? "end" : "start" }, words);
    };
    const shapes = [...this.#shapes, ...(this.sketch?.points.length ? [this.#sketched()] : [])];
    const nodes = shapes.flatMap(({ kind, points, angle, inside, label, selected }) => {
      const at = points.map(scaled);
      const style = `shape ${kind} ${selected ? "" : "faint"}`;
      const parts = [caption(leastBy(at, ([x, y]) => x + y), label?.slice(0, 24))];
      if (kind === "arrow") {
        const transform = `translate(${at[0]}) rotate(${-angle}) scale(${pixel})`;
        return [element("path", { class: style, transform, d: "M0-24V24M-10 12L0 24L10 12" }), ...parts];
      }
      if (inside) {
        const tie = element("polyline", { class: "tie", points: [middleOf(at), scaled(inside)].join(" ") });
        parts.push(tie, caption(scaled(inside), "inside"));
      }
      const outline = element(OPEN.includes(kind) ? "polyline" : "polygon", { class: style, points: at.join(" ") });
      return [outline, ...parts, ...(selected ? [...at, ...(inside ? [scaled(inside)] : [])].map(handle) : [])];
    });
    this.#layer.replaceChildren(...nodes);
    this.#canvas.classList.toggle("drawing", this.sketch !== null);
  }
}
