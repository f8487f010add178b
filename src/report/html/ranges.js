// The tree of NVTX ranges. Choosing one narrows the table of kernels to those within it.

/** A framework's namespaces alone would fill a column that shares its table with ranges. */
const withoutNamespaces = (name) => name.replace(/^[^<]*::/, "");

/** The ranges that start open: the one whose own kernels cost most, and those around it. */
function openAtFirst(ranges) {
  const costliest = ranges.reduce((best, range) => (range.own_cycles > best.own_cycles ? range : best));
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
    const index = table.rows.indexOf(range);
    while (table.body.children.length <= index) table.addPage();
    table.body.children[index].querySelector("button").focus({ preventScroll: true });
    table.node.scrollTop = scrollTop;
  }

  function nameCell(range) {
    const attributes = {
      class: "fold",
      "aria-expanded": String(open.has(range)),
      "aria-label": `The ranges within ${range.name}`,
      onclick: (event) => (event.stopPropagation(), toggle(range)),
      onkeydown: (event) => event.stopPropagation(),
    };
    const fold = range.children.length > 0 ? element("button", attributes) : span("fold");
    return element("span", { title: range.path, style: `padding-left: ${16 * (range.depth - 1)}px` }, fold, range.name);
  }

  const figure = (title, cell) => ({ title, cell, class: "number" });
  const hasSubstitutes = records.some((range) => range.substitute_share > 0);
  const columns = [
    { title: "Range", cell: nameCell, class: "range" },
    figure("Instances", (range) => grouped(range.instances)),
    figure("Launches", (range) => grouped(range.launches)),
    figure("Cycles", (range) => grouped(range.cycles)),
    figure("Time", (range) => duration(range.seconds)),
    figure("Share", (range) => percent(range.share)),
    { title: "", cell: (range) => track([{ share: range.share ?? 0 }]) },
    hasSubstitutes && figure("Substitute", (range) => percent(range.substitute_share)),
    { title: "Costliest kernel", cell: (range) => withoutNamespaces(kernelOf(range).short_name), class: "name" },
  ];
  const table = new Table(columns.filter(Boolean), visible(outermost), (range) => {
    table.mark(table.chosen === range ? undefined : range);
    choose(table.chosen);
  });
  const hint = span("muted", "Choose a range to list its kernels, and again to list all");
  return element("section", { class: "card", id: "ranges" }, div("title", element("h2", {}, "Ranges"), hint), table.node);
}
