import fc from "fast-check";
import { expect, test } from "vitest";
import {
  familyOf,
  type Group,
  OPERATORS,
  readFilter,
  type Rule,
  takesList,
  writeCondition,
  writeFilter,
} from "./filter";
import { createSink, queryOf } from "./statements";

const COLUMNS = [
  { name: "language", type: "TEXT" },
  { name: 'an "odd" Name', type: "TEXT" },
  { name: "or", type: "TEXT" },
  { name: "likes", type: "BIGINT" },
  { name: "false", type: "DECIMAL(12,2)" },
  { name: "at", type: "TIMESTAMP" },
  { name: "day", type: "DATE" },
  { name: "reply", type: "BOOLEAN" },
  { name: "tags", type: "TEXT[]" },
];

const pieces = fc.constantFrom("'", '"', "\\", "--", "/*", "*/", ")", ",", ";", " ", " OR ", "en", "日本", "😀");
const VALUES = {
  text: fc.string({ unit: pieces }),
  number: fc.constantFrom("0", "-1", "1.50", ".5", "1e-3", "9007199254740993"),
  time: fc.constantFrom("2025-03-02T09:00", "2025-03-02T09:00:01", "2025-03-02T09:00:00.25"),
  date: fc.constant("2025-03-02"),
  boolean: fc.constantFrom("true", "false"),
};

const rule: fc.Arbitrary<Rule> = fc.oneof(
  ...COLUMNS.flatMap(({ name }) => {
    const kind = familyOf(COLUMNS, name);
    return kind === "other"
      ? []
      : OPERATORS[kind].map(([operator]) =>
          fc
            .array(VALUES[kind], { minLength: 1, maxLength: takesList(operator) ? 3 : 1 })
            .map((values) => ({ column: name, operator, values })),
        );
  }),
);

const group = (depth: number): fc.Arbitrary<Group> =>
  fc.record({
    join: fc.constantFrom("AND", "OR"),
    items: fc.array(depth ? fc.oneof(rule, group(depth - 1)) : rule, { minLength: 1, maxLength: 3 }),
  });

const read = (condition: string) => readFilter(`SELECT * FROM posts WHERE ${condition}`, "posts", COLUMNS)?.tree;
const equals = (value: string): Rule => ({ column: "language", operator: "=", values: [value] });

test("any tree comes back from its statement as it was", () => {
  const property = fc.property(group(3), (tree) => {
    const filter = { select: "id, upper(text) AS text", stream: "my-posts", tree };
    const sql = createSink("f", { connection: "as", path: ") AS" }, writeFilter(filter, COLUMNS));
    expect(readFilter(queryOf(`${sql};`), "my-posts", COLUMNS)).toEqual(filter);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a tree with no conditions has no WHERE", () => {
  const filter = { select: "*", stream: "posts", tree: { join: "AND" as const, items: [] } };
  expect(writeFilter(filter, COLUMNS)).toBe("SELECT * FROM posts");
  expect(readFilter("SELECT * FROM posts", "posts", COLUMNS)).toEqual(filter);
});

test("SQL written by hand is read with AND binding more tightly", () => {
  expect(read("LANGUAGE = 'a' and language = 'b' -- a note\n or language != 'c'")).toEqual({
    join: "OR",
    items: [
      { join: "AND", items: [equals("a"), equals("b")] },
      { ...equals("c"), operator: "<>" },
    ],
  });
});

test.each([
  "language LIKE 'e%'",
  "NOT language = 'en'",
  "language NOT = 'en'",
  "language > 'en'",
  "language = 'a' || 'b'",
  "language = likes",
  "likes = 1 + 1",
  "likes = 2 -1",
  "likes IN (1)",
  "at > '2025-03-02T09:00:00Z'",
  "at >= '2025-03-02T09:00:00+02:00'",
  "tags = 'a'",
  "nothing = 1",
  "(likes = 1",
  "likes = 1 LIMIT 5",
  "likes = 1 OR false AND likes = 2",
])("%s is left to the SQL editor", (condition) => {
  expect(read(condition)).toBeUndefined();
});

test.each([
  [{ column: "likes", operator: ">", values: ["1 OR 1=1"] }, "needs a number"],
  [{ column: "at", operator: ">=", values: [""] }, "needs a date and a time"],
  [{ column: "gone", operator: "=", values: ["x"] }, "no such column"],
  [{ join: "OR", items: [] }, "A group is empty"],
] satisfies [Rule | Group, string][])("%j is not written", (item, message) => {
  expect(() => writeCondition({ join: "AND", items: [item] }, COLUMNS)).toThrow(message);
});
