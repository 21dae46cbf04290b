// A filter's tree of conditions, and its SQL. Only the SQL is stored, so reading it back must give the same tree.

import type { Column } from "../api/types";
import {
  family,
  type Family,
  findOutside,
  Incomplete,
  is,
  nameIn,
  quoteName,
  quoteText,
  type Word,
  words,
} from "./text";

export type Operator = "=" | "<>" | "<" | "<=" | ">" | ">=" | "IN" | "NOT IN";
export interface Rule {
  column: string;
  operator: Operator;
  values: string[];
}
export interface Group {
  join: "AND" | "OR";
  items: (Rule | Group)[];
}

export const isGroup = (item: Rule | Group) => "join" in item;
export const takesList = (operator: Operator) => operator === "IN" || operator === "NOT IN";

const PERIOD: [Operator, string][] = [
  [">=", "from"],
  ["<", "until"],
];

/** The comparisons that each kind of column offers, with their names. */
export const OPERATORS: Record<Family, [Operator, string][]> = {
  text: [
    ["=", "equals"],
    ["<>", "not equals"],
    ["IN", "in"],
    ["NOT IN", "not in"],
  ],
  number: [
    ["=", "="],
    ["<>", "≠"],
    ["<", "<"],
    ["<=", "≤"],
    [">", ">"],
    [">=", "≥"],
  ],
  time: PERIOD,
  date: PERIOD,
  boolean: [["=", "equals"]],
  other: [],
};

export const familyOf = (columns: Column[], name: string) =>
  family(columns.find((column) => column.name === name)?.type ?? "");

/** What a value must look like. For times, that is what the browser's own fields give and take. */
const SHAPES: Record<Family, [RegExp, string]> = {
  text: [/^[^\r\n]*$/, "one line of text"],
  number: [/^-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i, "a number, such as 12 or -0.5"],
  time: [/^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d{1,3})?)?$/, "a date and a time"],
  date: [/^\d{4}-\d\d-\d\d$/, "a date"],
  boolean: [/^(true|false)$/, "true or false"],
  other: [/(?!)/, "to be replaced: the stream has no such column to compare"],
};

function literal(kind: Family, value: string) {
  if (kind === "time") return `TIMESTAMP '${value.length === 16 ? `${value}:00` : value}Z'`;
  if (kind === "date") return `DATE '${value}'`;
  return kind === "text" ? quoteText(value) : value;
}

function writeRule({ column, operator, values }: Rule, columns: Column[]) {
  const kind = familyOf(columns, column);
  const [shape, wanted] = SHAPES[kind];
  const given = kind === "text" ? values : values.map((value) => value.trim());
  if (!given.every((value) => shape.test(value))) throw new Incomplete(`The condition on ${column} needs ${wanted}.`);
  const list = given.map((value) => literal(kind, value)).join(", ");
  return `${quoteName(column)} ${operator} ${takesList(operator) ? `(${list})` : list}`;
}

/** Empty for a tree with no conditions, which passes every event. */
export function writeCondition({ join, items }: Group, columns: Column[], gap = " "): string {
  const parts = items.map((item) => {
    if (!isGroup(item)) return writeRule(item, columns);
    if (!item.items.length) throw new Incomplete("A group is empty. Add a condition to it, or remove it.");
    return `(${writeCondition(item, columns)})`;
  });
  // One condition alone would be read back as an AND group.
  if (join === "OR" && parts.length === 1) parts.push("FALSE");
  return parts.join(`${gap}${join} `);
}

/** The SQL says something that the tree cannot. */
class Beyond extends Error {}

class Reader {
  private at = 0;

  constructor(
    private all: Word[],
    private columns: Column[],
  ) {}

  whole(): Group {
    const group = this.group();
    if (this.at < this.all.length) throw new Beyond();
    return group;
  }

  private take(value: string) {
    const found = is(this.all[this.at], value);
    if (found) this.at++;
    return found;
  }

  private expect(value: string) {
    if (!this.take(value)) throw new Beyond();
  }

  private group(): Group {
    const first = this.conjunction();
    if (!is(this.all[this.at], "or")) return first;
    const branches = [first];
    while (this.take("or")) if (!this.take("false")) branches.push(this.conjunction());
    return { join: "OR", items: branches.flatMap((branch) => (branch.items.length > 1 ? [branch] : branch.items)) };
  }

  private conjunction(): Group {
    const items = [this.item()];
    while (this.take("and")) items.push(this.item());
    return { join: "AND", items };
  }

  private item(): Rule | Group {
    if (!this.take("(")) return this.rule();
    const group = this.group();
    this.expect(")");
    return group;
  }

  private rule(): Rule {
    const column = nameIn(this.all[this.at++]) ?? "";
    const kind = familyOf(this.columns, column);
    const not = this.take("not") ? "not " : "";
    const written = this.take("!=") ? "<>" : OPERATORS[kind].find(([one]) => this.take(one.toLowerCase()))?.[0];
    const operator = OPERATORS[kind].find(([one]) => one === `${not.toUpperCase()}${written ?? ""}`)?.[0];
    if (!operator) throw new Beyond();
    if (!takesList(operator)) return { column, operator, values: [this.value(kind)] };
    this.expect("(");
    const values = [this.value(kind)];
    while (this.take(",")) values.push(this.value(kind));
    this.expect(")");
    return { column, operator, values };
  }

  private value(kind: Family) {
    if (kind === "time") this.take("timestamp");
    if (kind === "date") this.take("date");
    const word = this.all[this.at++];
    if (word?.kind !== (kind === "number" ? "number" : kind === "boolean" ? "bare" : "text")) throw new Beyond();
    const value = kind === "time" ? word.value.replace(" ", "T").replace(/Z$/, "") : word.value;
    if (!SHAPES[kind][0].test(value)) throw new Beyond();
    return kind === "time" ? value.replace(/(T\d\d:\d\d):00$/, "$1") : value;
  }
}

export interface Filter {
  /** What stands between SELECT and FROM, which the builder keeps as it is. */
  select: string;
  stream: string;
  tree: Group;
}

export function writeFilter({ select, stream, tree }: Filter, columns: Column[]) {
  if (!stream) throw new Incomplete("Choose a stream.");
  const condition = writeCondition(tree, columns, "\n  ");
  return `SELECT ${select} FROM ${quoteName(stream)}${condition && `\nWHERE ${condition}`}`;
}

/** Null if the query is more than a tree of conditions on that stream. */
export function readFilter(query: string, stream: string, columns: Column[]): Filter | null {
  const all = words(query);
  const from = findOutside(all, "from");
  if (!is(all[0], "select") || from < 2 || nameIn(all[from + 1]) !== stream) return null;
  const select = query.slice(all[1]?.start, all[from - 1]?.end);
  const [where, ...condition] = all.slice(from + 2);
  if (!where) return { select, stream, tree: { join: "AND", items: [] } };
  try {
    return is(where, "where") ? { select, stream, tree: new Reader(condition, columns).whole() } : null;
  } catch (error) {
    if (error instanceof Beyond) return null;
    throw error;
  }
}
