// The drawing while it is edited: undo, a copy that outlasts a reload, and the versions of targets and doors.
// It differs from the config in three ways: each item has an `id`, an area is `{id, points}`, and a target's
// `door` is the door's id.

export const LISTS = ["targets", "doors", "staff", "masks"];
const DATED = ["doors", "targets"];
const UNDO_STEPS = 200;
// A collector applies a change to the past only from a `since` that it names.
const ALWAYS = "1970-01-02";

const sortedKeys = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value);
const text = (value) => JSON.stringify(value, sortedKeys);
export const newId = () => crypto.randomUUID();

function fromConfig(config) {
  const drawing = structuredClone(config);
  for (const list of LISTS) {
    drawing[list] = drawing[list].map((item, index) =>
      DATED.includes(list) ? { ...item, id: text([list, item.name, item.since]) } : { points: item, id: text([list, index, item]) },
    );
  }
  for (const target of drawing.targets) {
    if (target.door) target.door = drawing.doors.findLast((door) => door.name === target.door).id;
  }
  return drawing;
}

function itemConfig({ id, points, door, ...item }, drawing) {
  const index = drawing.doors.findIndex((each) => each.id === door);
  return points ?? (index < 0 ? item : { ...item, door: drawing.doors[index].name.trim() || `door ${index + 1}` });
}

export function toConfig(drawing) {
  const lists = LISTS.map((list) => [list, drawing[list].map((item) => itemConfig(item, drawing))]);
  return { ...Object.fromEntries(lists), view: drawing.view };
}

export const hasEnded = (item, today) => item.until !== undefined && item.until <= today;

export class Draft {
  drawing;
  notice = "";
  #saved; // `config`, as the server gave it, and `drawing`, the same with our ids
  #store;
  #steps;
  #step = 0;
  #typing = null;

  constructor(config, file) {
    this.#store = `draft ${file}`;
    this.#saved = { config, drawing: fromConfig(config) };
    this.#steps = [text(this.#saved.drawing)];
    const kept = JSON.parse(localStorage.getItem(this.#store));
    if (kept && text(kept.saved.config) === text(config)) {
      [this.#saved, this.#steps] = [kept.saved, [text(kept.saved.drawing), text(kept.drawing)]];
      this.notice = "Your unsaved drawing is back. Undo shows the saved one.";
    } else if (kept) {
      this.#steps.unshift(text(kept.drawing));
      this.notice = "The config has changed since your unsaved drawing. Undo brings that back in its place.";
    }
    this.#step = this.#steps.length - 1;
    this.drawing = JSON.parse(this.#steps[this.#step]);
  }

  get unsaved() {
    return text(toConfig(this.drawing)) !== text(toConfig(this.#saved.drawing));
  }

  // Makes what has changed one step of undo. Keystrokes in one `field` make one step together.
  commit(field = null) {
    if (text(this.drawing) === this.#steps[this.#step]) return;
    const kept = field && field === this.#typing ? this.#step : this.#step + 1;
    this.#steps = [...this.#steps.slice(0, kept), text(this.drawing)].slice(-UNDO_STEPS);
    [this.#step, this.#typing] = [this.#steps.length - 1, field];
    this.#keep();
  }

  // -1 is undo, and 1 is redo.
  canGo(steps) {
    return this.#steps[this.#step + steps] !== undefined;
  }

  go(steps) {
    if (!this.canGo(steps)) return;
    this.#step += steps;
    [this.drawing, this.#typing] = [JSON.parse(this.#steps[this.#step]), null];
    this.#keep();
  }

  // What to send to be saved, and what to call with the answer. The drawing may change in between.
  request() {
    const drawing = structuredClone(this.drawing);
    const origins = LISTS.map((list) => {
      let last = -1;
      const places = drawing[list].map(({ id }) => this.#saved.drawing[list].findIndex((item) => item.id === id));
      return [list, places.map((place) => (place > last ? (last = place) : null))];
    });
    const done = (config) => {
      this.#saved = { config, drawing };
      this.#keep();
    };
    return [{ drawing: toConfig(drawing), based_on: this.#saved.config, origins: Object.fromEntries(origins) }, done];
  }

  // The names of saved targets and doors whose change would alter figures from before today.
  withChangedPast(today) {
    return DATED.flatMap((list) => this.#changes(list, today).map(([old]) => old.name));
  }

  // Each changed target or door ends today as it was saved, and goes on as a new version.
  changeFromToday(today) {
    for (const list of DATED) {
      for (const [old, item] of this.#changes(list, today)) {
        const items = this.drawing[list];
        const ended = { ...structuredClone(old), until: today };
        if (item) {
          const successor = { ...item, id: newId(), since: today };
          items.splice(items.indexOf(item), 1, ended);
          items.push(successor);
          for (const target of this.drawing.targets) {
            if (target.door === old.id && !hasEnded(target, today)) target.door = successor.id;
          }
        } else {
          const earlier = this.#saved.drawing[list].slice(0, this.#saved.drawing[list].indexOf(old));
          items.splice(items.findLastIndex(({ id }) => earlier.some((each) => each.id === id)) + 1, 0, ended);
        }
      }
    }
    this.commit();
  }

  // A corrected name holds for the earlier versions too.
  correctThePast(today, uploads) {
    for (const list of DATED) {
      for (const [old, item] of this.#changes(list, today)) {
        if (!item) continue;
        if (uploads) item.since ??= ALWAYS;
        for (const other of this.drawing[list]) {
          if (other.name === old.name && hasEnded(other, today)) other.name = item.name;
        }
      }
    }
    this.commit();
  }

  // Pairs of a saved item that began before today and still holds, and what it is now, if anything.
  // Whoever changed its dates has already said from when.
  #changes(list, today) {
    const saved = this.#saved.drawing;
    const running = saved[list].filter((old) => (old.since ?? "") < today && !hasEnded(old, today));
    return running
      .map((old) => [old, this.drawing[list].find((item) => item.id === old.id)])
      .filter(([old, item]) => !item || (item.since === old.since && item.until === old.until))
      .filter(([old, item]) => !item || text(itemConfig(item, this.drawing)) !== text(itemConfig(old, saved)));
  }

  #keep() {
    this.notice = "";
    if (this.unsaved) localStorage.setItem(this.#store, JSON.stringify({ saved: this.#saved, drawing: this.drawing }));
    else localStorage.removeItem(this.#store);
  }
}
