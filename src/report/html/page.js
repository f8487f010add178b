// The table of kernels, what narrows it, and the choice among them, which the address keeps as `#ID`.

const blocks = [...document.querySelectorAll("script.kernel")];
const kernels = blocks.map(parse).map((kernel, position) => ({ ...kernel, ...setting.names[kernel.name], position }));
const kernelsById = new Map(kernels.map((kernel) => [kernel.id, kernel]));
const functions = groupByFunction(kernels);
const runCycles = coveredCycles(kernels);
const hasRanges = setting.ranges.length > 0;

/** A kernel's instructions, lines and activity, which are parsed only when it is chosen. */
function detailOf(kernel) {
  const next = blocks[kernel.position].nextElementSibling;
  return next.matches("script.detail") ? parse(next) : undefined;
}

const rangeColumn = {
  ...textColumn("Range", (kernel) => kernel.ranges.join("/"), "range prose"),
  cell: (kernel) => element("span", { title: kernel.ranges.join("/") }, kernel.ranges.at(-1)),
};
const kernelTable = new Table(
  [
    { ...numberColumn("#", (kernel) => kernel.id, String), class: "number lead" },
    nameColumn("Kernel", (kernel) => kernel),
    ...(hasRanges ? [rangeColumn] : []),
    numberColumn("Cycles", (kernel) => kernel.cycles, grouped),
    numberColumn("Share", (kernel) => ratio(kernel.cycles, runCycles), percent),
    ...energyColumn((kernel) => kernel.energy_joules),
    numberColumn("Warp instructions", (kernel) => kernel.warp_instructions, grouped),
    numberColumn(
      "IPC per SM",
      (kernel) => kernel.rates.ipc_per_sm,
      (ipc) => decimal(ipc, 2),
    ),
    numberColumn("L1 hits", (kernel) => kernel.rates.l1_hit_rate, percent),
    numberColumn("L2 hits", (kernel) => kernel.rates.l2_hit_rate, percent),
    { title: "Stalls", cell: (kernel) => track(stallShares(kernel.stalls, warpCycles(kernel))), class: "bar" },
    textColumn("Limiter", (kernel) => kernel.limiter.name + doubtMark([kernel]), "prose"),
  ],
  kernels,
  chooseKernel,
);

const filter = document.querySelector("#filter");
const kernelsCard = filter.closest(".card");
const longestOf = (launches) => best(launches, ({ cycles }) => cycles);
let chosenRange, chosenFunction;

function filterKernels() {
  const wanted = filter.value.trim().toLowerCase();
  const matches = ({ short_name, full_name, name, limiter, ranges, substitute }) =>
    [short_name, full_name, name, limiter.name, ranges.join("/"), substitute ? "substitute" : ""].some((text) =>
      text.toLowerCase().includes(wanted),
    );
  const rows = (chosenFunction?.launches ?? kernels).filter((kernel) => isWithin(kernel, chosenRange) && matches(kernel));
  kernelTable.show(rows);
  kernelTable.reveal(kernelTable.chosen);
  functionList?.table.mark(chosenFunction);
  rangeList?.table.mark(chosenRange);
  const of = chosenFunction ? `Launches of ${chosenFunction.longest.short_name}` : "Kernels";
  kernelsCard.querySelector("h2").textContent = chosenRange ? `${of} in ${chosenRange.path}` : of;
  document.querySelector("#matches").textContent = `${grouped(rows.length)} of ${grouped(kernels.length)}`;
}

/** Lists only the launches of a function or those in a range, and shows the longest. Without either, lists all. */
function narrowTo({ group, range }) {
  [chosenFunction, chosenRange, filter.value] = [group, range, ""];
  filterKernels();
  if ((group || range) && kernelTable.rows.length > 0) chooseKernel(longestOf(kernelTable.rows));
}

function chooseKernel(kernel, rooflineView) {
  if (location.hash !== `#${kernel.id}`) history.pushState(null, "", `#${kernel.id}`);
  showKernel(kernel, rooflineView);
}

function showKernel(kernel, rooflineView) {
  if (!kernelTable.rows.includes(kernel)) narrowTo({});
  kernelTable.mark(kernel);
  kernelTable.reveal(kernel);
  timeline?.mark(kernel);
  // While the cards are replaced the page must not shrink, or the browser would scroll it.
  const cards = document.querySelector("#kernel");
  cards.style.minHeight = `${cards.offsetHeight}px`;
  cards.replaceChildren(...kernelCards(kernel, detailOf(kernel), rooflineView));
  cards.style.minHeight = "";
}

/** Shows the kernel that the address names, or else the longest. */
const followAddress = () => showKernel(kernelsById.get(Number(location.hash.slice(1))) ?? longestOf(kernels));

const costliestIn = (range) => kernelsById.get(range.costliest_kernel_id);
const rangeList = hasRanges ? rangeCard(setting.ranges, costliestIn, (range) => narrowTo({ range })) : undefined;
const functionList =
  functions.length < kernels.length ? functionCard(functions, runCycles, (group) => narrowTo({ group })) : undefined;
const timeline = timelineCard(chooseKernel);
const gainList = gains && gainCard(({ id }) => kernelsById.get(id), chooseKernel);
kernelsCard.before(...[gainList, rangeList?.card, functionList?.card, timeline?.card].filter(Boolean));
if (setting.energy?.energy_joules > 0) document.querySelector("#kernel").after(runEnergyCard());

if (hasRanges) filter.placeholder = filter.ariaLabel = "Filter by name, range or limiter";
if (kernels.length > 0) {
  document.querySelector("#kernels").append(kernelTable.node, stallLegend(kernels));
  filter.addEventListener("input", filterKernels);
  addEventListener("hashchange", followAddress);
  filterKernels();
  followAddress();
} else {
  document.querySelector("#kernels").append(empty("No kernel was replayed."));
}
