// The cards of one kernel.

const SECTOR_BYTES = 32;
const WAVEFRONT_BYTES = 128;
const UNITS = {
  issue: "Instruction issue",
  fp32: "FP32",
  fp64: "FP64",
  fp16: "FP16",
  tensor: "Tensor",
  l1: "L1 and shared memory",
  l2: "L2",
  dram: "DRAM",
  host_link: "Host link",
};
const LEVELS = { shared: "shared memory", l1: "L1", l2: "L2", far_l2: "the far L2", dram: "DRAM", host: "the host" };

const sectorBytes = (kernel, ...counters) => SECTOR_BYTES * sum(counters.map((name) => kernel.counters[name] ?? 0));
const l1Counters = (...kinds) => kinds.map((kind) => `l1tex__t_sectors_pipe_lsu_mem_${kind}.sum`);

function overviewCard(kernel) {
  const { occupancy, limiter, notes } = kernel;
  const facts = {
    Cycles: grouped(kernel.cycles),
    ...(kernel.cycles_low < kernel.cycles_high && {
      "Estimate, 95%": `${grouped(kernel.cycles_low)} to ${grouped(kernel.cycles_high)}`,
    }),
    Time: duration(kernel.cycles / setting.hertz),
    Launch: percent(ratio(kernel.launch_cycles, kernel.cycles)),
    Grid: shape(kernel.grid),
    Block: shape(kernel.block),
    Registers: grouped(kernel.registers),
    Shared: bytes(kernel.shared_bytes),
    "Blocks per SM": element("span", { title: `Limited by ${occupancy.limit}` }, grouped(occupancy.blocks_per_sm)),
    Occupancy: percent(kernel.rates.achieved_occupancy),
  };
  const fact = ([name, value]) => div(null, element("dt", {}, name), element("dd", {}, value));
  const verdict = div(
    "verdict",
    element("p", {}, element("strong", {}, `Limited by ${limiter.name}`), `: ${limiter.evidence}.`),
    notes.length > 0 &&
      element(
        "ul",
        {},
        notes.map((note) => element("li", {}, note)),
      ),
    gainsOf(kernel),
  );
  const units = Object.entries(kernel.utilization).map(([unit, share]) => ({ name: UNITS[unit], share }));
  return element(
    "section",
    { class: "card" },
    element("h2", { class: "signature" }, `${kernel.id}. ${kernel.short_name}`),
    kernel.full_name !== kernel.short_name && element("p", { class: "code muted full-name" }, kernel.full_name),
    kernel.ranges.length > 0 && element("p", { class: "muted path" }, `In ${kernel.ranges.join(" / ")}`),
    kernel.partial && element("p", { class: "notice" }, "Partial: these figures cover only a part of this kernel."),
    kernel.substitute && element("p", { class: "notice" }, `Substitute: this is ${setting.substitute_meaning}.`),
    kernel.caveats.map((caveat) => element("p", { class: "notice" }, `Caveat: ${caveat}`)),
    div(
      "overview",
      div(null, verdict, element("dl", { class: "facts" }, Object.entries(facts).map(fact))),
      element("figure", {}, element("figcaption", {}, "Share of peak"), bars(units)),
    ),
  );
}

function stallCard(kernel) {
  const reasons = stallShares(kernel.stalls, warpCycles(kernel));
  const rest = reasons.length > 10 ? reasons.splice(9) : [];
  if (rest.length > 0) {
    const title = rest.map(({ name, share }) => `${name} ${percent(share)}`).join(", ");
    reasons.push({
      name: `${rest.length} others`,
      share: sum(rest.map(({ share }) => share)),
      color: "#c3c9d4",
      title,
    });
  }
  const chart = reasons.length > 0 ? bars(reasons) : empty("No warp ran.");
  return card("Stall breakdown", `${scaled(warpCycles(kernel))} warp cycles`, chart);
}

function hierarchyCard(kernel) {
  const { counters, rates, utilization } = kernel;
  const shared = WAVEFRONT_BYTES * counters["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"];
  const conflicts = counters["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"];
  const links = [
    [
      l1Counters("global_op_ld", "local_op_ld"),
      l1Counters("global_op_st", "local_op_st", "global_op_atom", "global_op_red"),
    ],
    [["lts__t_sectors_srcunit_tex_op_read.sum"], ["lts__t_sectors_srcunit_tex_op_write.sum"]],
    [["dram__sectors_read.sum"], ["dram__sectors_write.sum"]],
  ].map((link) => link.map((names) => sectorBytes(kernel, ...names)));
  const most = Math.max(shared, ...links.flat(), 1);
  const link = ([read, written], level) => {
    const [top, bottom] = [34 + 88 * level, 76 + 88 * level];
    return [
      arrow(116, bottom, top, read / most, `${bytes(read)} read`, "end"),
      arrow(144, top, bottom, written / most, `${bytes(written)} written`, "start"),
    ];
  };
  const shares = (named) =>
    Object.entries(named)
      .flatMap(([name, share]) => (share == null ? [] : `${percent(share)} ${name}`))
      .join(", ");
  const diagram = canvas(
    400,
    300,
    box(1, 1, 398, 31, `SMs: ${scaled(kernel.warp_instructions)} warp instructions`),
    box(1, 78, 258, 42, "L1", shares({ "load hits": rates.l1_hit_rate })),
    box(269, 78, 130, 42, "Shared memory", `${scaled(conflicts)} conflicts`),
    box(1, 166, 258, 42, "L2", shares({ "read hits": rates.l2_hit_rate, "of peak": utilization.l2 })),
    box(1, 254, 258, 42, "DRAM", shares({ "row hits": rates.dram_row_hit_rate, "of peak": utilization.dram })),
    links.map(link),
    arrow(282, 76, 34, shared / most, `${scaled(shared / WAVEFRONT_BYTES)} wavefronts`, "start"),
    [
      [rates.l2_active_bytes_per_second, 185],
      [kernel.data_bytes.dram && rates.dram_active_bytes_per_second, 273],
    ].map(
      ([rate, y]) =>
        rate != null && [label(334, y, scaled(rate, "B/s"), "middle", "strong"), label(334, y + 14, "while active")],
    ),
  );
  return card("Memory hierarchy", "", diagram);
}

