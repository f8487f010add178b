// The tree of NVTX ranges. Choosing one narrows the table of kernels to those within it.

/** The ranges that start open: the one whose own kernels cost most, and those around it. */
function openAtFirst(ranges) {
  const costliest = best(ranges, (range) => range.own_cycles);
  const open = new Set();
  for (let range = costliest; range; range = range.parent) open.add(range);
  return open;
}

/** Links `records`, in which each range is followed by those within it, and gives the outermost ones. */
function linkRanges(records) {
  const outermost = [];
  const around = [];
  for (const range of records) {
    Object.assign(range, { parent: around[range.depth - 2], children: [] });
    (range.parent?.children ?? outermost).push(range);
    around[range.depth - 1] = range;
  }
  return outermost;
}

/** Names are compared one by one, since a name may itself hold a slash. */
const isWithin = (kernel, range) =>
  !range || (kernel.ranges[range.depth - 1] === range.name && isWithin(kernel, range.parent));

/** `choose` gets the chosen range, or nothing when the choice is taken back. */
function rangeCard(records, kernelOf, choose) {
  const outermost = linkRanges(records);
  const open = openAtFirst(records);
  const visible = (ranges) =>
    ranges
      .toSorted((a, b) => b.cycles - a.cycles)
      .flatMap((range) => [range, ...(open.has(range) ? visible(range.children) : [])]);

  function toggle(range) {
    if (!open.delete(range)) open.add(range);
    const { scrollTop } = table.node;
    table.show(visible(outermost));
    table.node.scrollTop = scrollTop;
    table.reveal(range);
    table.lineOf(range).querySelector("button").focus({ preventScroll: true });
  }

  function nameCell(range) {
    const attributes = {
      class: "fold",
      "aria-expanded": String(open.has(range)),
      "aria-label": `The ranges within ${range.name}`,
      onclick: (event) => (event.stopPropagation(), toggle(range)),
    };
    const fold = range.children.length > 0 ? element("button", attributes) : span("fold");
    return element("span", { title: range.path, style: `padding-left: ${16 * (range.depth - 1)}px` }, fold, range.name);
  }

  const figure = (title, cell) => ({ title, cell, class: "number" });
  const hasSubstitutes = records.some((range) => range.substitute_share > 0);
  const columns = [
    { title: "Range", cell: nameCell, class: "name range" },
    figure("Instances", (range) => grouped(range.instances)),
    figure("Launches", (range) => grouped(range.launches)),
    figure("Cycles", (range) => grouped(range.cycles)),
    figure("Time", (range) => duration(range.seconds)),
    figure("Share", (range) => percent(range.share)),
    { title: "", cell: (range) => track([{ share: range.share ?? 0 }]), class: "bar" },
    hasEnergy && figure("Energy", (range) => joules(range.energy_joules)),
    hasSubstitutes && figure("Substitute", (range) => percent(range.substitute_share)),
    { title: "Costliest kernel", cell: (range) => kernelOf(range).short_name, class: "prose" },
  ];
  const table = new Table(columns.filter(Boolean), visible(outermost), (range) =>
    choose(table.chosen === range ? undefined : range),
  );
  const aside = "Choose a range to list its kernels, and again to list all";
  return { table, card: runCard("ranges", "Ranges", aside, table.node) };
}
