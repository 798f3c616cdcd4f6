// The set-up page: the live picture, and the forms beside it.
import { Draft, LISTS, hasEnded, newId, toConfig } from "./draft.js";
import { Editor, element, middleOf, rounded } from "./editor.js";

const TASKS = {
  zone: "Drag a box, or tap each corner, around where passers' heads are.",
  mask: "Drag a box, or tap each corner, around what to ignore.",
  staff: "Drag a box, or tap each corner, around where only staff's heads go.",
  line: "Drag along the floor under the target, or tap each corner there.",
  arrow: "Drag the way that a watcher faces. Down is towards the camera.",
  door: "Drag a line that heads cross as they go through the door.",
  inside: "Tap anywhere on the inner side of the door.",
};
const AREAS = { staff: ["staff", "Staff area"], masks: ["mask", "Mask"] };
const KEPT = "Your drawing is kept in this browser.";
const find = (id) => document.getElementById(id);
const editor = new Editor(find("canvas"), find("shapes"), { moved: showShapes, changed, selected: select });
let draft;
let selected; // an id
let site = {}; // what the server last said of `today`, `file` and `uploads`
let outcome = { text: "" }; // of the last save
let seen; // the heads in the picture on show

async function ask(path, request = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("key")}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(request) }).catch(() => {
    throw new Error(`no answer: crowdgaze preview has stopped, or the tunnel has closed. ${KEPT}`);
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 403 ? `${answer.error}. ${KEPT}` : answer.error);
  site = { today: answer.today, file: site.file ?? answer.file, uploads: answer.uploads ?? site.uploads };
  if (answer.next) showNextSteps(answer.next);
  return answer;
}

function say(id, text, warning = false) {
  const sentence = text.charAt(0).toUpperCase() + text.slice(1);
  if (find(id).textContent !== sentence) find(id).textContent = sentence;
  find(id).classList.toggle("warning", warning);
}

function showNextSteps(steps) {
  const row = ([purpose, command]) => {
    const item = find("step").content.firstElementChild.cloneNode(true);
    [item.firstElementChild.textContent, item.lastElementChild.textContent] = [purpose, command];
    return item;
  };
  find("next").replaceChildren(...steps.map(row));
}

const listOf = (id) => LISTS.map((list) => draft.drawing[list]).find((items) => items.some((item) => item.id === id));
const itemOf = (id) => listOf(id)?.find((item) => item.id === id);
const selectedTarget = () => draft.drawing.targets.find((target) => target.id === selected);

function shapesOf(list, item, index) {
  const shared = { id: item.id, selected: item.id === selected };
  if (list in AREAS) return [{ ...shared, kind: AREAS[list][0], points: item.points, label: `${AREAS[list][1]} ${index + 1}` }];
  if (hasEnded(item, site.today) && !shared.selected) return [];
  if (list === "doors") return [{ ...shared, kind: "door", points: item.line, inside: item.inside, label: item.name }];
  const aim = item.line
    ? { kind: "line", points: item.line }
    : { kind: "arrow", points: [middleOf(item.zone ?? [[0.5, 0.5]])], angle: item.facing ?? 0 };
  const shapes = [...(item.zone ? [{ kind: "zone", points: item.zone }] : []), aim];
  return shapes.map((shape, place) => ({ ...shared, ...shape, label: place ? "" : item.name }));
}

function showShapes() {
  editor.show(["masks", "staff", "targets", "doors"].flatMap((list) => draft.drawing[list].flatMap((item, index) => shapesOf(list, item, index))));
}

function select(id, reveal) {
  selected = id;
  refresh();
  if (reveal) document.querySelector(".item.selected")?.scrollIntoView({ block: "nearest" });
}

function changed(field) {
  draft.commit(field);
  refresh();
}

