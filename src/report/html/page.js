// The table of kernels, and the choice among them, which the address keeps as `#ID`.

const parse = (block) => JSON.parse(block.textContent);
const setting = parse(document.querySelector("script.setting"));
const blocks = [...document.querySelectorAll("script.kernel")];
const kernels = blocks.map((block, position) => ({ ...parse(block), position }));

/** A kernel's instructions, lines and activity, which are parsed only when it is chosen. */
function detailOf(kernel) {
  const next = blocks[kernel.position].nextElementSibling;
  return next.matches("script.detail") ? parse(next) : undefined;
}

const doubtMark = ({ partial, caveats }) => (partial ? " (partial)" : caveats.length > 0 ? " (caveat)" : "");
const allCycles = sum(kernels.map(({ cycles }) => cycles));
const hasRanges = setting.ranges.length > 0;
const rangeColumn = {
  ...textColumn("Range", (kernel) => kernel.ranges.join("/"), "range"),
  cell: (kernel) => element("span", { title: kernel.ranges.join("/") }, kernel.ranges.at(-1)),
};
const shownName = ({ short_name }) => (hasRanges ? withoutNamespaces(short_name) : short_name);
const kernelTable = new Table(
  [
    numberColumn("#", (kernel) => kernel.id, String),
    {
      ...textColumn("Kernel", shownName, "name"),
      cell: (kernel) => [
        kernel.substitute && element("span", { class: "tag", title: setting.substitute_meaning }, "substitute"),
        element("span", { title: kernel.full_name }, shownName(kernel)),
      ],
    },
    ...(hasRanges ? [rangeColumn] : []),
    numberColumn("Cycles", (kernel) => kernel.cycles, grouped),
    numberColumn("Share", (kernel) => ratio(kernel.cycles, allCycles), percent),
    numberColumn("Warp instructions", (kernel) => kernel.warp_instructions, grouped),
    numberColumn(
      "IPC",
      (kernel) => kernel.rates.ipc_per_sm,
      (ipc) => decimal(ipc, 2),
    ),
    numberColumn("L1 hits", (kernel) => kernel.rates.l1_hit_rate, percent),
    numberColumn("L2 hits", (kernel) => kernel.rates.l2_hit_rate, percent),
    { title: "Stalls", cell: (kernel) => track(stallShares(kernel.stalls, warpCycles(kernel))) },
    textColumn("Limiter", (kernel) => kernel.limiter.name + doubtMark(kernel)),
  ],
  kernels,
  chooseKernel,
);

function chooseKernel(kernel) {
  history.replaceState(null, "", `#${kernel.id}`);
  showKernel(kernel);
}

function showKernel(kernel) {
  kernelTable.mark(kernel);
  document.querySelector("#kernel").replaceChildren(...kernelCards(kernel, detailOf(kernel)));
}

/** Shows the kernel that the address names, or else the longest. */
function followAddress() {
  const longest = () => kernels.reduce((best, kernel) => (kernel.cycles > best.cycles ? kernel : best));
  const kernel = kernels.find(({ id }) => `#${id}` === location.hash) ?? longest();
  kernelTable.reveal(kernel);
  showKernel(kernel);
}

const filter = document.querySelector("#filter");
let chosenRange;

function filterKernels() {
  const wanted = filter.value.trim().toLowerCase();
  const matches = ({ full_name, name, limiter, ranges, substitute }) =>
    [full_name, name, limiter.name, ranges.join("/"), substitute ? "substitute" : ""].join(" ").toLowerCase().includes(wanted);
  kernelTable.show(kernels.filter((kernel) => isWithin(kernel, chosenRange) && matches(kernel)));
}
filter.oninput = filterKernels;

const kernelsCard = document.querySelector("#kernels").closest(".card");
const kernelsById = new Map(kernels.map((kernel) => [kernel.id, kernel]));
const costliestIn = (range) => kernelsById.get(range.costliest_kernel_id);

function chooseRange(range) {
  chosenRange = range;
  kernelsCard.querySelector("h2").textContent = range ? `Kernels in ${range.path}` : "Kernels";
  filterKernels();
  if (range) {
    chooseKernel(costliestIn(range));
    kernelTable.reveal(costliestIn(range));
  }
}

if (hasRanges) {
  filter.placeholder = filter.ariaLabel = "Filter by name, range or limiter";
  kernelsCard.before(rangeCard(setting.ranges, costliestIn, chooseRange));
}

document.querySelector("#kernels").append(kernels.length > 0 ? kernelTable.node : empty("No kernel was replayed."));
if (kernels.length > 0) {
  window.onhashchange = followAddress;
  followAddress();
}
