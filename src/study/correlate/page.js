// Makes the page's tables sortable, and links the points of its plots with their rows.

/** Replaces a plain table with one that sorts. A row is the texts of its cells. */
function makeSortable(box) {
  const rows = [...box.querySelectorAll("tbody tr")].map((line) => [...line.cells].map((cell) => cell.textContent));
  const columns = [...box.querySelectorAll("th")].map((heading, index) => {
    const [title, cell] = [heading.textContent, (row) => row[index]];
    const number = (row) => (/\d/.test(row[index]) ? parseFloat(row[index].replaceAll(",", "")) : undefined);
    if (heading.matches(".number")) return { title, cell, key: number, class: "number" };
    return { title, cell, key: title ? cell : undefined, class: index === 0 ? "name" : null };
  });
  const hasPoints = rows.some(([name]) => points.has(name));
  const table = new Table(columns, rows, hasPoints ? ([name]) => mark(name) : undefined);
  box.replaceWith(table.node);
  return table;
}

/** The points by the name of their row, with which their tooltip starts. */
const points = Map.groupBy(
  [...document.querySelectorAll(".plot path > title")].map((title) => title.parentNode),
  (point) => point.textContent.match(/^(.*?): (?:[+-][\d.]+%|-)(?: |$)/)?.[1],
);
const tables = [...document.querySelectorAll(".scroll")].map(makeSortable);

/** Marks the points and the row of this name, and gives the line that shows the row. */
function mark(name) {
  document.querySelectorAll(".plot .chosen").forEach((point) => point.classList.remove("chosen"));
  points.get(name)?.forEach((point) => point.classList.add("chosen"));
  tables.forEach((table) => table.mark(table.rows.find((row) => row[0] === name)));
  const table = tables.find(({ chosen }) => chosen);
  table?.reveal(table.chosen);
  return table?.lineOf(table.chosen);
}

for (const [name, same] of points) {
  for (const point of same) {
    point.classList.add("linked");
    point.addEventListener("click", () => {
      // An entry in the history lets Back return to the plot.
      history.pushState(null, "");
      const line = mark(name);
      line?.scrollIntoView({ block: "center" });
      line?.focus({ preventScroll: true });
    });
  }
}
