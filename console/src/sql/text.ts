// SQL's words: writing users' names and values safely, and reading them back.

/** A form cannot be written as SQL yet. The message says what it lacks. */
export class Incomplete extends Error {}

/** Words that would not be read as a name where a name may stand. */
const RESERVED = new Set(
  `all and any array as asc between by case cast ceil connect_by_root convert create cross current_catalog current_date
  current_time current_timestamp current_user default desc distinct else end except exclude exists extract false fetch
  floor for from full group having in inner intersect interval into is join lambda lateral left like limit localtime
  localtimestamp map match natural not null offset on or order outer overlay position prior returning right safe_cast
  select session_user set some struct substr substring table then top trim true try_cast union unnest user using
  values view when where window with`.split(/\s+/),
);

export const quoteName = (name: string) =>
  /^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.has(name) ? name : `"${name.replaceAll('"', '""')}"`;

export const quoteText = (text: string) => `'${text.replaceAll("'", "''")}'`;

export interface Word {
  /** A `bare` word is a keyword or an unquoted name, folded to lower case. */
  kind: "bare" | "name" | "text" | "number" | "sign";
  value: string;
  start: number;
  end: number;
}

const WORD =
  /\s+|--.*|\/\*[^]*?\*\/|'(?<text>(?:[^']|'')*)'|"(?<name>(?:[^"]|"")*)"|(?<number>-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)|(?<bare>[\p{L}_][\p{L}\d_]*)|(?<sign><>|!=|<=|>=|[^])/giu;

export function words(sql: string): Word[] {
  return [...sql.matchAll(WORD)].flatMap((match): Word[] => {
    const { text, name, number, bare, sign } = match.groups ?? {};
    const span = { start: match.index, end: match.index + match[0].length };
    if (text !== undefined) return [{ kind: "text", value: text.replaceAll("''", "'"), ...span }];
    if (name !== undefined) return [{ kind: "name", value: name.replaceAll('""', '"'), ...span }];
    if (number) return [{ kind: "number", value: number, ...span }];
    if (bare) return [{ kind: "bare", value: bare.replace(/[A-Z]/g, (letter) => letter.toLowerCase()), ...span }];
    return sign ? [{ kind: "sign", value: sign, ...span }] : [];
  });
}

/** Whether a word is this keyword or sign, and no name or text that is spelt like it. */
export const is = (word: Word | undefined, value: string) =>
  (word?.kind === "bare" || word?.kind === "sign") && word.value === value;

export const nameIn = (word: Word | undefined) =>
  word?.kind === "bare" || word?.kind === "name" ? word.value : undefined;

/** The index of a keyword outside all brackets, or -1. */
export function findOutside(all: Word[], keyword: string) {
  let depth = 0;
  return all.findIndex((word) => {
    depth += Number(is(word, "(")) - Number(is(word, ")"));
    return depth === 0 && is(word, keyword);
  });
}

export type Family = "text" | "number" | "time" | "date" | "boolean" | "other";

export function family(type: string): Family {
  if (/^(INT|BIGINT|DOUBLE|NUMERIC|DECIMAL\([^)]*\))$/.test(type)) return "number";
  const families: Partial<Record<string, Family>> = {
    TEXT: "text",
    TIMESTAMP: "time",
    DATE: "date",
    BOOLEAN: "boolean",
  };
  return families[type] ?? "other";
}
