import { expect, test } from "vitest";
import { createAlert, createStream, definedName, queryOf, statementOf } from "./statements";

test("names and options are quoted, and empty options left out", () => {
  const columns = [{ name: 'Who "said"', type: "TEXT", required: true, options: { path: "it's", format: "" } }];
  expect(createStream("order", columns, { event_time: "" })).toBe(
    `CREATE STREAM "order" (\n  "Who ""said""" TEXT NOT NULL OPTIONS (path = 'it''s')\n)`,
  );
});

test("a statement is found by the name that it defines", () => {
  const sql = `-- CREATE STREAM b;\nCREATE VIEW a AS SELECT ';' FROM b; create stream B (x INT);`;
  expect(statementOf(sql, "b")).toBe("create stream B (x INT)");
  expect(statementOf(sql, "c")).toBeUndefined();
  expect(definedName('CREATE OR REPLACE MATERIALIZED VIEW "a-b" AS SELECT 1')).toBe("a-b");
  expect(() => definedName("SELECT 1")).toThrow("Begin with CREATE");
});

test("an alert needs no connection, and is read back", () => {
  const sql = createAlert("late", { connection: "", for: "5m" }, "SELECT 1 AS one ");
  expect(sql).toBe("CREATE ALERT late WITH (for = '5m') AS\nSELECT 1 AS one");
  expect(definedName(sql)).toBe("late");
  expect(queryOf(sql)).toBe("SELECT 1 AS one");
});
