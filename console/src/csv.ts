import { LongNumber } from "./api/client";
import type { Rows } from "./api/types";
import { plain } from "./format";

/** What a spreadsheet would run as a formula, also behind white space and in full-width signs. */
const FORMULA = /^([\t\r\n]|\s*[=+\-@＝＋－＠])/;

/** Where the list separator is a semicolon or a tab, a cell can begin in the middle of ours, despite the quotes. */
const INNER_FORMULA = /([;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])/g;

function cell(value: unknown) {
  if (value === null || value === undefined) return "";
  if (typeof value === "number" || typeof value === "boolean" || value instanceof LongNumber) return plain(value);
  const text = plain(value).replace(INNER_FORMULA, "$1'");
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** The byte order mark makes Excel read it as UTF-8. */
export function toCsv({ columns, rows }: Rows) {
  const lines = [columns.map(({ name }) => name), ...rows.map((row) => columns.map(({ name }) => row[name]))];
  return `\uFEFF${lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("")}`;
}

export function downloadCsv(name: string, rows: Rows) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([toCsv(rows)], { type: "text/csv" }));
  link.download = `${name}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