// Brings everything up to date with the draft. A form is made only once, so none changes under the user's hands.
function refresh() {
  showShapes();
  for (const list of LISTS) {
    const forms = new Map([...find(list).children].map((form) => [form.dataset.id, form]));
    const wanted = draft.drawing[list].map((item) => forms.get(item.id) ?? newForm(list, item.id));
    if (wanted.length !== forms.size || wanted.some((form, index) => form !== find(list).children[index])) {
      find(list).replaceChildren(...wanted);
    }
    draft.drawing[list].forEach((item, index) => showItem(wanted[index], list, item, index));
  }
  fill(find("view"), draft.drawing.view);
  const idle = LISTS.some((list) => draft.drawing[list].length)
    ? "Tap a shape to select it. Drag it, or a corner, to move it."
    : "Aim the camera, then add a target or a door.";
  const task = TASKS[editor.sketch?.kind] ?? idle;
  say("task", matchMedia("(pointer: coarse)").matches ? task : task.replace(/\btap\b/i, "click"));
  find("finish").hidden = !editor.canFinish;
  find("cancel").hidden = !editor.sketch;
  find("freeze").parentElement.hidden = Boolean(editor.sketch);
  find("undo").disabled = !editor.sketch && !draft.canGo(-1);
  find("redo").disabled = !draft.canGo(1);
  find("save").disabled = !draft.unsaved || editor.sketch !== null || Boolean(outcome.pending);
  const holds = outcome.pending || outcome.of === JSON.stringify(toConfig(draft.drawing));
  find("to-next").hidden = !holds || outcome.pending || outcome.failed;
  say("saved", holds ? outcome.text : draft.notice || (draft.unsaved ? "Not saved yet" : ""), holds && Boolean(outcome.failed));
}

function showItem(form, list, item, index) {
  const named = (name) => form.querySelector(`[name=${name}]`);
  form.classList.toggle("selected", item.id === selected);
  if (list in AREAS) return (named("select").textContent = `${AREAS[list][1]} ${index + 1}`);
  const dates = [item.since > "1971" && `from ${item.since}`, item.until && `until ${item.until}`];
  form.querySelector(".dates").textContent = dates.filter(Boolean).join(" ");
  form.classList.toggle("ended", hasEnded(item, site.today));
  if (list === "targets") {
    named("everywhere").disabled = !item.zone;
    named("facing").disabled = named("wide").disabled = Boolean(item.line);
    form.querySelector(".by-line").hidden = !item.line;
    const doors = draft.drawing.doors.filter((door) => door.id === item.door || !hasEnded(door, site.today));
    if (named("door") !== document.activeElement) {
      named("door").replaceChildren(new Option("none", ""), ...doors.map((door) => new Option(door.name, door.id)));
    }
  }
  fill(form, { ...item, door: itemOf(item.door)?.id });
}

function fill(form, values) {
  for (const input of form.querySelectorAll("input, select")) {
    if (input.type === "checkbox") input.checked = Boolean(values[input.name]);
    else if (input !== document.activeElement) input.value = values[input.name] ?? "";
  }
}

function take(input, values) {
  const value = { checkbox: input.checked, number: input.valueAsNumber }[input.type] ?? input.value;
  if (value === false || Number.isNaN(value) || (value === "" && input.name !== "name")) delete values[input.name];
  else values[input.name] = value;
  changed(input.type === "checkbox" ? null : input);
}

function remove(id) {
  listOf(id).splice(listOf(id).indexOf(itemOf(id)), 1);
  editor.cancel();
}

// Sets keys of an item, and removes those whose value is undefined.
function update(id, values) {
  const item = Object.assign(itemOf(id), values);
  for (const key in values) if (values[key] === undefined) delete item[key];
}

// The inner side is first guessed, so that the door is whole even if the user stops here.
function layDoor(id, line) {
  const [[x0, y0], [x1, y1]] = line;
  const [[x, y], step] = [middleOf(line.slice(0, 2)), 0.1 / Math.hypot(x1 - x0, y1 - y0)];
  const sides = [step, -step].map((way) => [x + way * (y1 - y0), y - way * (x1 - x0)]);
  const inside = sides.find((point) => point.every((value) => value >= 0 && value <= 1)) ?? sides[0];
  update(id, { line, inside: inside.map(rounded) });
  ACTIONS.inside(id);
}

const ACTIONS = {
  remove,
  zone: (id) => editor.begin("zone", (zone) => update(id, { zone })),
  everywhere: (id) => update(id, { zone: undefined }),
  arrow: (id) => editor.begin("arrow", (facing) => update(id, { facing, line: undefined })),
  line: (id) => editor.begin("line", (line) => update(id, { line, facing: undefined, wide: undefined })),
  crossing: (id) => editor.begin("door", (line) => layDoor(id, line)),
  inside: (id) => editor.begin("inside", (inside) => update(id, { inside })),
};

