// What is said of a function's launches together: their totals, and what a fix would gain.

/** Okabe and Ito's colours, which colour-blind readers can tell apart, for the costliest functions. */
const FUNCTION_COLORS = ["#56b4e9", "#e69f00", "#3fbf9a", "#cc79a7", "#e5d85c", "#e88b4d", "#a0a4f0"];
const OTHER_COLOR = "#aab3c2";

/** The cycles in which at least one of `launches` runs. */
function coveredCycles(launches) {
  let [covered, end] = [0, 0];
  for (const { start_cycle: start, cycles } of launches.toSorted((a, b) => a.start_cycle - b.start_cycle)) {
    covered += Math.max(start + cycles - Math.max(start, end), 0);
    end = Math.max(end, start + cycles);
  }
  return covered;
}

/** The functions of `kernels`, the costliest first. Each kernel learns its `color`. */
function groupByFunction(kernels) {
  const groups = [...Map.groupBy(kernels, ({ name }) => name).values()].map((launches) => ({
    launches,
    longest: best(launches, ({ cycles }) => cycles),
    covered: coveredCycles(launches),
  }));
  groups.sort((a, b) => b.covered - a.covered);
  for (const [rank, { launches }] of groups.entries()) {
    launches.forEach((kernel) => (kernel.color = FUNCTION_COLORS[rank] ?? OTHER_COLOR));
  }
  return groups;
}

/** The column that names the kernel which `kernelOf` finds for a row. */
function nameColumn(title, kernelOf) {
  const cell = (row) => {
    const { color, substitute, full_name, short_name } = kernelOf(row);
    const tag = substitute && element("span", { class: "tag", title: setting.substitute_meaning }, "substitute");
    return [swatch(color), element("span", { title: full_name }, short_name), tag];
  };
  return { title, key: (row) => kernelOf(row).short_name, cell, class: "name" };
}

function doubtMark(launches) {
  if (launches.some(({ partial }) => partial)) return " (partial)";
  return launches.some(({ caveats }) => caveats.length > 0) ? " (caveat)" : "";
}

/** `choose` gets the chosen function, or nothing when the choice is taken back. */
function functionCard(functions, runCycles, choose) {
  const total = (group, of) => sum(group.launches.map(of));
  const count = (group, ...names) => total(group, ({ counters }) => sum(names.map((name) => counters[name])));
  const rate = (part, whole) => (group) => ratio(count(group, ...part), count(group, ...whole));
  const l1 = (ending) => l1Counters(`global_op_ld${ending}`, `local_op_ld${ending}`);
  const l2 = (ending) => [`lts__t_sectors_srcunit_tex_op_read${ending}.sum`];
  const share = (group) => ratio(group.covered, runCycles);
  const columns = [
    nameColumn("Function", (group) => group.longest),
    numberColumn("Launches", (group) => group.launches.length, grouped),
    numberColumn("Cycles", (group) => total(group, ({ cycles }) => cycles), grouped),
    numberColumn("Share", share, percent),
    { title: "", cell: (group) => track([{ share: share(group) ?? 0 }]), class: "bar" },
    ...energyColumn((group) => total(group, (kernel) => kernel.energy_joules)),
    numberColumn("IPC per SM", rate(["smsp__inst_executed.sum"], ["sm__cycles_active.sum"]), (ipc) => decimal(ipc, 2)),
    numberColumn("L1 hits", rate(l1("_lookup_hit"), l1("")), percent),
    numberColumn("L2 hits", rate(l2("_lookup_hit"), l2("")), percent),
    textColumn("Limiter of the longest", (group) => group.longest.limiter.name + doubtMark(group.launches), "prose"),
  ];
  const table = new Table(columns, functions, (group) => choose(table.chosen === group ? undefined : group));
  const aside = "Choose a function to list its launches, and again to list all";
  return { table, card: runCard("functions", "Functions", aside, table.node) };
}

const gains = setting.gains?.map(([fix, id, cycles, withFix, speedup, saved, caveats]) => {
  return { fix, id, cycles, withFix, speedup, saved, caveats };
});
const times = (speedup) => `${decimal(speedup, 2)}×`;

function gainCard(kernelOf, choose) {
  const fix = ({ fix, caveats }) => element("span", { title: caveats.join(" ") }, fix + doubtMark([{ caveats }]));
  const columns = [
    { ...numberColumn("#", (gain) => gain.id, String), class: "number lead" },
    nameColumn("Kernel", kernelOf),
    { ...textColumn("Fix", (gain) => gain.fix, "prose"), cell: fix },
    numberColumn("Cycles", (gain) => gain.cycles, grouped),
    numberColumn("With the fix", (gain) => gain.withFix, grouped),
    numberColumn("Speed-up", (gain) => gain.speedup, times),
    numberColumn("Saves", (gain) => gain.saved, percent),
    { title: "", cell: (gain) => track([{ share: Math.max(gain.saved, 0) }]), class: "bar" },
  ];
  const table = new Table(columns, gains, (gain) => (table.mark(gain), choose(kernelOf(gain))));
  const aside = "Each launch was replayed alone. The saving is its function's, as a share of all kernels' cycles";
  return runCard("gains", "What a fix would gain", aside, gains.length > 0 ? table.node : empty("No fix applies."));
}

/** A sentence on what the fixes would gain for one kernel, if any were tried on it. */
function gainsOf(kernel) {
  const own = gains?.filter(({ id }) => id === kernel.id).map(({ fix, speedup }) => `${times(speedup)} with ${fix}`);
  return own?.length > 0 && element("p", {}, element("strong", {}, "Speed-ups"), `: ${own.join(", ")}.`);
}
