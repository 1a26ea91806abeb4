// Numbers, ages and names as the dashboard shows them.

export const count = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 }).format;
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const clone = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export function age(ms) {
  if (Number.isNaN(ms)) return "age unknown";
  if (ms < 3000) return "now";
  const [unit, length] = UNITS.find(([, each]) => ms >= 2 * each);
  return `${count(Math.floor(ms / length))} ${unit}`;
}

export const fullValue = ({ text, value }) => text ?? (value === null ? "\u2013" : String(value));

// Rounds away the tail of a long fraction.
export function brief(number) {
  if (Number.isInteger(number)) return String(number);
  return String(Number(Math.abs(number) < 1 ? number.toPrecision(3) : number.toFixed(3)));
}

// The fewest last steps of a path that tell it from the others, if all of it is too long.
export function distinctEnd(path, paths, room) {
  if (path.length <= room) return path;
  const steps = path.split(".");
  for (let first = steps.length - 1; first > 0; first--) {
    const end = `.${steps.slice(first).join(".")}`;
    const isShared = paths.some((other) => other !== path && `.${other}`.endsWith(end));
    if (!isShared) return `\u2026${end.slice(1)}`;
  }
  return path;
}

// Has the element lose the middle of a text that it has no room for, since ends tell names apart.
export function setName(element, text, kept, title = text) {
  element.title = title;
  const letters = [...text];
  const split = Math.max(0, letters.length - kept);
  setText(element.firstElementChild, letters.slice(0, split).join(""));
  setText(element.lastElementChild, letters.slice(split).join(""));
}