function newForm(list, id) {
  const form = find(list in AREAS ? "area" : "dated").content.firstElementChild.cloneNode(true);
  form.querySelector(".settings")?.prepend(find(`${list}-settings`).content.cloneNode(true));
  form.classList.add(list.replace(/s$/, ""));
  form.dataset.id = id;
  const choose = () => {
    if (selected === id) return;
    selected = id;
    editor.cancel();
  };
  form.addEventListener("input", (event) => take(event.target, itemOf(id)));
  form.querySelector("[name=name]")?.addEventListener("keydown", choose);
  form.addEventListener("click", ({ target, detail }) => {
    // The second click of a double one would land on the row that has moved up.
    if (target.name === "remove" && detail > 1) return;
    if (target.name !== "remove") choose();
    if (!target.matches("button")) return;
    ACTIONS[target.name]?.(id);
    changed();
  });
  return form;
}

function add(list, values) {
  draft.drawing[list].push({ id: (selected = newId()), ...values });
  return selected;
}

function freshName(list, noun) {
  let number = draft.drawing[list].length + 1;
  while (draft.drawing[list].some(({ name }) => name === `${noun} ${number}`)) number += 1;
  return `${noun} ${number}`;
}

function travel(steps) {
  if (editor.sketch?.points.length && steps < 0) return editor.takeBack();
  const wasSketching = editor.sketch !== null;
  editor.sketch = null;
  document.activeElement.blur(); // or the field being typed in would keep its text
  if (!wasSketching || steps > 0) draft.go(steps);
  refresh();
}

function askFromWhen(names) {
  find("changed").textContent = names.map((name) => `“${name}”`).join(", ");
  find("at-collector").hidden = !site.uploads;
  find("when").returnValue = "";
  find("when").showModal();
  return new Promise((resolve) => find("when").addEventListener("close", () => resolve(find("when").returnValue), { once: true }));
}

async function save() {
  const names = draft.withChangedPast(site.today);
  if (names.length) {
    const choice = await askFromWhen(names);
    if (choice === "today") draft.changeFromToday(site.today);
    else if (choice === "correction") draft.correctThePast(site.today, site.uploads);
    else return;
    const { name } = itemOf(selected) ?? {};
    if (name !== undefined && choice === "today") selected = listOf(selected).findLast((item) => item.name === name).id;
  }
  const [request, done] = draft.request();
  const of = JSON.stringify(request.drawing);
  outcome = { text: "Saving…", pending: true };
  refresh();
  try {
    done((await ask("/save", request)).drawing);
    outcome = { of, text: `Saved to ${site.file}` };
  } catch (error) {
    outcome = { of, text: `Not saved: ${error.message}`, failed: true };
  }
  refresh();
}

async function saveScene() {
  find("save-scene").disabled = true;
  say("scene-note", "Watching for ten seconds…");
  try {
    const { picture, file } = await ask("/scene");
    Object.assign(find("scene"), { src: `data:image/jpeg;base64,${picture}`, hidden: false });
    say("scene-note", `Saved to ${file}. If anyone is still in it, delete it and try again.`);
  } catch (error) {
    say("scene-note", `Not saved: ${error.message}`, true);
  }
  find("save-scene").disabled = false;
}

function showMarks({ marks, sizes }) {
  const mark = ({ x, y, size, angle, sure, kind }) => {
    const radius = Math.max(0.8 * size, seen.width / 100);
    const style = `${kind} ${sure ? "" : "unsure"}`;
    const [across, down] = [Math.sin, Math.cos].map((part) => radius * part((angle * Math.PI) / 180));
    const nose = element("path", { class: `nose ${style}`, d: `M${x + across} ${y + down}l${across} ${down}` });
    return [element("circle", { class: `mark ${style}`, cx: x, cy: y, r: radius }), nose];
  };
  find("marks").replaceChildren(...marks.flatMap(mark));
  if (!sizes) return say("hint", "No heads seen yet. Have someone walk by: if they get no ring, the camera is too far away.");
  const verdict = {
    true: `. ${Math.round(100 * sizes.small)}% are under ${sizes.needed}, too small to tell who looks: move closer, or raise the resolution.`,
    false: ", which is enough.",
    null: " so far.",
  }[sizes.too_small];
  say("hint", `Heads are about ${sizes.median} pixels tall${verdict}`, Boolean(sizes.too_small));
}

