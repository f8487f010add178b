// A kernel's rate of work against its work for each byte, under the limits that the GPU sets to both.

const ROOFLINE_WORK = [
  ...Object.entries({ tensor: "Tensor", fp16: "FP16", fp32: "FP32", fp64: "FP64" }).map(([unit, name]) => ({
    unit,
    name,
    of: (kernel) => kernel.flops[unit],
    nouns: ["FLOP", "FLOP/s"],
  })),
  { unit: "issue", name: "Issue", of: (kernel) => kernel.warp_instructions, nouns: ["Warp instructions", "inst/s"] },
];
const ROOFLINE_LEVELS = [
  { unit: "dram", name: "DRAM" },
  { unit: "l2", name: "L2" },
];

/** A logarithmic axis from pixel `from` to `to` over whole decades that hold `values`. */
function logScale(values, from, to) {
  const logs = values.map(Math.log10);
  const low = Math.floor(logs.reduce((a, b) => Math.min(a, b)) - 0.1);
  const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b)) + 0.1);
  const stride = Math.ceil((high - low) / 7);
  const decades = Array.from({ length: Math.floor((high - low) / stride) + 1 }, (_, n) => 10 ** (low + n * stride));
  const at = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
  return { at, decades, least: 10 ** low, most: 10 ** high };
}

/** `points` of `{ x, y, title, chosen, choose }` under a roof that rises with `slope` until it meets `ceiling`. */
function roofline(width, points, slope, ceiling, [xTitle, yUnit]) {
  const [height, left, right, top, bottom] = [262, 44, width - 14, 22, 226];
  const ridge = ceiling / slope;
  const xs = logScale([...points.map(({ x }) => x), ridge / 3, ridge * 3], left, right);
  const ys = logScale([...points.map(({ y }) => y), ceiling, ceiling / 10], bottom, top);
  const foot = Math.max(xs.least, ys.least / slope);
  const roof = `M${xs.at(foot)} ${ys.at(foot * slope)}L${xs.at(ridge)} ${ys.at(ceiling)}H${right}`;
  const dot = ({ x, y, title, chosen, choose }) => {
    const circle = { cx: xs.at(x), cy: ys.at(y), r: chosen ? 5.5 : 3.5, class: chosen ? "mark" : "other" };
    return element("circle", { ...circle, onclick: choose }, tooltip(title));
  };
  return canvas(
    width,
    height,
    xs.decades.map((x) => [rule(xs.at(x), top, xs.at(x), bottom), label(xs.at(x), bottom + 14, scaled(x))]),
    ys.decades.map((y) => [rule(left, ys.at(y), right, ys.at(y)), label(left - 6, ys.at(y) + 4, scaled(y), "end")]),
    label((left + width) / 2, height - 3, xTitle),
    label(0, 10, yUnit, "start"),
    label(right, 10, `Peaks: ${scaled(slope, "B/s")}, ${scaled(ceiling, yUnit)}`, "end"),
    element("path", { d: roof, class: "roof" }),
    points.toSorted((a, b) => a.chosen - b.chosen).map(dot),
  );
}

function rooflineChart(kernel, view) {
  const { work, level } = view;
  const point = (other) => {
    const x = ratio(work.of(other), other.data_bytes[level.unit]);
    const y = ratio(work.of(other) * setting.hertz, other.cycles - other.launch_cycles);
    const title = `${other.id}. ${other.short_name}: ${scaled(y, work.nouns[1])}`;
    return { x, y, title, chosen: other === kernel, choose: () => chooseKernel(other, view) };
  };
  const neighbours = kernels.slice(Math.max(kernel.position - 500, 0), kernel.position + 501);
  const points = neighbours.map(point).filter(({ x, y }) => x > 0 && y > 0);
  const peaks = [setting.peaks[`${level.unit}_bytes`], kernel.ceilings[work.unit]].map((peak) => peak * setting.hertz);
  const titles = [`${work.nouns[0]} per byte of ${level.name}`, work.nouns[1]];
  return [
    chart((width) => roofline(width, points, ...peaks, titles)),
    !points.some(({ chosen }) => chosen) &&
      element("figcaption", {}, `${level.name} moves little more than this kernel's code, so it has no point.`),
  ];
}

/** Starts with `view` if there is one, and otherwise with the work and the memory that are nearest to their peaks. */
function rooflineCard(kernel, view) {
  const kinds = ROOFLINE_WORK.filter(({ unit }) => unit in kernel.ceilings);
  if (kinds.length === 0) return null;
  const share = ({ unit }) => kernel.utilization[unit] ?? 0;
  view = {
    // Every kernel issues instructions, so they come first only for one that has hardly any arithmetic.
    work: best(kinds, (kind) => (kind.unit === "issue" ? share(kind) / 10 : share(kind))),
    level: best(ROOFLINE_LEVELS, (level) => (level.unit in kernel.data_bytes ? share(level) : -1)),
    ...view,
  };
  const figure = element("figure", {});
  const show = (change) => figure.replaceChildren(div(null, rooflineChart(kernel, Object.assign(view, change))));
  show({});
  const choices = [
    switches(kinds, view.work, (work) => show({ work })),
    switches(ROOFLINE_LEVELS, view.level, (level) => show({ level })),
  ];
  return card("Roofline", choices, figure);
}
