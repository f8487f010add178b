// Elements and numbers. Text from a trace only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "g", "rect", "path", "line", "circle", "text", "title"]);

function element(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) node.append(child);
  }
  return node;
}

const div = (classes, ...children) => element("div", { class: classes }, children);
const span = (classes, ...children) => element("span", { class: classes }, children);
const empty = (text) => element("p", { class: "empty" }, text);

function card(heading, aside, ...children) {
  const title = div("title", element("h3", {}, heading), span("muted", aside));
  return element("section", { class: "card" }, title, children);
}

/** A card with a larger heading, for something about the whole run. */
function runCard(id, heading, aside, ...children) {
  const title = div("title", element("h2", {}, heading), span("muted", aside));
  return element("section", { class: "card", id }, title, children);
}

/** A box whose `fit(width)` is called when it joins the page, and whenever the window or a fold changes its width. */
class FittedBox extends HTMLElement {
  connectedCallback() {
    this.refit();
  }

  refit() {
    if (this.clientWidth > 0) this.fit((this.fittedWidth = this.clientWidth));
  }
}
customElements.define("fitted-box", FittedBox);
const fitted = (fit, attributes = {}, ...children) => Object.assign(element("fitted-box", attributes, children), { fit });

function refitAll() {
  document.querySelectorAll("fitted-box").forEach((box) => box.clientWidth !== box.fittedWidth && box.refit());
}
addEventListener("resize", refitAll);
addEventListener("toggle", refitAll, true);

/** Buttons of which one is pressed. `options` are `{ name }`, and `choose` gets the one that was clicked. */
function switches(options, chosen, choose) {
  const press = (option) => buttons.forEach((button, index) => (button.ariaPressed = options[index] === option));
  const buttons = options.map((option) =>
    element("button", { onclick: () => (press(option), choose(option)) }, option.name),
  );
  press(chosen);
  return span("switches", buttons);
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);

/** The first of `items` with the greatest `measure`. */
const best = (items, measure) => items.reduce((found, item) => (measure(item) > measure(found) ? item : found), items[0]);

/** A quotient, which is absent where there is nothing to divide by. */
const ratio = (part, whole) => (whole > 0 ? part / whole : undefined);

/** Wraps a format so that it shows an absent value as a dash. */
const orDash =
  (format) =>
  (value, ...rest) =>
    value == null ? "–" : format(value, ...rest);

function withPrefix(value, step, prefixes, unit) {
  let index = 0;
  for (; value >= 999.5 && index + 1 < prefixes.length; index++) value /= step;
  return `${Number(value.toPrecision(3))} ${prefixes[index]}${unit}`.trim();
}

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const grouped = orDash(GROUPED.format);
const decimal = orDash((value, digits = 1) => value.toFixed(digits));
const percent = orDash((fraction) => `${(100 * fraction).toFixed(1)}%`);
const scaled = orDash((value, unit = "") => withPrefix(value, 1000, ["", "k", "M", "G", "T", "P"], unit));
const bytes = (size) => withPrefix(size, 1024, ["", "Ki", "Mi", "Gi", "Ti"], "B");
const duration = (seconds) => withPrefix(seconds * 1e9, 1000, ["n", "µ", "m", ""], "s");
const shape = ([x, y, z]) => (z > 1 ? [x, y, z] : y > 1 ? [x, y] : [x]).join("×");