function showFrame(frame) {
  seen = frame.seen;
  find("picture").src = `data:image/jpeg;base64,${frame.picture}`;
  document.body.style.setProperty("--aspect", seen.width / seen.height);
  editor.resize(seen.width, seen.height);
  showMarks(frame);
}

// What the marks are judged by. Dates and doors play no part in who faces a target now.
function marksDraft() {
  const targets = [selectedTarget()].filter(Boolean).map(({ since, until, ...target }) => target);
  return toConfig({ ...draft.drawing, targets, doors: [] });
}

async function watch() {
  let [after, problem, lastHeld] = [null, "", ""];
  for (;;) {
    const [held, current] = [find("freeze").checked && seen, marksDraft()];
    // A held picture is marked again when the drawing changes, and every few seconds to show that the page is open.
    const state = held && JSON.stringify([current, Math.floor(Date.now() / 5000)]);
    if (!document.hidden && (!held || state !== lastHeld)) {
      const answer = await (held ? ask("/marks", { seen, draft: current }) : ask("/frame", { after, draft: current })).catch(
        (error) => ({ problem: error.message }),
      );
      [after, problem, lastHeld] = [answer.number, answer.problem ?? "", state];
      if (!problem && held) showMarks(answer);
      else if (!problem && !(find("freeze").checked && seen)) showFrame(answer);
      if (!held || problem) say("problem", problem || answer.fault || "", true);
      find("picture").classList.toggle("stale", Boolean(problem));
    }
    await new Promise((resolve) => setTimeout(resolve, problem ? 1000 : 60));
  }
}

function onKey(event) {
  const typing = event.target.matches("input:not([type=checkbox]), select");
  const key = event.key.toLowerCase();
  if (find("when").open) return;
  if ((event.ctrlKey || event.metaKey) && (key === "z" || key === "y")) travel(key === "y" || event.shiftKey ? 1 : -1);
  else if (editor.sketch && key === "escape") editor.cancel();
  else if (typing) return;
  else if (editor.sketch && key === "enter") editor.finish();
  else if (editor.sketch && key === "backspace") editor.takeBack();
  else if (key === "delete" && itemOf(selected)) remove(selected);
  else return;
  event.preventDefault();
}

const BUTTONS = {
  "add-target": () => ACTIONS.zone(add("targets", { name: freshName("targets", "target"), facing: 0, tolerance: 45 })),
  "add-door": () => editor.begin("door", (line) => layDoor(add("doors", { name: freshName("doors", "door") }), line)),
  "add-staff": () => editor.begin("staff", (points) => add("staff", { points })),
  "add-mask": () => editor.begin("mask", (points) => add("masks", { points })),
  finish: () => editor.finish(),
  cancel: () => editor.cancel(),
  undo: () => travel(-1),
  redo: () => travel(1),
  save,
  "save-scene": saveScene,
};

sessionStorage.setItem("key", document.querySelector("meta[name=key]").content || sessionStorage.getItem("key"));
history.replaceState(null, "", "/");
try {
  const { drawing, file } = await ask("/load");
  draft = new Draft(drawing, file);
  selected = draft.drawing.targets.find((target) => !hasEnded(target, site.today))?.id;
  for (const [id, action] of Object.entries(BUTTONS)) find(id).addEventListener("click", action);
  for (const button of find("when").querySelectorAll("button")) button.addEventListener("click", () => find("when").close(button.value));
  find("view").addEventListener("input", (event) => take(event.target, draft.drawing.view));
  document.addEventListener("keydown", onKey);
  find("legend").open = matchMedia("(min-width: 60rem) and (min-height: 33rem)").matches;
  document.body.classList.add("ready");
  refresh();
  watch();
} catch (error) {
  say("problem", error.message, true);
}
