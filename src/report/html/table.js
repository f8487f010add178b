// Tables that sort, hold any number of rows, and keep every figure in view however narrow the window is.

const isNumeric = (column) => column.class?.includes("number");

class Table {
  /** Only this many rows join the page at a time. */
  static PAGE = 300;

  /**
   * Each column is `{ title, cell(row), key(row), class }`, and sorts if it has a `key`. The one of class `name` says
   * what its row is about. With `choose`, rows can be clicked.
   */
  constructor(columns, rows, choose) {
    Object.assign(this, { columns, choose });
    this.headings = columns.map((column) => {
      const title = column.key ? element("button", { onclick: () => this.sortBy(column) }, column.title) : column.title;
      return element("th", { class: isNumeric(column) ? "number" : null }, title);
    });
    this.body = element("tbody", {});
    this.earlier = element("button", { class: "earlier", onclick: () => this.showEarlier() });
    this.more = element("button", { class: "more", onclick: () => this.showMore() });
    const table = element("table", {}, element("thead", {}, element("tr", {}, this.headings)), this.body);
    this.node = fitted(() => this.fit(), { class: "scroll" }, this.earlier, table, this.more);
    this.show(rows);
  }

  /** Where the columns do not fit side by side, each row becomes its name with its labelled figures below. */
  fit() {
    this.node.classList.remove("stacked");
    this.node.classList.toggle("stacked", this.node.scrollWidth > this.node.clientWidth);
    if (this.wanted) this.scrollTo(this.wanted);
  }

  show(rows) {
    const { key } = this.sorted ?? {};
    const order = (a, b) => (key(a) ?? -Infinity) > (key(b) ?? -Infinity);
    this.rows = key ? rows.toSorted((a, b) => this.direction * (order(a, b) - order(b, a))) : rows;
    this.wanted = undefined;
    this.draw(0, Table.PAGE);
    this.node.scrollTop = 0;
  }

  /** Puts the rows from `first` up to `end` on the page. */
  draw(first, end) {
    this.first = Math.max(first, 0);
    this.body.replaceChildren(...this.rows.slice(this.first, end).map((row) => this.line(row)));
    const left = this.rows.length - this.first - this.body.children.length;
    Object.assign(this.earlier, { hidden: this.first === 0, textContent: `Show earlier (${grouped(this.first)})` });
    Object.assign(this.more, { hidden: left === 0, textContent: `Show more (${grouped(left)} left)` });
    this.mark(this.chosen);
    this.node.refit();
  }

  showEarlier() {
    this.wanted = this.rows[this.first];
    this.draw(this.first - Table.PAGE, this.first + this.body.children.length);
  }

  showMore() {
    const end = this.first + this.body.children.length;
    this.wanted = this.rows[end];
    this.draw(this.first, end + Table.PAGE);
  }

  sortBy(column) {
    const first = isNumeric(column) ? -1 : 1;
    this.direction = this.sorted === column ? -this.direction : first;
    this.sorted = column;
    this.headings.forEach((heading, index) => {
      heading.ariaSort = this.columns[index] !== column ? null : this.direction > 0 ? "ascending" : "descending";
    });
    this.show(this.rows);
  }

  mark(chosen) {
    this.chosen = chosen;
    for (const [index, line] of [...this.body.children].entries()) {
      line.classList.toggle("chosen", this.rows[this.first + index] === chosen);
    }
  }

  lineOf(row) {
    return this.body.children[this.rows.indexOf(row) - this.first];
  }

  /** Brings `row` into view within the table, now or once that has joined the page. The page itself stays where it is. */
  reveal(row) {
    const index = this.rows.indexOf(row);
    if (index < 0) return;
    this.wanted = row;
    if (!this.lineOf(row)) this.draw(index - Table.PAGE / 2, index + Table.PAGE / 2);
    this.scrollTo(row);
  }

  scrollTo(row) {
    const [line, box] = [this.lineOf(row), this.node].map((node) => node.getBoundingClientRect());
    // The headings cover the top of the box.
    const isInView = line.top >= box.top + this.headings[0].offsetHeight - 1 && line.bottom <= box.bottom + 1;
    if (!isInView) this.node.scrollTop += (line.top + line.bottom - box.top - box.bottom) / 2;
  }

  line(row) {
    const onclick = () => this.choose(row);
    const onkeydown = (event) => event.key === "Enter" && event.target === event.currentTarget && onclick();
    const cell = (column) => element("td", { class: column.class, "data-title": column.title }, column.cell(row) || null);
    return element("tr", this.choose ? { tabindex: 0, onclick, onkeydown } : {}, this.columns.map(cell));
  }
}

const numberColumn = (title, key, format) => ({ title, key, class: "number", cell: (row) => format(key(row)) });
const textColumn = (title, key, classes) => ({ title, key, class: classes, cell: key });
