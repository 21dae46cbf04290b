// Lays the definitions out from left to right, each one column after the last thing that it reads.

import type { Definition } from "../../api/types";

export interface Node {
  id: string;
  /** Absent for the node that stands for writes over HTTP and from files. */
  definition?: Definition;
  inputs: string[];
  column: number;
  /** In rows from the top. A short column is level with what it reads, so it may be a fraction. */
  row: number;
}

const WRITERS = "+writers";
const ORDER = ["source", "stream", "table", "materialized view", "view", "model", "sink", "alert"];

export function layOut(definitions: Definition[]) {
  const names = new Set(definitions.map(({ name }) => name));
  const inputsOf = ({ name, kind, reads }: Definition) => {
    if (kind === "source") return [];
    if (kind !== "stream") return reads.filter((read) => names.has(read) && read !== name);
    const sources = definitions.filter((one) => one.kind === "source" && one.stream === name);
    return sources.length ? sources.map((source) => source.name) : [WRITERS];
  };
  const nodes: Node[] = definitions
    .toSorted((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind) || a.name.localeCompare(b.name))
    .map((definition) => ({ id: definition.name, definition, inputs: inputsOf(definition), column: -1, row: 0 }));
  if (nodes.some(({ inputs }) => inputs.includes(WRITERS))) nodes.push({ id: WRITERS, inputs: [], column: -1, row: 0 });

  const byId = new Map(nodes.map((node) => [node.id, node]));
  const before = (node: Node) => node.inputs.flatMap((id) => byId.get(id) ?? []);
  const columnOf = (node: Node): number => {
    if (node.column < 0) {
      const kind = node.definition?.kind ?? "source";
      node.column = kind === "source" ? 0 : kind === "stream" || kind === "table" ? 1 : 2;
      node.column = Math.max(node.column, ...before(node).map((input) => columnOf(input) + 1));
    }
    return node.column;
  };
  const columns: Node[][] = Array.from({ length: Math.max(0, ...nodes.map(columnOf)) + 1 }, () => []);
  for (const node of nodes) columns[node.column]?.push(node);

  const rows = Math.max(...columns.map((column) => column.length));
  // Near to what it reads, so that few lines cross.
  const pull = (node: Node) =>
    node.inputs.length ? before(node).reduce((sum, { row }) => sum + row, 0) / node.inputs.length : rows;
  for (const column of columns) {
    column.sort((a, b) => pull(a) - pull(b));
    const room = rows - column.length;
    const middle = column.reduce((sum, node) => sum + pull(node), 0) / column.length;
    const top = (column[0]?.column ?? 0) < 2 ? room / 2 : Math.max(0, Math.min(room, middle - (column.length - 1) / 2));
    column.forEach((node, index) => (node.row = top + index));
  }
  const edges = nodes.flatMap((to) => before(to).map((from) => ({ from, to })));
  return { nodes: columns.flat(), edges, columns: columns.length, rows };
}
