// From an answer and the user's choices to what is drawn.

import type { Column, Row, Rows } from "../api/types";
import { plain } from "../format";
import { family } from "../sql/text";

/** A saved query's `chart`. Columns that are left out, or that the answer lacks, are guessed. */
export interface Spec {
  type: "table" | "line" | "bar";
  x?: string;
  /** Without it, every number column is drawn. */
  y?: string;
  /** A column whose values each get a series. */
  series?: string;
  /** Shows what came from the batch view and what from the links. */
  split?: boolean;
}

/** Any client may have saved any JSON. */
export function readSpec(saved: unknown): Spec {
  const { type, x, y, series, split } = (saved ?? {}) as Row;
  const text = (value: unknown) => (typeof value === "string" ? value : undefined);
  return {
    type: type === "line" || type === "bar" ? type : "table",
    x: text(x),
    y: text(y),
    series: text(series),
    split: split === true,
  };
}

export const isNumber = ({ type }: Column) => family(type) === "number";
export const isTime = ({ type }: Column) => family(type) === "time" || family(type) === "date";

export function resolve(spec: Spec, { columns, rows }: Rows) {
  const find = (name?: string) => columns.find((column) => column.name === name);
  const first = rows.length > 1 && columns.length > 1 ? columns[0] : undefined;
  const x = find(spec.x) ?? columns.find(isTime) ?? columns.find((column) => !isNumber(column)) ?? first;
  const series = spec.series === x?.name ? undefined : find(spec.series);
  const numbers = columns.filter((column) => isNumber(column) && column !== x && column !== series);
  const y = numbers.find(({ name }) => name === spec.y);
  return { x, series, numbers, y, ys: y ? [y] : numbers };
}

export type Values = (number | null)[];

export interface Series {
  label: string;
  values: Values;
  /** The same on the batch view alone. */
  batch?: Values;
}

export interface Plotted {
  axis: "time" | "number" | "category";
  /** Unix seconds or numbers, ascending; or names, in the answer's order. */
  xs: (number | string)[];
  series: Series[];
  /** What the user should know about rows that are not drawn as they are. */
  notes: string[];
}

export const MAX_SERIES = 8;
const MAX_CATEGORIES = 40;

function toNumber(value: unknown) {
  const number = value === null || value === undefined ? NaN : Number(value);
  return Number.isFinite(number) ? number : null;
}

/** Null if there is no number to draw. */
export function plot(spec: Spec, answer: Rows, batch?: Rows): Plotted | null {
  const { x, series, ys } = resolve(spec, answer);
  if (!ys.length) return null;
  if (!x) {
    // One row of totals, such as a funnel: each column is a bar.
    const values = ys.map(({ name }) => toNumber(answer.rows[0]?.[name]));
    const notes = answer.rows.length > 1 ? ["Only the first row is drawn. Add a column for the axis."] : [];
    return { axis: "category", xs: ys.map(({ name }) => name), series: [{ label: "", values }], notes };
  }

  const axis = isTime(x) ? "time" : isNumber(x) ? "number" : "category";
  const nameOf = (value: unknown) => (value === null ? "null" : plain(value));
  const place = (value: unknown) =>
    axis === "category" ? nameOf(value) : toNumber(axis === "time" ? Date.parse(plain(value)) / 1000 : value);
  const notes = new Set<string>();
  const gather = ({ rows }: Rows) => {
    const found = new Map<string, Map<number | string, number>>();
    for (const row of rows) {
      const at = place(row[x.name]);
      for (const { name } of ys) {
        const value = toNumber(row[name]);
        if (at === null || value === null) continue;
        const label = series ? nameOf(row[series.name]) + (ys.length > 1 ? ` ${name}` : "") : name;
        const points = found.get(label) ?? new Map<number | string, number>();
        if (points.has(at)) notes.add(`Rows with the same ${x.name} are added up.`);
        found.set(label, points.set(at, (points.get(at) ?? 0) + value));
      }
    }
    return found;
  };

  const [live, earlier] = [gather(answer), batch && axis === "time" ? gather(batch) : undefined];
  let xs = [...new Set(answer.rows.map((row) => place(row[x.name])))].filter((at) => at !== null);
  if (axis !== "category") xs.sort((a, b) => Number(a) - Number(b));
  else if (xs.length > MAX_CATEGORIES) {
    notes.add(`The first ${MAX_CATEGORIES} of ${xs.length} values of ${x.name} are drawn.`);
    xs = xs.slice(0, MAX_CATEGORIES);
  }

  const weight = (label: string) =>
    [...(live.get(label)?.values() ?? [])].reduce((sum, value) => sum + Math.abs(value), 0);
  let labels = [...live.keys()];
  if (labels.length > MAX_SERIES) {
    notes.add(`The largest ${MAX_SERIES} of ${labels.length} series are drawn.`);
    labels = labels
      .map((label) => [label, weight(label)] as const)
      .sort((a, b) => b[1] - a[1])
      .slice(0, MAX_SERIES)
      .map(([label]) => label);
  }
  // By name, so that a series keeps its colour as the rows change.
  if (series) labels.sort();

  const along = (points?: Map<number | string, number>) => xs.map((at) => points?.get(at) ?? null);
  const drawn = labels.map((label) => ({
    label,
    values: along(live.get(label)),
    batch: earlier && along(earlier.get(label)),
  }));
  return { axis, xs, series: drawn, notes: [...notes] };
}
