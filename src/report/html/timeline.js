// Kernels, their children and copies over elapsed time, with a row for each stream and more where they overlap.

/** Further streams share rows. */
const STREAMS_NAMED = 16;
const LANE_HEIGHT = 20;

/** A `{ stream, part, start, end, name, title, color, kernel }` for each kernel, copy and memset. */
function timelineSlices() {
  const time = (cycles) => duration(cycles / setting.hertz);
  const ofKernel = (kernel) => {
    const { stream, parent, elapsed_start_cycle: start, cycles, id, short_name: name, color } = kernel;
    const title = `${id}. ${name}: ${time(cycles)}${parent ? `, launched by kernel ${parent}` : ""}`;
    return { stream: parent ? null : stream, part: "", start, end: start + cycles, name, title, color, kernel };
  };
  const ofTransfer = ([kind, stream, start, cycles, size]) => {
    const name = kind.replaceAll("_", " ");
    const title = `${name}: ${bytes(size)} in ${time(cycles)}`;
    return { stream, part: " copies", start, end: start + cycles, name, title, color: "#8793a8" };
  };
  return [...kernels.map(ofKernel), ...setting.transfers.map(ofTransfer)].sort((a, b) => a.start - b.start);
}

/** Rows of `{ name, slices }`, in none of which two slices overlap. Only the first row of a group has a name. */
function timelineLanes(slices) {
  const streams = new Set(slices.map(({ stream }) => stream).filter((stream) => stream != null));
  const named = [...streams].slice(0, STREAMS_NAMED);
  const groupOf = ({ stream, part }) =>
    stream == null ? "children" : `stream${named.includes(stream) ? ` ${stream}` : "s beyond"}${part}`;
  const groups = [...Map.groupBy(slices, groupOf)];
  const order = (name) => name.replace("children", "z");
  groups.sort(([a], [b]) => order(a).localeCompare(order(b), "en", { numeric: true }));
  return groups.flatMap(([name, members]) => {
    const lanes = [];
    for (const slice of members) {
      const free = lanes.find((lane) => lane.at(-1).end <= slice.start);
      if (free) free.push(slice);
      else lanes.push([slice]);
    }
    return lanes.map((lane, index) => ({ name: index === 0 ? name : "", slices: lane }));
  });
}

function drawLanes(width, lanes, [from, to], chosen, choose) {
  const left = 7 * greatest(lanes.map(({ name }) => name.length)) + 6;
  const x = (cycle) => left + (width - left) * Math.min(Math.max((cycle - from) / (to - from), 0), 1);
  const lane = ({ name, slices }, index) => {
    const y = index * LANE_HEIGHT;
    let drawnTo = 0;
    const draw = ({ start, end, name, title, color, kernel }) => {
      const isChosen = kernel != null && kernel === chosen;
      // A long run has far more slices than pixels.
      if (end < from || start > to || (x(end) < drawnTo && !isChosen)) return [];
      const size = Math.max(x(end) - x(start) - 0.5, 1);
      drawnTo = x(start) + size + 0.5;
      const box = { x: x(start), y: y + 2, width: size, height: LANE_HEIGHT - 4, rx: 2, fill: color };
      const state = { class: isChosen ? "slice chosen" : "slice", onclick: kernel && (() => choose(kernel)) };
      const letters = Math.floor((size - 8) / 6.6);
      const text = name.length > letters ? `${name.slice(0, letters - 1)}…` : name;
      return [
        element("rect", { ...box, ...state }, tooltip(title)),
        letters >= 5 && label(x(start) + 4, y + 14, text, "start", "inside"),
      ];
    };
    return [name && [rule(0, y, width, y), label(0, y + 14, name, "start")], slices.map(draw)];
  };
  const height = lanes.length * LANE_HEIGHT + 18;
  // Times count from the left edge, so that they still differ at any zoom.
  const time = (part) => `${part > 0 && from > 0 ? "+" : ""}${duration((part * (to - from) || from) / setting.hertz)}`;
  return canvas(width, height, lanes.map(lane), ticks(left, width, height - 3, time));
}

/** Gives the card and a function that marks a kernel in it, or nothing for a run that is one stream of kernels. */
function timelineCard(choose) {
  const slices = timelineSlices();
  const lanes = timelineLanes(slices);
  if (lanes.length < 2) return undefined;
  const extent = (some) => [some[0]?.start ?? 0, Math.max(greatest(some.map(({ end }) => end)), 1)];
  const [whole, ofKernels] = [extent(slices), extent(slices.filter(({ kernel }) => kernel))];
  const length = ([from, to]) => to - from;
  // Copies to the device often take far longer than all kernels.
  let view = length(ofKernels) < length(whole) / 5 && kernels.length > 0 ? ofKernels : whole;
  let chosen;
  const lanesChart = chart((width) => drawLanes(width, lanes, view, chosen, choose));
  const show = (next) => ((view = next), lanesChart.refit());
  const middle = () => (chosen ? chosen.elapsed_start_cycle + chosen.cycles / 2 : (view[0] + view[1]) / 2);
  const zoom = (factor) => {
    const size = Math.min(Math.max(length(view) * factor, 100), length(whole));
    const from = Math.min(Math.max(middle() - size / 2, whole[0]), whole[1] - size);
    show([from, from + size]);
  };
  const actions = {
    "Whole run": () => show(whole),
    Kernels: () => show(ofKernels),
    "Zoom in": () => zoom(1 / 3),
    "Zoom out": () => zoom(3),
  };
  const buttons = Object.entries(actions).map(([name, onclick]) => element("button", { onclick }, name));
  const mark = (kernel) => {
    chosen = kernel;
    if (middle() < view[0] || middle() > view[1]) zoom(1);
    else show(view);
  };
  return { mark, card: runCard("timeline", "Timeline", span("switches", buttons), div("scroll", lanesChart)) };
}
