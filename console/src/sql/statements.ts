// The CREATE statements that forms stand for.

import type { DeclaredColumn, Options } from "../api/types";
import { findOutside, Incomplete, is, nameIn, quoteName, quoteText, type Word, words } from "./text";

function optionList(keyword: string, options: Options = {}) {
  const given = Object.entries(options).filter(([, value]) => value !== "");
  return given.length ? ` ${keyword} (${given.map(([key, value]) => `${key} = ${quoteText(value)}`).join(", ")})` : "";
}

export function checkName(name: string) {
  if (!name) throw new Incomplete("Give it a name.");
  if (!/^[a-z0-9_-]{1,128}$/.test(name)) throw new Incomplete("A name has up to 128 of a-z, 0-9, _ and -.");
}

export function createStream(name: string, columns: DeclaredColumn[], options: Options, primaryKey: string[] = []) {
  if (!columns.length) throw new Incomplete("Add a column.");
  const lines = columns.map((column, index) => {
    if (!column.name.trim()) throw new Incomplete(`Column ${index + 1} needs a name.`);
    const required = column.required ? " NOT NULL" : "";
    return `  ${quoteName(column.name)} ${column.type}${required}${optionList("OPTIONS", column.options)}`;
  });
  if (primaryKey.length) lines.push(`  PRIMARY KEY (${primaryKey.map(quoteName).join(", ")})`);
  return `CREATE STREAM ${quoteName(name)} (\n${lines.join(",\n")}\n)${optionList("WITH", options)}`;
}

function connected(options: Options) {
  const { connection, ...rest } = options;
  if (!connection) throw new Incomplete("Choose a connection.");
  return optionList("WITH", { connection, ...rest });
}

export function createSource(name: string, stream: string, options: Options) {
  if (!stream) throw new Incomplete("Choose a stream.");
  return `CREATE SOURCE ${quoteName(name)} INTO ${quoteName(stream)}${connected(options)}`;
}

export function createSink(name: string, options: Options, query: string) {
  if (!query.trim()) throw new Incomplete("Write the query whose rows are delivered.");
  return `CREATE SINK ${quoteName(name)}${connected(options)} AS\n${query.trim()}`;
}

/** Its connection is optional. */
export function createAlert(name: string, options: Options, query: string) {
  if (!query.trim()) throw new Incomplete("Write the query whose rows fire.");
  const list = options.connection ? connected(options) : optionList("WITH", options);
  return `CREATE ALERT ${quoteName(name)}${list} AS\n${query.trim()}`;
}

function nameDefinedBy(all: Word[]) {
  const kind = all.findIndex((word) =>
    ["stream", "table", "view", "model", "source", "sink", "alert"].some((kind) => is(word, kind)),
  );
  return is(all[0], "create") && kind > 0 ? nameIn(all[kind + 1]) : undefined;
}

export function definedName(sql: string) {
  const name = nameDefinedBy(words(sql));
  if (!name) throw new Incomplete("Begin with CREATE, the kind and a name, as in CREATE VIEW totals AS …");
  return name;
}

/** The query of a view, a model, a sink or an alert, as it was written. */
export function queryOf(sql: string) {
  const all = words(sql);
  if (is(all.at(-1), ";")) all.pop();
  return sql.slice(all[findOutside(all, "as")]?.end, all.at(-1)?.end).trim();
}

/** The statement that defines a name, out of a whole revision's SQL. */
export function statementOf(sql: string, name: string) {
  const statements: Word[][] = [[]];
  for (const word of words(sql)) {
    if (is(word, ";")) statements.push([]);
    else statements.at(-1)?.push(word);
  }
  const found = statements.find((all) => nameDefinedBy(all) === name);
  return found && sql.slice(found[0]?.start, found.at(-1)?.end);
}
