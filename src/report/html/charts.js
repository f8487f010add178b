// Charts, which know nothing about GPUs.

const tooltip = (text) => element("title", {}, text);
const label = (x, y, text, anchor = "middle", classes = null) =>
  element("text", { x, y, "text-anchor": anchor, class: classes }, text);
const rule = (x1, y1, x2, y2) => element("line", { x1, y1, x2, y2, class: "grid" });
const canvas = (width, height, ...children) => element("svg", { viewBox: `0 0 ${width} ${height}` }, children);

const swatch = (color) => element("span", { class: "swatch", style: `background: ${color}` });

/** What `draw(width)` gives for the width that it has on the page, so that its text keeps its size. */
function chart(draw) {
  const box = fitted((width) => box.replaceChildren(draw(width)));
  return box;
}

/** One bar of `{ share, color, title }` segments. */
function track(segments) {
  const segment = ({ share, color, title }) =>
    element("span", { title, style: `width: ${100 * share}%;${color ? ` background: ${color}` : ""}` });
  return div("track", segments.map(segment));
}

/** A labelled bar for each `{ name, share, color, title }`. */
function bars(rows) {
  const bar = (row) =>
    element("div", { title: row.title }, span(null, row.name), track([row]), span("number", percent(row.share)));
  return div("bars", rows.map(bar));
}

/** What each colour of `{ name, color, title }` stands for. */
const legend = (entries) =>
  div(
    "legend",
    entries.map(({ name, color, title }) => element("span", { title }, swatch(color), name)),
  );

/**
 * A column for each of `counts`, on an axis of `length` columns with `ends` as its labels. `name(index)` says what one
 * stands for. With `isOpen`, the last takes everything beyond it. `mean`, if given, is a place on the axis to mark.
 */
function histogram({ counts, name, ends, length = counts.length, isOpen, mean }) {
  return chart((width) => {
    const [top, bottom] = [14, 78];
    const [step, most] = [width / length, greatest(counts)];
    const column = (count, index) => {
      const height = Math.max(1, ((bottom - top) * count) / most);
      const isRest = isOpen && index === counts.length - 1;
      const size = isRest ? width - index * step : step > 4 ? step - 1 : step;
      const box = { x: index * step, y: bottom - height, width: size, height, class: isRest ? "mark open" : "mark" };
      return count > 0 && element("rect", box, tooltip(`${name(index)}: ${grouped(count)}`));
    };
    const x = mean * step;
    const marker = mean != null && [
      element("line", { x1: x, y1: top - 2, x2: x, y2: bottom, class: "mean" }),
      label(x, top - 5, "mean", x < 16 ? "start" : x > width - 16 ? "end" : "middle"),
    ];
    const axis = [rule(0, bottom, width, bottom), label(0, bottom + 14, ends[0], "start")];
    return canvas(width, bottom + 18, counts.map(column), marker, axis, label(width, bottom + 14, ends[1], "end"));
  });
}

/** Evenly spaced labels at height `y`, between two pixels. `text` gets the part of the way from one to the other. */
function ticks(left, right, y, text) {
  const steps = right - left > 600 ? 4 : 2;
  const anchor = (step) => (step === 0 ? "start" : step === steps ? "end" : "middle");
  return Array.from({ length: steps + 1 }, (_, step) =>
    label(left + ((right - left) * step) / steps, y, text(step / steps), anchor(step)),
  );
}

/** Step charts of `{ name, values, peak, format, color }` over intervals of `lengths`, with the first `lead` shaded. */
function strips(lengths, series, lead, leadName) {
  const [heading, row] = [20, 34];
  const starts = lengths.reduce((all, length) => [...all, all.at(-1) + length], [0]);
  return chart((width) => {
    const x = (time) => (width * time) / starts.at(-1);
    const strip = ({ name, values, peak = 0, format, color }, position) => {
      const [bottom, most] = [(position + 1) * (heading + row), greatest(values)];
      // A trickle must not fill its strip.
      const y = (value) => bottom - (row * value) / (Math.max(most, peak / 30) || 1);
      const outline = values.map((value, index) => `V${y(value)}H${x(starts[index + 1])}`).join("");
      const hover = (value, index) => {
        const box = { x: x(starts[index]), y: bottom - row, width: x(lengths[index]), height: row, fill: "transparent" };
        return element("rect", box, tooltip(`${format(value)} at ${grouped(starts[index])}`));
      };
      return [
        element("rect", { y: bottom - row, width: x(lead), height: row, class: "wash" }),
        element("path", { d: `M0 ${bottom}${outline}V${bottom}Z`, fill: color }),
        rule(0, bottom, width, bottom),
        label(0, bottom - row - 4, name, "start", "strong"),
        label(width, bottom - row - 4, `up to ${format(most)}`, "end"),
        values.map(hover),
      ];
    };
    const height = series.length * (heading + row) + 18;
    const axis = ticks(0, width, height - 3, (part) => grouped(part * starts.at(-1)));
    const caption = x(lead) > 50 && label(x(lead) / 2, heading + row / 2 + 4, leadName);
    return canvas(width, height, series.map(strip), axis, caption);
  });
}

/** A box with a name, and lines of text below it. */
function box(x, y, width, height, name, ...lines) {
  const [middle, top] = [x + width / 2, y + height / 2 - 7 * lines.length + 4];
  return [
    element("rect", { x, y, width, height, rx: 6, class: "box" }),
    label(middle, top, name, "middle", "strong"),
    lines.map((line, index) => label(middle, top + 14 * (index + 1), line)),
  ];
}

/** A vertical arrow from `from` to `to`, as wide as `weight` is near 1, with `text` on the given side. */
function arrow(x, from, to, weight, text, side) {
  const [half, neck] = [0.75 + 5 * Math.sqrt(weight), to + 8 * Math.sign(from - to)];
  const d = `M${x - half} ${from}V${neck}h-3.5L${x} ${to}L${x + half + 3.5} ${neck}h-3.5V${from}Z`;
  return [
    element("path", { d, class: weight > 0 ? "mark" : "wash" }),
    label(x + (side === "end" ? -12 : 12), (from + to) / 2 + 4, text, side),
  ];
}
