// Warp cycles by reason, by source line and by SASS instruction.

// Reasons with a common cause share a hue.
const STALL_COLORS = {
  selected: "#2f9e6e",
  not_selected: "#8fd0b0",
  wait: "#9aa5b8",
  branch_resolving: "#6c788e",
  math_pipe_throttle: "#d9a521",
  dispatch_stall: "#ecd083",
  gmma: "#a87b0c",
  long_scoreboard: "#3574d9",
  lg_throttle: "#7fb0f2",
  tex_throttle: "#4db6d6",
  drain: "#b5d1f7",
  short_scoreboard: "#e0663a",
  mio_throttle: "#f2a276",
  barrier: "#9163d1",
  membar: "#c3a6ec",
  sleeping: "#5d3f91",
  no_instruction: "#d4569a",
  imc_miss: "#eda6cb",
};

/** The reasons of `stalls`, the greatest first, as shares of `whole` warp cycles. */
function stallShares(stalls, whole) {
  const ranked = Object.entries(stalls).sort(([, a], [, b]) => b - a);
  return ranked.map(([name, cycles]) => ({
    name,
    share: cycles / whole,
    color: STALL_COLORS[name] ?? "#9aa5b8",
    title: `${name}: ${grouped(cycles)} warp cycles. ${setting.stalls[name]}`,
  }));
}

/** The reasons that take a visible part of the bar of any of `rows`. */
function stallLegend(rows) {
  const visible = ({ stalls }) => stallShares(stalls, sum(Object.values(stalls))).filter(({ share }) => share >= 0.03);
  const names = new Set(rows.flatMap(visible).map(({ name }) => name));
  const entries = Object.entries(STALL_COLORS).filter(([name]) => names.has(name));
  return legend(entries.map(([name, color]) => ({ name, color, title: setting.stalls[name] })));
}

const warpCycles = (kernel) => sum(Object.values(kernel.stalls));
const place = ({ file, line }) => (line == null ? "" : file ? `${file}:${line}` : `line ${line}`);
const blankIfZero = (format) => (value) => (value ? format(value) : "");

/** The columns that lines and instructions share. Bars are scaled to the costliest of `rows`. */
function costColumns(kernel, rows) {
  const [whole, most] = [warpCycles(kernel), greatest(rows.map((row) => row.warp_cycles))];
  return [
    numberColumn("Warp cycles", (row) => ratio(row.warp_cycles, whole), percent),
    { title: "By reason", cell: (row) => track(stallShares(row.stalls, most)), class: "bar" },
    textColumn("Main reason", (row) => stallShares(row.stalls, 1)[0]?.name ?? "", "muted"),
  ];
}

function linesCard(kernel, lines, choose) {
  const text = (row) => setting.sources[row.file]?.[row.line] ?? "";
  const columns = [
    { title: "Line", key: (row) => lines.indexOf(row), cell: place, class: "code muted lead place" },
    { title: "Source", cell: text, class: "code name" },
    ...costColumns(kernel, lines),
    numberColumn("Bank conflicts", (row) => row.bank_conflicts, blankIfZero(grouped)),
  ];
  const table = new Table(columns, lines, (line) => {
    table.mark(table.chosen === line ? undefined : line);
    choose(table.chosen);
  });
  table.reveal(best(lines, (line) => line.warp_cycles));
  const aside = "Choose a line to see only its instructions";
  return card("Source lines", aside, div("listing", table.node), stallLegend(lines));
}

/** A column of `used` for each request, which stands out where `needed` would have been much less. */
function trafficColumn(title, used, needed) {
  const key = (row) => ratio(used(row), row.requests) || undefined;
  const cell = (row) => {
    if (!key(row)) return "";
    const ideal = `The ideal count is ${decimal(needed(row) / row.requests)}`;
    return element("span", { class: used(row) > 1.5 * needed(row) ? "bad" : null, title: ideal }, decimal(key(row)));
  };
  return { title, key, cell, class: "number" };
}

function sassTable(kernel, instructions) {
  const columns = [
    {
      title: "PC",
      key: (row) => (row.function ?? 0) * 2 ** 32 + row.pc,
      cell: (row) => (row.function ? `${row.function}:` : "") + row.pc.toString(16).padStart(4, "0"),
      class: "code muted lead",
    },
    textColumn("Instruction", (row) => row.text, "code name"),
    ...costColumns(kernel, instructions),
    numberColumn("Executed", (row) => row.executions, grouped),
    numberColumn("Lanes", (row) => ratio(row.threads, row.executions), decimal),
    trafficColumn(
      "Sectors",
      (row) => row.sectors,
      (row) => row.ideal_sectors,
    ),
    trafficColumn(
      "Wavefronts",
      (row) => row.wavefronts,
      (row) => row.wavefronts - row.bank_conflicts,
    ),
  ];
  const line = (row) =>
    element("span", { title: row.inlined_from && `Inlined from ${place(row.inlined_from)}` }, place(row));
  if (instructions.some((row) => row.line != null)) columns.push({ title: "Line", cell: line, class: "code muted place" });
  return new Table(columns, instructions);
}

function codeCards(kernel, { instructions, lines }) {
  const sass = sassTable(kernel, instructions);
  const choose = (line) => {
    sass.show(instructions.filter((row) => !line || (row.line === line.line && row.file === line.file)));
    sass.mark(best(sass.rows, (row) => row.warp_cycles));
    sass.reveal(sass.chosen);
  };
  choose();
  const aside = "The costliest is marked. A wait is charged to the instruction that waits: for a load, its first user";
  const listing = card("SASS", aside, div("listing", sass.node), stallLegend(instructions));
  return [lines.length > 0 && linesCard(kernel, lines, choose), listing];
}
