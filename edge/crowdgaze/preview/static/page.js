// The set-up page: the live picture, and the forms beside it.
import { Editor, element } from "./editor.js";

const TASKS = {
  zone: "Drag a rectangle, or click each corner, around where the heads of passers-by are.",
  mask: "Drag a rectangle, or click each corner, around what to ignore.",
  line: "Drag along the floor under the target, or click each of its corners there.",
  arrow: "Drag the way that someone faces when they look at the target. Down is towards the camera.",
};
const find = (id) => document.getElementById(id);
const editor = new Editor(find("canvas"), find("shapes"), refresh);
let drawing; // masks, targets and view, as in the config
let stored; // the same as JSON, when it was last loaded or saved
let selected; // a target or a mask

async function ask(path, request = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("key")}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(request) }).catch(() => {
    throw new Error("no answer: crowdgaze preview has stopped, or the tunnel has closed");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function say(id, text, warning) {
  find(id).textContent = text.charAt(0).toUpperCase() + text.slice(1);
  find(id).classList.toggle("warning", warning);
  find(id).hidden = !text;
}

const selectedTarget = () => drawing.targets.find((target) => target === selected);
const unsaved = () => drawing !== undefined && JSON.stringify(drawing) !== stored;

function shapesOf(target) {
  const shared = { selected: target === selected, label: target.name };
  const zone = target.zone ? [{ kind: "zone", points: target.zone, ...shared }] : [];
  if (target.line) return [...zone, { kind: "line", points: target.line, ...shared }];
  const corners = target.zone ?? [[0.5, 0.5]];
  const middle = [0, 1].map((axis) => corners.reduce((sum, point) => sum + point[axis], 0) / corners.length);
  return [...zone, { kind: "arrow", points: [middle], angle: target.facing ?? 0, ...shared }];
}

// Brings everything up to date with `drawing`, short of rebuilding the forms under the user's hands.
function refresh() {
  const masks = drawing.masks.map((points) => ({ kind: "mask", points, selected: points === selected }));
  editor.show([...masks, ...drawing.targets.flatMap(shapesOf)]);
  const idle = selectedTarget() ? "A yellow ring marks each head that faces this target now." : "";
  find("task").textContent = TASKS[editor.sketch?.kind] ?? idle;
  find("finish").hidden = !editor.canFinish;
  find("cancel").hidden = !editor.sketch;
  find("save").disabled = !unsaved() || editor.sketch !== null;
  if (unsaved()) say("saved", "Not saved yet", false);
  drawing.targets.forEach((target, index) => {
    const form = find("targets").children[index];
    form.classList.toggle("selected", target === selected);
    form.querySelector("[name=everywhere]").disabled = !target.zone;
    fill(form, target);
  });
  drawing.masks.forEach((mask, index) => find("masks").children[index].classList.toggle("selected", mask === selected));
  fill(find("view"), drawing.view);
}

function fill(form, values) {
  for (const input of form.querySelectorAll("input")) {
    if (input.type === "checkbox") input.checked = Boolean(values[input.name]);
    else if (input !== document.activeElement) input.value = values[input.name] ?? "";
  }
}

function take(input, values) {
  const value = { checkbox: input.checked, number: input.valueAsNumber }[input.type] ?? input.value;
  if (value === false || Number.isNaN(value)) delete values[input.name];
  else values[input.name] = value;
}

function row(template, item, list, actions) {
  const form = find(template).content.firstElementChild.cloneNode(true);
  const remove = () => {
    list.splice(list.indexOf(item), 1);
    editor.sketch = null;
    rebuild();
  };
  form.addEventListener("click", ({ target }) => {
    selected = item;
    if (target.matches("button")) ({ remove, ...actions })[target.name]?.();
    refresh();
  });
  return form;
}

function targetForm(target) {
  const aim = (facing) => {
    target.facing = facing;
    delete target.line;
  };
  const lay = (line) => {
    target.line = line;
    delete target.facing;
    delete target.wide;
  };
  const form = row("target", target, drawing.targets, {
    zone: () => editor.begin("zone", (zone) => (target.zone = zone)),
    everywhere: () => delete target.zone,
    arrow: () => editor.begin("arrow", aim),
    line: () => editor.begin("line", lay),
  });
  form.querySelector("[name=name]").addEventListener("focus", () => form.click());
  form.addEventListener("input", (event) => {
    take(event.target, target);
    if ("facing" in target || target.wide) aim(target.facing);
    refresh();
  });
  // A click reaches the form before the box's input event, and `refresh` would untick the box again.
  form.querySelector("[name=wide]").addEventListener("click", (event) => event.stopPropagation());
  return form;
}

function maskForm(mask, index) {
  const form = row("mask", mask, drawing.masks, {});
  form.querySelector("[name=select]").textContent = `Mask ${index + 1}`;
  return form;
}

function rebuild() {
  find("targets").replaceChildren(...drawing.targets.map(targetForm));
  find("masks").replaceChildren(...drawing.masks.map(maskForm));
  refresh();
}

function adopt(answer) {
  const index = drawing?.targets.indexOf(selected) ?? 0;
  drawing = answer.drawing;
  stored = JSON.stringify(drawing);
  selected = drawing.targets[index];
  rebuild();
}

function showFrame(frame) {
  find("picture").src = `data:image/jpeg;base64,${frame.picture}`;
  find("picture").parentElement.style.setProperty("--aspect", frame.width / frame.height);
  editor.resize(frame.width, frame.height);
  const ring = ({ x, y, size, looking }) =>
    element("circle", { class: looking ? "mark looking" : "mark", cx: x, cy: y, r: 0.8 * size });
  find("marks").replaceChildren(...frame.marks.map(ring));
  const { sizes } = frame;
  if (!sizes) say("hint", "No heads seen yet. Have someone walk through the picture: if they get no box, the camera is too far away.", false);
  else if (sizes.too_small) {
    const fault = `Heads are too small to tell who looks: ${Math.round(100 * sizes.small)}% are under ${sizes.needed} pixels`;
    say("hint", `${fault}. Move the camera closer, raise its resolution or use a narrower lens.`, true);
  } else say("hint", `Heads are about ${sizes.median} pixels tall, which is enough. In view now: ${frame.heads}.`, false);
}

async function watch() {
  let after = null;
  for (;;) {
    let problem = "";
    if (!document.hidden && !find("freeze").checked) {
      const draft = { targets: [selectedTarget()].filter(Boolean), view: drawing.view };
      const frame = await ask("/frame", { after, draft }).catch((error) => ({ problem: error.message }));
      [after, problem] = [frame.number, frame.problem ?? ""];
      if (!problem && !find("freeze").checked) showFrame(frame);
      say("problem", problem, true);
      find("picture").classList.toggle("stale", Boolean(problem));
    }
    await new Promise((resolve) => setTimeout(resolve, problem ? 1000 : 60));
  }
}

find("add-target").addEventListener("click", () => {
  let number = drawing.targets.length + 1;
  while (drawing.targets.some((target) => target.name === `target ${number}`)) number += 1;
  const target = (selected = { name: `target ${number}`, facing: 0, tolerance: 45 });
  drawing.targets.push(target);
  rebuild();
  editor.begin("zone", (zone) => (target.zone = zone));
});
find("add-mask").addEventListener("click", () =>
  editor.begin("mask", (mask) => {
    drawing.masks.push((selected = mask));
    rebuild();
  }),
);
find("finish").addEventListener("click", () => editor.finish());
find("cancel").addEventListener("click", () => editor.cancel());
find("view").addEventListener("input", (event) => {
  take(event.target, drawing.view);
  refresh();
});
find("save").addEventListener("click", async () => {
  try {
    const answer = await ask("/save", { drawing, based_on: JSON.parse(stored) });
    adopt(answer);
    say("saved", `Saved to ${answer.file}`, false);
  } catch (error) {
    say("saved", `Not saved: ${error.message}`, true);
  }
});
window.addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());

sessionStorage.setItem("key", document.querySelector("meta[name=key]").content || sessionStorage.getItem("key"));
history.replaceState(null, "", "/");
try {
  adopt(await ask("/load"));
  document.querySelector("main").hidden = false;
  watch();
} catch (error) {
  say("problem", error.message, true);
}