function activityCard(kernel, { activity }) {
  if (sum(activity.cycles) === 0) return null;
  const { peaks, hertz } = setting;
  const perCycle = (amounts) => amounts.map((amount, index) => ratio(amount, activity.cycles[index]) ?? 0);
  const bandwidth = (sectors, peak) => ({
    values: perCycle(sectors),
    peak: peak / SECTOR_BYTES,
    format: (rate) => scaled(rate * SECTOR_BYTES * hertz, "B/s"),
  });
  const issued = { values: perCycle(activity.warp_instructions), format: (rate) => `${scaled(rate)} a cycle` };
  const series = [
    { name: "Resident warps", color: "#9aa5b8", values: activity.resident_warps, format: grouped },
    { name: "Instructions", color: "#2f9e6e", ...issued },
    { name: "L2", color: "#7fb0f2", ...bandwidth(activity.l2_sectors, peaks.l2_bytes) },
    { name: "DRAM", color: "#3574d9", ...bandwidth(activity.dram_sectors, peaks.dram_bytes) },
  ];
  return card("Activity over time", "in cycles", strips(activity.cycles, series, kernel.launch_cycles, "launch"));
}

function figure(title, note, chart) {
  return element("figure", {}, element("figcaption", {}, element("b", {}, title), ` ${note}`), chart);
}

function distribution(title, { counts, bucket_width: width, mean }) {
  if (mean == null) return null;
  // Room for what no instruction reached would squeeze the rest out of sight.
  const shown = counts.slice(0, Math.max(33, counts.findLastIndex((count) => count > 0) + 1));
  const isOpen = width > 1 && counts.at(-1) > 0;
  const start = (index) => grouped(index * width);
  const reach = (index) => (isOpen && index === counts.length - 1 ? " or more" : `–${grouped((index + 1) * width - 1)}`);
  const name = (index) => start(index) + (width === 1 ? "" : reach(index));
  // The last bucket takes all that lies beyond it, and so the mean can lie there too.
  const place = width === 1 ? mean + 0.5 : mean / width;
  const length = Math.max(shown.length, Math.ceil(1.15 * place * isOpen));
  const ends = ["0", start(width === 1 ? length - 1 : length) + (isOpen ? "+" : "")];
  const note = `mean ${width === 1 ? decimal(mean) : grouped(mean)}`;
  const rest = isOpen ? `; ${percent(counts.at(-1) / sum(counts))} take ${name(counts.length - 1)}` : "";
  return figure(title, note + rest, histogram({ counts: shown, name, ends, length, isOpen, mean: place }));
}

function memoryCard({ memory, data_bytes }) {
  const channels = memory.channel_sectors;
  const figures = [
    distribution("Sectors per global request", memory.sectors_per_request),
    distribution("Wavefronts per shared request", memory.wavefronts_per_request),
    distribution("DRAM banks per request", memory.dram_banks_per_request),
    data_bytes.dram &&
      figure(
        "Sectors by DRAM channel",
        `most ${decimal(ratio(greatest(channels) * channels.length, sum(channels)))}× mean`,
        histogram({ counts: channels, name: (index) => `channel ${index}`, ends: ["0", `${channels.length - 1}`] }),
      ),
    ...Object.entries(memory.latency_cycles).map(([level, latencies]) =>
      distribution(`Cycles to load from ${LEVELS[level] ?? level}`, latencies),
    ),
  ].filter(Boolean);
  return figures.length > 0 && card("Memory accesses", "", div("histograms", figures));
}

function countersCard(kernel) {
  const columns = [
    textColumn("Counter", ([name]) => name, "code name"),
    numberColumn("Count", ([, count]) => count, grouped),
    textColumn("Meaning", ([name]) => setting.counters[name], "muted prose"),
  ];
  const rows = Object.entries(kernel.counters).filter(([name]) => name in setting.counters);
  return element("details", { class: "card" }, element("summary", {}, "All counters"), new Table(columns, rows).node);
}

function kernelCards(kernel, detail, rooflineView) {
  const missing = `To keep this page small, it lacks this launch's SASS. Replay with --kernels ${kernel.id} to see it.`;
  return [
    overviewCard(kernel),
    div("cards", stallCard(kernel), hierarchyCard(kernel), rooflineCard(kernel, rooflineView)),
    detail ? [activityCard(kernel, detail), ...codeCards(kernel, detail)] : card("SASS", "", empty(missing)),
    memoryCard(kernel),
    energyCard(kernel),
    countersCard(kernel),
  ]
    .flat()
    .filter(Boolean);
}
