import { counted, find, make, say } from "./dom";
import { toMinute } from "./london-time";
import { badge, rank } from "./severity";
import type { Disruption } from "./traffic";

interface Column {
  title: string;
  cell: (disruption: Disruption) => Node | string;
  /** Null sorts last, either way. */
  key: (disruption: Disruption) => number | string | null;
}

const text = (title: string, value: (disruption: Disruption) => string | null): Column => ({
  title,
  cell: (disruption) => value(disruption) ?? "",
  key: (disruption) => value(disruption) || null,
});

const time = (title: string, field: "starts_at" | "ends_at" | "modified_at"): Column => ({
  title,
  cell: (disruption) => make("time", {}, toMinute(disruption[field])),
  key: ({ [field]: value }) => (value === null ? null : Date.parse(value)),
});

const SEVERITY: Column = { title: "Severity", cell: (one) => badge(one.severity), key: (one) => rank(one.severity) };
const COLUMNS: Column[] = [
  SEVERITY,
  // A button, so that a row can be chosen from the keyboard.
  { ...text("Location", (one) => one.location), cell: (one) => make("button", {}, one.location ?? one.id) },
  text("Cause", (one) => one.sub_category ?? one.category),
  text("Corridors", (one) => one.corridors?.join(", ").toUpperCase() ?? null),
  time("Start", "starts_at"),
  time("Planned end", "ends_at"),
  time("Updated", "modified_at"),
];

// Puts the A2 before the A10.
const collator = new Intl.Collator("en-GB", { numeric: true });

export class Table {
  private readonly body = make("tbody");
  private readonly headings = new Map<Column, HTMLElement>();
  private rows = new Map<string, HTMLElement>();
  private disruptions: Disruption[] = [];
  private chosen: string | null = null;
  private order = { column: SEVERITY, sign: -1 };

  constructor(private readonly onChoose: (id: string) => void) {
    for (const column of COLUMNS) {
      const button = make("button", { onclick: () => this.sortBy(column) }, column.title);
      this.headings.set(column, make("th", { scope: "col" }, button));
    }
    find("#disruptions", HTMLElement).append(make("thead", {}, make("tr", {}, ...this.headings.values())), this.body);
  }

  show(disruptions: Disruption[], chosen: string | null): void {
    [this.disruptions, this.chosen] = [disruptions, chosen];
    for (const [column, heading] of this.headings) {
      heading.ariaSort = column !== this.order.column ? null : this.order.sign > 0 ? "ascending" : "descending";
    }

    // Rows that stay are left in place, and so keep the focus.
    const rows = new Map<string, HTMLElement>();
    for (const disruption of disruptions.toSorted((one, other) => this.compare(one, other))) {
      const version = `${disruption.modified_at} ${disruption.id}`;
      const row = this.rows.get(version) ?? this.row(disruption);
      row.classList.toggle("chosen", disruption.id === chosen);
      rows.set(version, row);
    }
    for (const [version, row] of this.rows) if (!rows.has(version)) row.remove();
    [...rows.values()].forEach((row, at) => {
      if (this.body.children[at] !== row) this.body.insertBefore(row, this.body.children[at] ?? null);
    });
    this.rows = rows;
    summarise(disruptions);
  }

  private sortBy(column: Column): void {
    this.order = { column, sign: column === this.order.column ? -this.order.sign : 1 };
    this.show(this.disruptions, this.chosen);
  }

  private compare(one: Disruption, other: Disruption): number {
    const [a, b] = [this.order.column.key(one), this.order.column.key(other)];
    if (a === b) return collator.compare(one.id, other.id);
    if (a === null || b === null) return a === null ? 1 : -1;
    return this.order.sign * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
  }

  private row(disruption: Disruption): HTMLElement {
    const cells = COLUMNS.map((column) => make("td", {}, column.cell(disruption)));
    return make("tr", { onclick: () => this.onChoose(disruption.id) }, ...cells);
  }
}

function summarise(disruptions: Disruption[]): void {
  say("#count", counted(disruptions.length, "disruption"));
  const counts = new Map<string | null, number>();
  for (const { severity } of disruptions) counts.set(severity, (counts.get(severity) ?? 0) + 1);
  const badges = [...counts]
    .sort(([one], [other]) => rank(other) - rank(one))
    .map(([severity, count]) => badge(severity, `${count} ${severity?.toLowerCase() ?? "unknown"}`));
  find("#legend", HTMLElement).replaceChildren(...badges);
}
